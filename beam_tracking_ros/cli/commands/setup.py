"""beamtrack setup."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from beam_tracking_ros.cli import options

app = typer.Typer()


class _OptionalAltitude(TyperCommand):
    """An option takes a fixed number of values, so a missing altitude is filled in as unknown."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--base-station" in args and len(args) >= (third := args.index("--base-station") + 3):
            given = re.fullmatch(r"[-+]?[\d.]+(e[-+]?\d+)?|nan", "".join(args[third : third + 1]), re.I)
            args = args if given else [*args[:third], "nan", *args[third:]]
        return super().parse_args(ctx, args)


@app.command(cls=_OptionalAltitude)
def setup(
    bag: options.Bag,
    out: Annotated[Path, typer.Option(help="The parameter file to write.")],
    base_station: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="LAT LON [ALT]", help="The array's position, if the bag does not hold it."),
    ] = None,
    codebook: Annotated[Path | None, typer.Option(help="A file of beams with angles or patterns.")] = None,
    receive_beams: Annotated[
        int | None, typer.Option(help="Beams of the far end, if reports hold pairs; 1 if they do not.")
    ] = None,
    receive_codebook: Annotated[Path | None, typer.Option(help="A file of the far end's beams.")] = None,
    array_on_vehicle: Annotated[
        bool, typer.Option("--array-on-vehicle", help="The tracked array rides on the vehicle.")
    ] = False,
    airborne: Annotated[
        bool,
        typer.Option("--airborne", help="The vehicle flies. ALT is then needed, above the WGS 84 ellipsoid."),
    ] = False,
    power_unit: Annotated[str | None, typer.Option(help="Of radio/powers: dB, linear or amplitude.")] = None,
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
        receive_beams=receive_beams,
        receive_codebook_file=receive_codebook,
        array_on_vehicle=array_on_vehicle or None,
        airborne=airborne or None,
        power_unit=power_unit,
        topics=options.chosen_topics(topic),
        overwrite=overwrite,
    )
    print(*notes, f"Wrote {out}", sep="\n")
