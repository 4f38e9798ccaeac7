"""What a scene file holds. Metres, seconds, radians; x east, y north, z up from the road."""

import cmath
import math
import zlib
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from beam_tracking_ros.common.errors import check_limit
from beam_tracking_ros.common.limits import (
    MAX_BEAMS,
    MAX_CUBE_SAMPLES,
    MAX_GRID_CELLS,
    MAX_GRID_LAYERS,
    MAX_IMAGE_PIXELS,
    MAX_POINTS,
)
from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.radio.channel import element_grid
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.site import Chirp, Count, Positive

MAX_LINKS = 256  # each keeps files open
MAX_DURATION = 3600  # s; an episode's traffic is held in memory
WALL_COLOUR = (0.7, 0.66, 0.6)


def _rising(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("give the lower bound first")
    return bounds


def _some(shares: dict[str, float]) -> dict[str, float]:
    if not any(shares.values()):
        raise ValueError("give some kind of vehicle a share")
    return shares


Metres = Annotated[float, Field(ge=-10_000, le=10_000)]  # the ray tracer works in float32
Length = Annotated[float, Field(gt=0, le=10_000)]
Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Angle = Annotated[float, Field(ge=-2 * math.pi - 0.01, le=2 * math.pi + 0.01)]
Deviation = Annotated[float, Field(ge=0, le=0.5)]  # rad, or a share
Rate = Annotated[float, Field(ge=0.6, le=1000)]  # a gap of 2 s would end the drive
Colour = tuple[Share, Share, Share]
Extent = Annotated[tuple[Metres, Metres], AfterValidator(_rising)]
Interval = Annotated[tuple[Amount, Amount], AfterValidator(_rising)]
Geodetic = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)], float]
Material = Literal["concrete", "brick", "glass", "marble", "metal", "wood"]
Mix = Annotated[dict[Literal["car", "bus", "truck"], Amount], AfterValidator(_some)]


class Building(Settings):
    """A box that stands on the ground."""

    centre: tuple[Metres, Metres]
    size: tuple[Length, Length, Length]
    yaw: Angle = 0.0
    material: Material = "concrete"
    colour: Colour = Field(WALL_COLOUR, description="red, green, blue")

    def holds(self, point: tuple[float, float, float]) -> bool:
        offset = complex(point[0] - self.centre[0], point[1] - self.centre[1]) * cmath.rect(1, -self.yaw)
        return (
            abs(offset.real) <= self.size[0] / 2
            and abs(offset.imag) <= self.size[1] / 2
            and point[2] <= self.size[2]
        )


class MeshFile(Settings):
    """The user's own scenery."""

    path: Path = Field(description="PLY or OBJ, in metres with z up; relative to the scene file")
    offset: tuple[Metres, Metres, Metres] = (0.0, 0.0, 0.0)
    material: Material = "concrete"
    colour: Colour = WALL_COLOUR


class Lane(Settings):
    points: tuple[tuple[Metres, Metres], ...] = Field(
        min_length=2, description="in driving order; the lane is a smooth curve through them"
    )
    closed: bool = Field(False, description="a loop; on an open lane, a vehicle that leaves comes in again")
    width: Length = 3.5
    linked: bool = Field(True, description="whether its cars may be receivers")
    mix: Mix | None = Field(None, description="shares by kind, if not those of traffic.mix")

    @model_validator(mode="after")
    def _check(self) -> "Lane":
        if len(set(self.points)) < len(self.points):
            raise ValueError("a point is given twice; for a loop, set closed: true")
        if self.closed and len(self.points) < 3:
            raise ValueError("a closed lane needs three points")
        return self


class TrafficSettings(Settings):
    receivers: int = Field(1, ge=1, le=64, description="linked cars in an episode")
    mix: Mix = Field({"car": 0.8, "bus": 0.1, "truck": 0.1}, description="shares by kind")
    speed: Interval = Field((6.0, 14.0), description="m/s that drivers wish for")
    gap: Interval = Field((5.0, 30.0), description="m between bumpers at the start")
    stops: Amount = Field(0.5, description="stops a minute, of each vehicle")
    stop_time: Interval = Field((1.0, 4.0), description="s that a stop lasts")
    linked_car: Literal["red", "any"] = Field("red", description="the one red car, or any paint and size")
    look_alikes: Share = Field(0.0, description="of the other cars, that have a linked car's paint and size")
    sumo: Path | None = Field(None, description="a SUMO FCD trace, which replaces the built-in traffic")
    sumo_origin: tuple[float, float] = Field((0.0, 0.0), description="SUMO's x and y of the scene's origin")

    @model_validator(mode="after")
    def _check(self) -> "TrafficSettings":
        if not 0.5 <= self.speed[0] <= self.speed[1] <= 70:
            raise ValueError("speed is in m/s, from 0.5 to 70")
        return self


