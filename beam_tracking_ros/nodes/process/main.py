"""The executables. Each starts one or more nodes in a process and runs them until it is told to stop."""

import gc
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.nodes.ros.transport import tune_process

if TYPE_CHECKING:
    from beam_tracking_ros.nodes.ros.base import BaseNode

EXECUTABLES = {
    "pipeline": "the fusion and tracker nodes, which pass frames directly",
    "fusion_node": "the fusion node alone",
    "tracker_node": "the tracker node alone",
    "marker_node": "markers for RViz",
    "bridge_node": "stands in for a radio that speaks UDP",
    "replay": "the player with the sensor nodes and the radio node",
    "lidar_node": "replays a bag's LIDAR, objects and ready-made matrices",
    "gnss_node": "replays a bag's fixes and headings",
    "camera_node": "replays a bag's pictures",
    "radar_node": "replays a bag's radar",
    "radio_node": "answers probes from a bag's reports",
}
STOP_CHECK = 0.25  # s; Python handles a signal only once the executor's wait returns


def load_filter_meanwhile() -> Callable[[], None]:
    """onnxruntime prepares `general` on another core while Python imports. Call the result to wait for it."""
    from beam_tracking_ros.tracking.model.model import general_graphs

    loading = threading.Thread(target=general_graphs, args=("cpu",))
    loading.start()
    return loading.join


def create_nodes(executable: str, wait_for_filter: Callable[[], None]) -> "Sequence[BaseNode]":
    if executable == "marker_node":
        from beam_tracking_ros.nodes.markers.node import MarkerNode

        return [MarkerNode()]
    if executable == "bridge_node":
        from beam_tracking_ros.nodes.bridge.node import BridgeNode

        return [BridgeNode()]
    if executable in ("pipeline", "fusion_node", "tracker_node"):
        from beam_tracking_ros.nodes.fusion.node import FusionNode
        from beam_tracking_ros.nodes.ros.messages import compile_codecs
        from beam_tracking_ros.nodes.tracker.node import TrackerNode

        compile_codecs()
        wait_for_filter()
        if executable == "pipeline":
            tracker = TrackerNode(listen=False)
            return [FusionNode(tracker), tracker]
        return [FusionNode() if executable == "fusion_node" else TrackerNode()]
    from beam_tracking_ros.nodes.replay.assembly import replay_nodes

    return replay_nodes(None if executable == "replay" else executable.removesuffix("_node"))


def spin(executable: str, arguments: list[str]) -> None:
    stopping = threading.Event()
    # rclpy's own handlers end the context at once, before a recording can take its last messages.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            signal.signal(number, lambda *_: stopping.set())
    tune_process()
    gc.disable()  # start-up makes little garbage, and many objects to search
    wait_for_filter = load_filter_meanwhile() if executable in ("pipeline", "tracker_node") else lambda: None
    rclpy = require("rclpy", "ros")
    from rclpy.executors import SingleThreadedExecutor
    from rclpy.signals import SignalHandlerOptions

    with ExitStack() as cleanup:
        try:
            rclpy.init(args=[executable, *arguments], signal_handler_options=SignalHandlerOptions.NO)
        except RuntimeError as error:
            raise InputError(f"ROS refuses its arguments: {str(error).partition(', at ')[0]}") from None
        executor = SingleThreadedExecutor()
        nodes = create_nodes(executable, wait_for_filter)
        cleanup.callback(rclpy.shutdown)  # only now: Kilted's would also destroy a node that is half made
        for node in nodes:
            cleanup.callback(node.destroy_node)
            executor.add_node(node)
        cleanup.callback(executor.shutdown)
        cleanup.callback(nodes[0].finish)
        gc.freeze()  # nor need later collections, which hold up a frame, go through them
        gc.enable()
        nodes[0].every(STOP_CHECK, lambda: None)
        while not stopping.is_set() and not nodes[0].done:
            executor.spin_once()


def main(command: list[str] | None = None) -> None:
    """The script's own name picks the executable."""
    script, *arguments = command or sys.argv
    try:
        if Path(script).stem not in EXECUTABLES:
            raise InputError(f"'{script}' is not one of {', '.join(EXECUTABLES)}")
        spin(Path(script).stem, arguments)
    except (InputError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main(sys.argv[1:])
