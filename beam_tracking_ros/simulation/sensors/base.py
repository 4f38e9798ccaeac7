"""What every simulated sensor is given, and what it must answer."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from beam_tracking_ros.radio.directions import unit_vectors
from beam_tracking_ros.sensing.readings import Stamped
from beam_tracking_ros.simulation.scene import BaseStation, MountedSensor, Scene, Sensor
from beam_tracking_ros.simulation.traffic.casting import Cast
from beam_tracking_ros.simulation.traffic.vehicles import Instant
from beam_tracking_ros.simulation.world.meshes import turned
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
    blinded: str  # the sensor that rain or glare blinds, if any; only its noisy readings show it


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
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    carrier: int | None = None  # the vehicle that the sensor rides on
    error: np.ndarray = field(default_factory=lambda: np.eye(3, dtype="f4"))  # the mount's, as a rotation

    def outwards(self, directions: np.ndarray) -> np.ndarray:
        """(n, 3) from the sensor's frame to the scene's."""
        return turned(directions @ self.error.T, self.yaw)

    def seen(self, points: np.ndarray) -> np.ndarray:
        """(n, 3) from the scene's frame to the sensor's."""
        return turned(points - self.position, -self.yaw) @ self.error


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

    def calibration(self, stamp: int) -> Iterator[tuple[str, str, bytes]]:
        """Topic, type and CDR of what its driver publishes beside each reading."""
        return iter(())


class MountedInstrument(Instrument[M]):
    meets_geometry = True
    name: ClassVar[str]  # also its frame

    def owner(self, link: LinkEnds) -> Hashable:
        return link.car if self.settings.mount == "vehicle" else link.station

    def pose(self, moment: Moment, link: LinkEnds) -> Pose:
        settings, station = self.settings, link.station if self.settings.mount == "base_station" else None
        deviations = (settings.tilt_error, settings.tilt_error, settings.yaw_error)
        angles = self.stage.scene.faults_of(self.name, station).normal(0, deviations)
        error = Rotation.from_euler("xyz", angles).as_matrix().astype("f4")
        if station:
            return Pose(np.array(station.position), station.yaw, error=error)
        vehicles, car = moment.vehicles, link.car
        position = vehicles.above_roof(car, SENSOR_HEIGHT)
        return Pose(position, vehicles.yaws[car], vehicles.velocities[car], car, error)


def ray_fan(azimuths: np.ndarray, elevations: np.ndarray) -> np.ndarray:
    """(elevations * azimuths, 3) float32 unit vectors."""
    return unit_vectors(*np.meshgrid(azimuths, elevations)).reshape(-1, 3).astype("f4")
