"""`beamtrack run`, `demo` and `animate`."""

import json
from typing import Annotated, Any

import typer
from typer import Option

from beam_tracking_ros.common.errors import InputError

app = typer.Typer()

MODEL_HELP = "A model file; canyon (the default), roundabout or roadside; or none."
FEEDBACK_HELP = "none, best, sweep, probe:K or adaptive (the default)."
Topics = Annotated[
    list[str] | None, Option("--topic", metavar="INPUT=TOPIC", help="The topic for an input. Repeatable.")
]


@app.command()
def run(
    model: Annotated[str | None, Option(help=MODEL_HELP)] = None,
    bag: Annotated[str | None, Option(help="Replay this, or demo. Default: listen on live topics.")] = None,
    rate: Annotated[float | None, Option(help="Times real time; 0 replays in lockstep. Default: 1.")] = None,
    feedback: Annotated[str | None, Option(help=FEEDBACK_HELP)] = None,
    record: Annotated[str | None, Option(metavar="BAG", help="Record the inputs and the results.")] = None,
    params: Annotated[str | None, Option(metavar="YAML", help="A parameter file.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Set a parameter, such as lead_time=0.01. Repeatable."),
    ] = None,
    topics: Topics = None,
    namespace: Annotated[str, Option(help="The link's namespace.")] = "",
    remaps: Annotated[
        list[str] | None, Option("--remap", metavar="FROM:=TO", help="Remap a topic. Repeatable.")
    ] = None,
    loop: Annotated[bool, Option("--loop", help="Play the bag again and again.")] = False,
    split: Annotated[bool, Option("--split", help="Run fusion and tracker in two processes.")] = False,
    markers: Annotated[bool, Option("--markers", help="Start the marker node.")] = False,
    rviz: Annotated[bool, Option("--rviz", help="Start the marker node and RViz.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the bag to record.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Check, and print the processes as JSON.")] = False,
) -> None:
    """Run the ROS 2 nodes on live topics or on a bag: the graph of tracker.launch.py."""
    from beam_tracking_ros.api import running
    from beam_tracking_ros.nodes.graph import plan
    from beam_tracking_ros.recordings.matching import parse_topic_options

    options = {"model": model, "bag": bag, "rate": rate, "feedback": feedback, "record": record}
    options |= {"params": params, "loop": loop or None, "overwrite": overwrite or None}
    parameters: dict[str, Any] = dict(map(_setting, settings or ()))
    parameters |= {name: value for name, value in options.items() if value is not None}
    parameters["topics"] = parse_topic_options(topics)
    graph = (parameters, namespace, split, markers, rviz, remaps or ())
    if dry_run:
        print(json.dumps([process._asdict() for process in plan(*graph)], indent=2))
        return
    try:
        status = running.run(*graph)
    except KeyboardInterrupt:  # the usual way to end a live run
        status = 0
    raise typer.Exit(status)


def _setting(text: str) -> tuple[str, Any]:
    """Lists and mappings are YAML. Other values stay text, which the parameter's own type then reads."""
    import yaml

    name, equals, value = (part.strip() for part in text.replace(":=", "=", 1).partition("="))
    try:
        if equals:
            return name, yaml.safe_load(value) if value.startswith(("[", "{")) else value
    except (yaml.YAMLError, ValueError):
        pass
    raise InputError(f"--set {text}: write NAME=VALUE, such as 'site.base_station=[33.42, -111.93, 350]'")
