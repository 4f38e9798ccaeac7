"""`beamtrack run`, `demo` and `animate`."""

import json
from itertools import count
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from beam_tracking_ros.cli import options
from beam_tracking_ros.common.defaults import DEFAULT_MODEL

app = typer.Typer()


@app.command()
def run(
    model: options.LiveModel = None,
    bag: Annotated[str | None, Option(help="Replay this, or demo. Default: listen on live topics.")] = None,
    rate: Annotated[float | None, Option(help="Times real time; 0 replays in lockstep. Default: 1.")] = None,
    feedback: options.LiveFeedback = None,
    radio: Annotated[
        str | None, Option(help="How a replay measures and reports: ideal (the default), typical or slow.")
    ] = None,
    record: Annotated[str | None, Option(metavar="BAG", help="Record the inputs and the results.")] = None,
    bridge: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Also start the bridge, for this radio that speaks UDP.")
    ] = None,
    params: options.LiveParams = None,
    settings: options.LiveSettings = None,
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

    parameters = options.parameters(
        settings, model=model, bag=bag, rate=rate, feedback=feedback, record=record, radio=radio,
        bridge=bridge, params=params, loop=loop or None, overwrite=overwrite or None,
    )  # fmt: skip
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
