"""`beamtrack run`, `demo` and `animate`."""

import json
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from beam_tracking_ros.cli import options
from beam_tracking_ros.common.defaults import DEFAULT_MODEL
from beam_tracking_ros.common.errors import InputError

app = typer.Typer()


@app.command()
def run(
    model: Annotated[str | None, Option(help=f"{options.MODEL_HELP} Default: {DEFAULT_MODEL}.")] = None,
    bag: Annotated[str | None, Option(help="Replay this, or demo. Default: listen on live topics.")] = None,
    rate: Annotated[float | None, Option(help="Times real time; 0 replays in lockstep. Default: 1.")] = None,
    feedback: Annotated[
        str | None, Option(help="none, best, sweep, probe:K or adaptive (the default).")
    ] = None,
    radio: Annotated[
        str | None, Option(help="How a replay measures and reports: ideal (the default), typical or slow.")
    ] = None,
    record: Annotated[str | None, Option(metavar="BAG", help="Record the inputs and the results.")] = None,
    params: Annotated[str | None, Option(metavar="YAML", help="A parameter file.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Set a parameter, such as lead_time=0.01. Repeatable."),
    ] = None,
    topic: options.Topics = None,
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
    from beam_tracking_ros.nodes.process.graph import plan
    from beam_tracking_ros.nodes.process.supervisor import run_processes

    chosen = {"model": model, "bag": bag, "rate": rate, "feedback": feedback, "record": record}
    chosen |= {"radio": radio, "params": params, "loop": loop or None, "overwrite": overwrite or None}
    parameters: dict[str, Any] = dict(map(_setting, settings or ()))
    parameters |= {name: value for name, value in chosen.items() if value is not None}
    parameters |= {f"topics.{name}": own for name, own in options.chosen_topics(topic).items()}
    processes = plan(parameters, namespace, split, markers, rviz, remaps or ())
    if dry_run:
        print(json.dumps([process._asdict() for process in processes], indent=2))
        return
    try:
        status = run_processes(processes)
    except KeyboardInterrupt:  # the usual way to end a live run
        status = 0
    raise typer.Exit(status)


@app.command()
def demo(
    out: Annotated[
        Path | None, Option(help="The folder for the results. Default: a new one in out/.")
    ] = None,
    bag: Annotated[str, Option(help="Another bag with sweeps.")] = "demo",
    model: options.Model = DEFAULT_MODEL,
    overwrite: options.Overwrite = False,
) -> None:
    """Replay the demo drive through the real nodes, print the result and make an animation."""
    from beam_tracking_ros.api import running
    from beam_tracking_ros.cli.tables import print_table
    from beam_tracking_ros.evaluation.summary import TextTable, number, percent

    folders = (Path("out", f"demo-{run}" if run > 1 else "demo") for run in count(1))
    out = out or next(folder for folder in folders if overwrite or not folder.exists())
    result = running.demo(out, bag, model, overwrite)
    kind = "simulated" if result.simulated else "recorded"
    title = f"{result.frames} {kind} slots, {result.beams} beams, the {result.radio} radio"
    rows = [
        [name, number(loss), percent(within), number(probes, 2), percent(1 - probes / result.beams)]
        for name, (loss, within, probes) in result.outcomes.items()
    ]
    print_table(
        TextTable(title, ["", "loss dB", "within 1 dB %", "probes a slot", "measurements saved %"], rows)
    )
    print("Loss is against each slot's best beam. A drive's opening sweep is not counted.")
    print(f"Animation: {result.animation}\nRecording: {result.recording}")


@app.command()
def animate(
    bag: options.Bag,
    out: Annotated[Path, Option(help="The GIF to write.")],
    model: options.Model = DEFAULT_MODEL,
    feedback: options.Feedback = "adaptive",
    radio: options.Radio = "ideal",
    drive: Annotated[int | None, Option(help="The drive's number. Default: the longest.")] = None,
    params: options.Params = None,
    topic: options.Topics = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make the demo's animation of cloud, vehicle and beams from any bag."""
    from beam_tracking_ros.api import running

    running.animate(bag, out, model, feedback, drive, params, options.chosen_topics(topic), overwrite, radio)
    print(f"Wrote {out}")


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
