"""beamtrack convert and beamtrack inspect."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from beam_tracking_ros.cli import options

app = typer.Typer()

_DEEPSENSE, _RAYMOBTIME = "DeepSense", "Raymobtime"


@app.command()
def convert(
    dataset: Annotated[str, typer.Argument(help="deepsense or raymobtime.")],
    source: Annotated[Path, typer.Argument(help="The download's folder, or its index or array file.")],
    bag: Annotated[Path, typer.Argument(help="The bag to write.")],
    storage: Annotated[str, typer.Option(help="mcap, or sqlite3 for a stock Humble.")] = "mcap",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing bag.")] = False,
    step: Annotated[float | None, typer.Option(help="Seconds between samples that have no stamps.")] = None,
    scenario: Annotated[
        int | None, typer.Option(help="Which scenario of several in the folder.", rich_help_panel=_DEEPSENSE)
    ] = None,
    index: Annotated[
        list[Path] | None,
        typer.Option(help="An index CSV with passes; repeat it for several.", rich_help_panel=_DEEPSENSE),
    ] = None,
    transmitter: Annotated[
        int | None, typer.Option(help="Which transmitter of several.", rich_help_panel=_RAYMOBTIME)
    ] = None,
    base_station: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="X Y Z", help="Its position in the scene, m.", rich_help_panel=_RAYMOBTIME),
    ] = None,
    matrices: Annotated[
        bool,
        typer.Option("--matrices", help="Store ready-made voxels, not clouds.", rich_help_panel=_RAYMOBTIME),
    ] = False,
) -> None:
    """Convert a DeepSense 6G or Raymobtime download into a bag."""
    from beam_tracking_ros.api import conversion

    result = conversion.convert(
        dataset,
        source,
        bag,
        storage=storage,
        overwrite=overwrite,
        step=step,
        scenario=scenario,
        index=index or (),
        transmitter=transmitter,
        base_station=base_station,
        matrices=matrices,
    )
    counts = ", ".join(f"{count:,} {sensor}" for sensor, count in result.readings.items())
    print(f"{result.bag}: {result.drives:,} drives; readings: {counts}")
    for skip in result.skipped:
        print(f"skipped {skip.count:,} {skip.what}: {skip.cause} (first: {skip.first_file})")
    for note in result.notes:
        print(f"note: {note}")


@app.command()
def inspect(
    path: Annotated[
        str, typer.Argument(metavar="BAG|SCAN|MODEL", help="A bag, a PCD or PLY scan, .p2m paths or a model.")
    ],
    as_json: options.Json = False,
    topic: options.Topics = None,
) -> None:
    """Show what a bag, a scan or a model holds: topics, rates, gaps, clock offsets and problems."""
    from beam_tracking_ros.api import conversion

    facts = conversion.inspect(path, options.chosen_topics(topic))
    print(json.dumps(facts, indent=2, default=str) if as_json else "\n".join(_lines(facts)))


_UNITS = {"rate": " Hz", "longest_gap": " s", "clock_offset": " s", "duration": " s", "step": " s"}
_LONGEST_LIST = 8


def _lines(facts: dict[str, Any], indent: str = "") -> list[str]:
    lines = []
    for key, value in facts.items():
        label = f"{indent}{key}:"
        if isinstance(value, dict):
            lines += [label, *_lines(value, indent + "  ")]
        elif key == "problems":
            lines += [label, *(f"  - {problem}" for problem in value)] if value else [f"{label} none"]
        elif isinstance(value, list | tuple):
            more = f" ... ({len(value)} in all)" if len(value) > _LONGEST_LIST else ""
            lines.append(f"{label} {', '.join(map(str, value[:_LONGEST_LIST]))}{more}")
        elif value is not None:
            lines.append(f"{label} {value}{_UNITS.get(key, '') if isinstance(value, float) else ''}")
    return lines
