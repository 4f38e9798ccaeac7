"""`run`, `demo` and `animate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from beam_tracking_ros.nodes.graph import plan
from beam_tracking_ros.nodes.supervisor import run_processes


def run(
    parameters: Mapping[str, Any],
    namespace: str = "",
    split: bool = False,
    markers: bool = False,
    rviz: bool = False,
    remaps: Sequence[str] = (),
) -> int:
    """Run the graph until its bag ends or it is interrupted, and give its exit status.

    `parameters` are the nodes', such as model, bag, rate, feedback and record; docs/ros.md lists them.
    """
    return run_processes(plan(parameters, namespace, split, markers, rviz, remaps))
