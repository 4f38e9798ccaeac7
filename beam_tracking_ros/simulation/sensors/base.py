"""What every simulated sensor is given, and what it must answer."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Generic, TypeVar

import numpy as np

from beam_tracking_ros.radio.directions import unit_vectors
from beam_tracking_ros.sensing.readings import Stamped
from beam_tracking_ros.simulation.scene import BaseStation, MountedSensor, Scene, Sensor
from beam_tracking_ros.simulation.traffic.casting import Cast
from beam_tracking_ros.simulation.traffic.vehicles import Instant
from beam_tracking_ros.simulation.world.world import World

SENSOR_HEIGHT = 0.5  # m above the roof


@dataclass(frozen=True)
class LinkEnds:
    car: int  # vehicle
    station: BaseStation


@dataclass(frozen=True, eq=False)
class Moment:
    time: float  # s into the episode
    vehicles: Instant


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What stays the same through an episode."""

    scene: Scene
    world: World
    cast: Cast
    night: bool


@dataclass(frozen=True, eq=False)
class Pose:
    position: np.ndarray
    yaw: float
    velocity: np.ndarray
    carrier: int | None  # the vehicle that the sensor rides on


S = TypeVar("S", bound=Sensor)
M = TypeVar("M", bound=MountedSensor)


class Instrument(ABC, Generic[S]):
    """One kind of sensor through one episode."""

    meets_geometry: ClassVar[bool] = False

    def __init__(self, settings: S, stage: Surroundings, random: np.random.Generator) -> None:
        self.settings, self.stage, self.random = settings, stage, random

    def owner(self, link: LinkEnds) -> Hashable:
        """Links with the same owner get the same readings."""
        return link.car

    @abstractmethod
    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[Stamped]:
        """One reading for each entry of `noise`, from the same truth. Each drive sets its own stamp."""


class MountedInstrument(Instrument[M]):
    meets_geometry = True

    def owner(self, link: LinkEnds) -> Hashable:
        return link.car if self.settings.mount == "vehicle" else link.station

    def pose(self, moment: Moment, link: LinkEnds) -> Pose:
        if self.settings.mount == "base_station":
            return Pose(np.array(link.station.position), link.station.yaw, np.zeros(3), None)
        vehicles, car = moment.vehicles, link.car
        return Pose(
            vehicles.above_roof(car, SENSOR_HEIGHT), vehicles.yaws[car], vehicles.velocities[car], car
        )


def ray_fan(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    """(elevations * azimuths, 3) float32 unit vectors."""
    return unit_vectors(*np.meshgrid(azimuths, elevations)).reshape(-1, 3).astype("f4")
