"""beamtrack experiment few-shot. The group `experiment` registers it."""

from pathlib import Path
from typing import Annotated

import typer

from beam_tracking_ros.cli import options

app = typer.Typer()


def few_shot(
    bags: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[BAG...]", help="Converted scenarios 31-34. Default: simulate roadside."),
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for the figures and plots.")] = Path("out/few-shot"),
    parts: Annotated[str, typer.Option(help="Which to run.")] = "protocol,sensors,modules,shares,layout",
    layout: Annotated[
        str | None, typer.Option(help="The site to leave out; default: the last by name.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="A YAML file of training settings.")] = None,
    steps: Annotated[int | None, typer.Option(help="Most gradient steps of each training.")] = None,
    seed: int | None = None,
    params: options.Params = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Run the few-shot paper's experiments, and adapt to a layout never trained on."""
    from beam_tracking_ros.cli.tables import print_table
    from beam_tracking_ros.experiments.few_shot import run
    from beam_tracking_ros.experiments.few_shot_report import source, tables

    results = run(
        bags or [], out, parts=parts.replace(",", " ").split(), layout=layout, config=config, site=params,
        seed=seed, steps=steps, overwrite=overwrite,
    )  # fmt: skip
    print(f"On {source(results)}")
    for table in tables(results):
        print_table(table)
    print(f"\nWrote {out}")
