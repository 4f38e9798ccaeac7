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
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    from beam_tracking_ros.experiments.few_shot import run
    from beam_tracking_ros.experiments.few_shot_report import source, tables

    results = run(
        bags or [], out, parts=parts.replace(",", " ").split(), layout=layout, config=config, site=params,
        seed=seed, steps=steps, overwrite=overwrite,
    )  # fmt: skip
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 160
    console.print(f"On {source(results)}")
    for title, header, rows in tables(results):
        columns = [Column(name, justify="right" if name else "left") for name in header]
        table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
        for row in rows:
            table.add_row(*row)
        console.print(table)
    console.print(f"Wrote {out}")
