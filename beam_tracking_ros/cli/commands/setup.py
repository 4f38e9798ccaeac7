"""beamtrack setup."""

from pathlib import Path
from typing import Annotated

import typer

from beam_tracking_ros.cli import options

app = typer.Typer()


@app.command()
def setup(
    bag: options.Bag,
    out: Annotated[Path, typer.Option(help="The parameter file to write.")],
    base_station: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="LAT LON ALT", help="The array's position, if the bag does not hold it."),
    ] = None,
    codebook: Annotated[Path | None, typer.Option(help="A file of beams with angles or patterns.")] = None,
    array_on_vehicle: Annotated[
        bool, typer.Option("--array-on-vehicle", help="The tracked array rides on the vehicle.")
    ] = False,
    topic: options.Topics = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a site's parameter file from one drive recorded with sweeps."""
    from beam_tracking_ros.api.site_setup import set_up_site

    notes = set_up_site(
        bag,
        out,
        base_station=base_station,
        codebook_file=codebook,
        array_on_vehicle=array_on_vehicle or None,
        topics=options.chosen_topics(topic),
        overwrite=overwrite,
    )
    print(*notes, f"Wrote {out}", sep="\n")
