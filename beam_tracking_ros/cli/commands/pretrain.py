"""beamtrack pretrain."""

from pathlib import Path
from typing import Annotated

import typer

from beam_tracking_ros.cli import options

app = typer.Typer()


@app.command()
def pretrain(
    out: Annotated[Path, typer.Option(help="The model file to write.")],
    steps: Annotated[
        int | None, typer.Option(min=1, help="Gradient steps. Default: as many as for general.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="Of the weights and the links.")] = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a model like the shipped `general`, on random links. It takes about an hour of one core."""
    from beam_tracking_ros.common.errors import require
    from beam_tracking_ros.common.outputs import MODEL, check_writable

    check_writable(out, overwrite, MODEL)
    require("torch", "train")
    from beam_tracking_ros.learning.general.training import STEPS, train_general

    train_general(out, steps or STEPS, seed, overwrite)
    print(f"Wrote {out}")
