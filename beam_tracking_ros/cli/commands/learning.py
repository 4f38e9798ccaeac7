"""beamtrack train."""

import os
from pathlib import Path
from typing import Annotated

import typer

from beam_tracking_ros.cli import options

app = typer.Typer()


@app.command()
def train(
    bags: options.Bags,
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    preset: Annotated[
        str | None,
        typer.Option(
            help="tracker (the default), few-shot, paper-tracker, paper-selection, salehi, paper-few-shot."
        ),
    ] = None,
    config: options.Config = None,
    seed: options.Seed = None,
    sensors: Annotated[
        str | None, typer.Option(help="Use only these of gnss,lidar,objects,camera,radar.")
    ] = None,
    steps: options.Steps = None,
    start_from: Annotated[str | None, typer.Option(help="Go on from this model's weights.")] = None,
    frozen: Annotated[
        bool,
        typer.Option("--frozen", help="Keep that model's encoder and supports, and train only its filter."),
    ] = False,
    drives: options.Drives = None,
    fold: options.Fold = None,
    val_drives: Annotated[
        str | None, typer.Option(help="Validate on these drives; default: one in 8.")
    ] = None,
    params: options.Params = None,
    topic: options.Topics = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model. After an interruption, the same command resumes."""
    from beam_tracking_ros.api import training

    training.train(
        bags,
        out,
        drives=drives,
        fold=fold,
        val_drives=val_drives,
        config=config,
        site=params,
        topics=options.chosen_topics(topic),
        start_from=start_from,
        overwrite=overwrite,
        preset=preset,
        seed=seed,
        sensors=None if sensors is None else sensors.lower().replace(",", " ").split(),
        steps=steps,
        frozen=frozen or None,
    )
    if os.environ.get("RANK", "0") == "0":  # torchrun's other workers write nothing
        print(f"Wrote {out}")
