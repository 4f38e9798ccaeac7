"""`beamtrack simulate`."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from beam_tracking_ros.common.errors import InputError

app = typer.Typer()


@app.command()
def simulate(
    scene: Annotated[
        str, Argument(help="canyon, roundabout, roadside, rig, two_stations, or a scene file in YAML.")
    ],
    bag: Annotated[Path, Argument(help="The bag to write.")],
    episodes: Annotated[int | None, Option(help="Stretches of traffic. Default: the scene's.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same bag.")] = 0,
    jobs: Annotated[int | None, Option(help="Processes. Default: one a core.")] = None,
    settings: Annotated[
        list[str] | None,
        Option(
            "--set", metavar="KEY=VALUE", help="Set a scene value, such as traffic.receivers=4. Repeatable."
        ),
    ] = None,
    layouts: Annotated[
        list[str] | None, Option("--layout", metavar="NAME", help="Use only this layout. Repeatable.")
    ] = None,
    no_noise: Annotated[bool, Option("--no-noise", help="Exact sensors and powers.")] = False,
    array_on_vehicle: Annotated[
        bool, Option("--array-on-vehicle", help="Track the vehicle's array, which turns with it.")
    ] = False,
    shard: Annotated[str, Option(metavar="I/N", help="Only episodes whose number modulo N is I.")] = "0/1",
    clean_twin: Annotated[
        Path | None, Option(metavar="BAG2", help="Also write the same drives without noise.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace bags that exist.")] = False,
) -> None:
    """Ray-trace drives with sensors and beam powers into a bag. Repeat an interrupted command to go on."""
    from rich.filesize import decimal

    from beam_tracking_ros.api import simulation

    summary = simulation.simulate(
        scene,
        bag,
        episodes,
        seed,
        len(os.sched_getaffinity(0)) if jobs is None else jobs,
        settings=dict(map(_setting, settings or [])),
        layouts=layouts or (),
        noise=False if no_noise else None,
        array_on_vehicle=array_on_vehicle or None,
        shard=_shard(shard),
        clean_twin=clean_twin,
        overwrite=overwrite,
    )
    print(
        f"{bag}: {summary.episodes:,} simulated episodes, {summary.scenes:,} scenes, "
        f"{summary.drives:,} drives, {summary.frames:,} frames "
        f"({summary.blocked_frames / summary.frames:.1%} without line of sight), {decimal(summary.size)}"
    )


def _setting(text: str) -> tuple[str, Any]:
    import yaml

    key, equals, value = text.partition("=")
    try:
        if equals:
            return key.strip(), yaml.safe_load(value)
    except (yaml.YAMLError, ValueError):
        pass
    raise InputError(f"--set {text}: write KEY=VALUE with the value in YAML, such as 'traffic.speed=[5, 12]'")


def _shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise InputError(f"--shard {text}: write I/N, such as 0/4 for the first of four")
    return int(match[1]), int(match[2])
