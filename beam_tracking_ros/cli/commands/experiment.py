"""beamtrack experiment."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from beam_tracking_ros.cli import options
from beam_tracking_ros.common.defaults import FEW_SHOT_PARTS

experiments = typer.Typer(help="Run the two papers' experiments.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(experiments, name="experiment")

_TRACKING_OUT, _FEW_SHOT_OUT = Path("out/tracking"), Path("out/few-shot")
_ALL_PARTS = ",".join(FEW_SHOT_PARTS)


@experiments.command()
def tracking(
    bags: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[BAG]...", help="Such as converted t001 and t002. Default: simulated scenes."
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(help="For bags, models and results; it resumes there.")
    ] = _TRACKING_OUT,
    episodes: Annotated[
        int | None, typer.Option(min=10, help="Episodes of each simulated scene. Default: 170.")
    ] = None,
    cells: Annotated[
        int | None, typer.Option(min=16, help="Coarsen grids to at most this many cells a side. Default: 32.")
    ] = None,
    grid: Annotated[
        tuple[int, int] | None,
        typer.Option(min=16, metavar="X Y", help="Or divide them into so many cells. The paper has 348 320."),
    ] = None,
    epochs: Annotated[int | None, typer.Option(min=1, help="Of the paper's networks. Default: 4.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Cap on gradient steps, for a quick look.")] = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="10 episodes and 32 steps: it shows the form, not who wins.")
    ] = False,
) -> None:
    """Compare the tracking paper's networks, ours and the baselines, on the same grid, inputs and drives."""
    from beam_tracking_ros.cli.tables import print_table
    from beam_tracking_ros.experiments.tracking.experiment import run
    from beam_tracking_ros.experiments.tracking.report import tables
    from beam_tracking_ros.experiments.tracking.terms import QUICK, Size

    stated: dict[str, Any] = {
        "episodes": episodes,
        "cells": cells,
        "grid": grid,
        "epochs": epochs,
        "steps": steps,
    }
    size = replace(QUICK if quick else Size(), **{name: value for name, value in stated.items() if value})
    for table in tables(run(bags or [], out, size)):
        print_table(table)
    print(f"\nWrote {out / 'tracking.json'} and {out / 'tracking.png'}")


@experiments.command()
def few_shot(
    bags: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[BAG...]", help="Scenarios 31-34, or a folder of boxes. Default: simulated."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the figures and plots.")] = _FEW_SHOT_OUT,
    parts: Annotated[str, typer.Option(help="Which to run.")] = _ALL_PARTS,
    layout: Annotated[
        str | None, typer.Option(help="The site to leave out; default: the last by name.")
    ] = None,
    config: options.Config = None,
    steps: Annotated[int | None, typer.Option(help="Most gradient steps of each training.")] = None,
    seed: options.Seed = None,
    params: options.Params = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the few-shot paper's experiments, and adapt to a layout never trained on."""
    from beam_tracking_ros.cli.tables import print_table
    from beam_tracking_ros.experiments.few_shot.experiment import run
    from beam_tracking_ros.experiments.few_shot.report import source, tables

    results = run(
        bags or [], out, parts=parts.replace(",", " ").split(), layout=layout, config=config, site=params,
        seed=seed, steps=steps, overwrite=overwrite,
    )  # fmt: skip
    print(f"On {source(results)}")
    for table in tables(results):
        print_table(table)
    print(f"\nWrote {out}")
