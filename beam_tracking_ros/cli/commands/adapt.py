"""beamtrack adapt."""

from pathlib import Path
from typing import Annotated

import typer

from beam_tracking_ros.cli import options

app = typer.Typer()


@app.command()
def adapt(
    bag: options.Bag,
    model: options.Model,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    drives: options.Drives = None,
    fold: options.Fold = None,
    shots: Annotated[int | None, typer.Option(help="Keep at most so many frames for each beam.")] = None,
    params: options.Params = None,
    topic: options.Topics = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Make a model for a new site from a few labelled drives, without training."""
    from beam_tracking_ros.api import adaptation

    adaptation.adapt(
        bag, model, out, drives=drives, fold=fold, shots=shots, site=params,
        topics=options.chosen_topics(topic), overwrite=overwrite,
    )  # fmt: skip
    print(f"Wrote {out}")