class Area(Settings):
    """Where receivers stay for a whole episode. The grids cover it."""

    x: Extent
    y: Extent
    sector: Angle | None = Field(None, gt=0, description="also within this fan of the first base station")
    margin: Amount = Field(4.0, le=1000, description="m that the grids reach beyond the area")
    cell: Length = Field(0.5, ge=0.01, description="m, the side of a grid cell")
    layers: int = Field(10, ge=1, le=MAX_GRID_LAYERS, description="cells above the road")

    @model_validator(mode="after")
    def _check(self) -> "Area":
        check_limit("grid cells", math.prod(self.shape), MAX_GRID_CELLS)
        return self

    @property
    def shape(self) -> tuple[int, int, int]:
        rows, columns = (
            max(1, math.ceil((high - low + 2 * self.margin) / self.cell)) for low, high in (self.x, self.y)
        )
        return rows, columns, self.layers


class BaseStation(Settings):
    position: tuple[Metres, Metres, Length]
    yaw: Angle = Field(description="broadside, anticlockwise from east")


class Sensor(Settings):
    rate: Rate | None = Field(None, description="Hz; by default one message a step")


class RadioSensor(Sensor):
    carrier: float = Field(28e9, ge=1e9, le=100e9, description="Hz")
    bandwidth: float = Field(400e6, ge=0, le=4e9, description="Hz over which power is averaged")
    codebook: Codebook = Codebook(kind="dft", beams=64)
    join_base_stations: bool = Field(False, description="a car has one link, with an array at each station")
    array_on_vehicle: bool = False
    vehicle_yaw: Angle = Field(0.0, description="broadside of an array on the vehicle, from its nose")
    isotropic: bool = Field(False, description="replace the sector element and roof antenna by 0 dBi")
    transmit_power: float = Field(30.0, ge=-100, le=100, description="dBm")
    jitter: Share = Field(0.0, lt=0.5, description="largest timing error, as a share of the period")
    noise_floor: float = Field(-78.0, ge=-200, le=100, description="dBm")
    averages: Count = Field(64, description="samples in one measurement")
    gain_error: Amount = Field(0.15, le=20, description="dB, the deviation of each measurement")
    # The array's faults, as deviations. They are drawn once for a site: see `Scene.hardware`.
    phase_error: Amount = Field(0.0, le=math.pi, description="of each element")
    yaw_error: Deviation = Field(0.0, description="of the broadside")
    spacing_error: Deviation = Field(0.0, description="of the elements' spacing, as a share")
    beam_error: Amount = Field(0.0, le=20, description="dB, of each beam's gain")

    @model_validator(mode="after")
    def _check(self) -> "RadioSensor":
        codebook, far_end = self.codebook, self.codebook.far_end
        for part in (*codebook.parts, *([far_end] if far_end else [])):
            check_limit("an array's elements", math.prod(element_grid(part)), MAX_BEAMS)
        if far_end and len(far_end.parts) > 1:
            raise ValueError(
                "the far end is simulated as one array: give receive_codebook each direction once"
            )
        if any(array.position for array in codebook.arrays_stated):
            raise ValueError(
                "arrays stand at `base_stations`: leave out position, and see join_base_stations"
            )
        if self.join_base_stations and (self.array_on_vehicle or codebook.arrays or len(codebook.parts) > 1):
            raise ValueError("join_base_stations takes one array at each station, and none on the vehicle")
        if self.join_base_stations and codebook.ids:
            raise ValueError("join_base_stations numbers the beams itself: leave out the codebook's ids")
        return self


class Tracing(Settings):
    rays: int = Field(10_000, ge=100, le=10_000_000, description="from each base station, to find paths")
    depth: int = Field(2, ge=0, le=6, description="interactions on a path")
    diffraction: bool = True
    vehicle_loss: Amount = Field(9.0, le=60, description="dB below a flat metal mirror, as real bodies curve")
    scatter: Share = Field(0.0, description="of the power on a wall or the road, that leaves it diffusely")


class Weather(Settings):
    """Glare blinds the camera; rain, the LIDAR or the radar."""

    blinded: Share = Field(0.0, description="of the time, in which one of them is blind")
    spell: Interval = Field((1.0, 3.0), description="s that it lasts")


class MountedSensor(Sensor):
    """At the array, looking along its broadside; or above the linked car's roof, looking ahead."""

    mount: Literal["base_station", "vehicle"] = "base_station"
    yaw_error: Deviation = Field(0.0, description="of the mount, drawn once for a site")
    tilt_error: Deviation = Field(0.0, description="of its pitch and of its roll")


class Lidar(MountedSensor):
    rows: Count = 16
    columns: Count = 360
    elevation: Annotated[tuple[Angle, Angle], AfterValidator(_rising)] = (-0.26, 0.26)
    max_range: Length = 60.0
    range_error: Amount = Field(0.02, description="m, deviation")
    dropout: Share = Field(0.02, description="share of returns lost")

    @model_validator(mode="after")
    def _check(self) -> "Lidar":
        check_limit("LIDAR points", self.rows * self.columns, MAX_POINTS)
        return self


