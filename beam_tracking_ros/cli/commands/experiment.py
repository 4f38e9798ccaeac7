"""beamtrack experiment."""

from pathlib import Path
from typing import Annotated

import typer

from beam_tracking_ros.cli.commands.experiment_few_shot import few_shot

experiments = typer.Typer(help="Run the two papers' experiments.", no_args_is_help=True)
app = typer.Typer()
app.add_typer(experiments, name="experiment")
experiments.command("few-shot")(few_shot)


@experiments.command()
def tracking(
    bags: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[BAG]...", help="Such as converted t001 and t002. Default: simulated scenes."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(help="For bags, models and results; a run resumes from it.")] = Path(
        "out/tracking"
    ),
    episodes: Annotated[int, typer.Option(min=10, help="Episodes of each simulated scene.")] = 30,
    cells: Annotated[int, typer.Option(min=16, help="Coarsen grids to at most this many cells a side.")] = 32,
    steps: Annotated[int | None, typer.Option(min=1, help="Cap on gradient steps, for a quick look.")] = None,
) -> None:
    """Compare the tracking paper's networks, ours and the baselines, with its 70/20/10 split."""
    from beam_tracking_ros.cli.tables import print_table
    from beam_tracking_ros.evaluation.summary import accuracy_table
    from beam_tracking_ros.experiments.tracking import run

    for bag, result in run(bags or [], out, episodes, cells, steps).items():
        for matrix, own in result["matrices"].items():
            title = f"{bag}{' (simulated)' * result['simulated']}: {matrix} {own['shape']}"
            print_table(accuracy_table(title, own["models"] | result["baselines"]))
    print(f"\nWrote {out / 'tracking.json'} and {out / 'tracking.png'}")
