"""What is known of a site and its rig: the `site` topic's JSON and the `site.*` parameters.

The site frame is east-north-up with its origin at the base station's array. Metres and radians.
"""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, field_serializer, field_validator, model_validator

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_GRID_CELLS, MAX_GRID_LAYERS
from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.numbering import has_own_ids

Vector = tuple[float, float, float]
Positive = Annotated[float, Field(gt=0)]
Count = Annotated[int, Field(ge=1)]
PowerUnit = Literal["dB", "linear", "amplitude"]


class Grid(Settings):
    """Cells in the site frame. A point p lies in cell round((p - origin) / step)."""

    origin: Vector = Field(description="centre of cell (0, 0, 0)")
    step: tuple[Positive, Positive, Positive] = Field(description="size of a cell")
    shape: tuple[Count, Count, Count] = Field(description="cells along x, y and z")

    @model_validator(mode="after")
    def _check(self) -> "Grid":
        check_limit("grid cells", math.prod(self.shape), MAX_GRID_CELLS)
        check_limit("grid layers", self.shape[2], MAX_GRID_LAYERS)
        return self


class Mount(Settings):
    """A sensor frame's pose. Roll, pitch and yaw turn about the fixed x, y and z axes, as in ROS."""

    parent: Literal["site", "vehicle"] = Field(description="what the sensor is fixed to")
    xyz: Vector = (0.0, 0.0, 0.0)
    rpy: Vector = (0.0, 0.0, 0.0)


class Chirp(Settings):
    """An FMCW radar with receive antennas half a wavelength apart. The defaults are DeepSense's."""

    antennas: int = Field(4, ge=1, description="receive antennas in the cube")
    carrier: Positive = Field(77e9, description="Hz")
    slope: Positive = Field(15.015e12, description="Hz/s")
    sample_rate: Positive = Field(5e6, description="complex samples a second")
    period: Positive = Field(65e-6, description="s from one chirp to the next")


class Site(Settings):
    """Every field is optional, so that parameters, topics and the model can each supply a part."""

    name: str | None = Field(None, description="tells sites apart when several are trained or compared")
    episode: int | None = Field(None, description="the stretch of traffic that the next drives share")
    simulated: bool | None = Field(None, description="whether the data is simulated")
    note: str | None = Field(None, description="free text, such as 'stamps are made up'")
    base_station: (
        tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)], float] | None
    ) = Field(None, description="the array's latitude and longitude; for what flies, its WGS 84 altitude")
    airborne: bool | None = Field(None, description="whether the vehicle flies: its altitude then counts")
    array_yaw: float | None = Field(None, description="broadside: from east, or from the vehicle's nose")
    array_on_vehicle: bool | None = Field(None, description="whether the tracked array rides on the vehicle")
    codebook: Codebook | None = None
    grid: Grid | None = Field(None, description="cells of the voxel matrix")
    coordinate_grid: Grid | None = Field(None, description="cells of the coordinate matrix; one layer")
    ground_z: float | None = Field(None, description="road height in the site frame; its returns are dropped")
    max_range: Positive | None = Field(None, description="LIDAR returns farther than this are dropped")
    mounts: dict[str, Mount] | None = Field(None, description="sensor poses by frame id")
    chirp: Chirp | None = None
    picture_size: tuple[Count, Count] | None = Field(
        None, description="width and height of the picture in whose pixels camera/detections counts"
    )
    power_unit: PowerUnit | None = Field(None, description="of radio/powers; dB unless it is stated")
    driver_topics: dict[str, str] | None = Field(
        None, description="the `topics` that a bag was recorded with"
    )

    @model_validator(mode="before")
    @classmethod
    def _without_altitude(cls, values: Any) -> Any:
        """Only what flies needs the array's altitude. Without one the vehicle is on the road, and 0 pads."""
        place = values.get("base_station") if isinstance(values, dict) else None
        if not isinstance(place, list | tuple) or len(place) not in (2, 3):
            return values
        if len(place) == 3 and str(place[2]).lower() not in ("nan", "none"):
            return values
        if values.get("airborne") in (True, "true", "True"):
            raise ValueError("airborne needs the altitude of base_station, above the WGS 84 ellipsoid")
        return values | {"base_station": (*place[:2], 0.0), "airborne": False}

    @field_serializer("base_station")
    def _without_padding(self, place: Vector | None) -> tuple[float, ...] | None:
        return place[:2] if place and self.airborne is False and not place[2] else place

    @field_validator("codebook")
    @classmethod
    def _signed_angles(cls, codebook: Codebook | None) -> Codebook | None:
        return codebook and codebook.turned_like()

    @field_validator("mounts")
    @classmethod
    def _without_slashes(cls, mounts: dict[str, Mount] | None) -> dict[str, Mount] | None:
        """As in tf2, a frame id's leading slash, which ROS 1 allowed, means nothing."""
        return mounts and {frame_id.lstrip("/"): mount for frame_id, mount in mounts.items()}

    def check_radians(self) -> None:
        """An angle of more than a full turn was typed in degrees."""
        angles = {
            f"mounts.{name}.rpy": max(mount.rpy, key=abs) for name, mount in (self.mounts or {}).items()
        }
        for name, angle in {"array_yaw": self.array_yaw or 0.0, **angles}.items():
            if abs(angle) > math.tau + 0.02:  # 6.3 is a full turn, rounded
                raise InputError(
                    f"{name}: {angle:g} looks like degrees: give radians, here {math.radians(angle):.4f}"
                )

    def with_ids_of(self, codebook: Codebook) -> "Site":
        """For a model's default site: reports are put in order before the model's own codebook is asked."""
        return self.model_copy(update={"codebook": codebook if has_own_ids(codebook) else None})

    def over(self, other: "Site") -> "Site":
        """This site's values, with `other` filling what is unset."""
        mine = {name: value for name, value in self if value is not None}
        if self.mounts and other.mounts:
            mine["mounts"] = other.mounts | self.mounts
        # A codebook that states no more than its size does not take the ids away from one of that size.
        theirs = other.codebook
        if theirs and has_own_ids(theirs) and self.codebook == Codebook(beams=theirs.size):
            del mine["codebook"]
        return other.model_copy(update=mine)