class Camera(MountedSensor):
    width: Count = 480
    height: Count = 270
    field_of_view: float = Field(1.745, gt=0, lt=3, description="horizontal")
    quality: int = Field(85, ge=1, le=100, description="of the JPEG")
    pixel_error: Amount = Field(2.0, description="grey levels, deviation; doubled at night")
    light_change: Share = Field(0.0, description="how far the light swings as clouds pass")

    @model_validator(mode="after")
    def _check(self) -> "Camera":
        check_limit("camera pixels", self.width * self.height, MAX_IMAGE_PIXELS)
        return self


class Radar(MountedSensor):
    chirp: Chirp = Chirp()
    samples: Count = 256
    chirps: Count = 128
    field_of_view: float = Field(1.92, gt=0, le=3.15, description="horizontal")
    sample_error: Amount = Field(2.0, description="ADC counts, deviation of I and of Q")

    @model_validator(mode="after")
    def _check(self) -> "Radar":
        check_limit("radar samples", self.chirp.antennas * self.samples * self.chirps, MAX_CUBE_SAMPLES)
        return self


class Gnss(Sensor):
    drift: Amount = Field(0.5, description="m, deviation of the slow error along each axis")
    drift_time: Positive = Field(30.0, description="s, its correlation time")
    position_error: Amount = Field(0.02, description="m, deviation of the white error")
    lag: Interval = Field((0.0, 0.1), description="s by which a car's fixes are late")


class HeadingSensor(Sensor):
    yaw_error: Amount = Field(0.01, description="deviation")


class Objects(Sensor):
    position_error: Amount = Field(0.1, description="m, deviation")


class Sensors(Settings):
    """A sensor that is left out, or null, is not simulated; `{}` gives its defaults."""

    lidar: Lidar | None = None
    camera: Camera | None = None
    radar: Radar | None = None
    gnss: Gnss | None = None
    heading: HeadingSensor | None = None
    objects: Objects | None = None


class Scene(Settings):
    name: str = Field(min_length=1)
    episodes: Count = Field(10, description="how many to simulate unless told")
    step: float = Field(0.1, ge=0.001, le=1.5, description="s")
    steps: int | None = Field(40, ge=1, le=1_000_000, description="in an episode; null: one whole pass")
    origin: Geodetic = Field(
        (45.0, 10.0, 100.0), description="latitude and longitude in degrees, and altitude"
    )
    lighting: tuple[Literal["day", "night"], ...] = Field(("day",), min_length=1, description="taken in turn")
    ground: Material | None = Field("concrete", description="a plane at z = 0; null if the mesh has its own")
    buildings: tuple[Building, ...] = ()
    meshes: tuple[MeshFile, ...] = ()
    lanes: tuple[Lane, ...] = ()
    area: Area
    base_stations: tuple[BaseStation, ...] = Field(min_length=1, max_length=16)
    traffic: TrafficSettings = TrafficSettings()
    radio: RadioSensor = RadioSensor()
    tracing: Tracing = Tracing()
    sensors: Sensors = Sensors()
    weather: Weather = Weather()
    hardware: int = Field(0, ge=0, description="another number draws other faults of arrays and mounts")
    noise: bool = True

    @model_validator(mode="after")
    def _check(self) -> "Scene":
        if self.traffic.sumo is None and not any(lane.linked for lane in self.lanes):
            raise ValueError("no traffic: give a linked lane under `lanes`, or a trace as traffic.sumo")
        if self.steps is None and self.traffic.receivers > 1:
            raise ValueError("a whole pass (steps: null) follows one car: set traffic.receivers to 1")
        for station in self.base_stations:
            if any(building.holds(station.position) for building in self.buildings):
                raise ValueError(f"the base station at {station.position} is inside a building: move it out")
        check_limit("a link's beams", self.radio.codebook.size * len(self.stations_by_link[0]), MAX_BEAMS)
        check_limit("links (base stations times receivers)", self.links, MAX_LINKS)
        check_limit("an episode's seconds (steps times step)", (self.steps or 0) * self.step, MAX_DURATION)
        return self

    def period(self, sensor: Sensor) -> float:
        return self.step if sensor.rate is None else 1 / sensor.rate

    def faults_of(self, part: str, station: BaseStation | None) -> np.random.Generator:
        """A site keeps its faults through all episodes and seeds. None stands for the vehicles' rig."""
        name = f"{self.name} {part} {station and station.position}"
        return np.random.default_rng([self.hardware, zlib.crc32(name.encode())])

    @property
    def files(self) -> list[Path]:
        return [mesh.path for mesh in self.meshes] + ([self.traffic.sumo] if self.traffic.sumo else [])

    @property
    def stations_by_link(self) -> list[tuple[BaseStation, ...]]:
        """Of each of a car's links. The first station of a link is its site's origin, and has its sensors."""
        stations = self.base_stations
        return [stations] if self.radio.join_base_stations else [(station,) for station in stations]

    @property
    def links(self) -> int:
        """Drives in an episode."""
        return len(self.stations_by_link) * self.traffic.receivers
