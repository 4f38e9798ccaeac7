"""GNSS, heading and object boxes."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import pymap3d

from beam_tracking_ros.sensing.readings import Boxes, Fix, Heading
from beam_tracking_ros.simulation.link import ANTENNA_HEIGHT
from beam_tracking_ros.simulation.scene import Gnss, HeadingSensor, Objects, Scene
from beam_tracking_ros.simulation.sensors.base import Instrument, LinkEnds, Moment, Surroundings


def geodetic(scene: Scene, position: Sequence[float] | np.ndarray) -> tuple[float, float, float]:
    latitude, longitude, altitude = pymap3d.enu2geodetic(*position, *scene.origin)
    return float(latitude), float(longitude), float(altitude)


class SimulatedGnss(Instrument[Gnss]):
    """The position of the car's antenna: late by a fixed lag, with a Gauss-Markov and a white error."""

    def __init__(self, settings: Gnss, stage: Surroundings, random: np.random.Generator) -> None:
        super().__init__(settings, stage, random)
        cars = stage.cast.receivers
        self._lags = {car: random.uniform(*settings.lag) for car in cars}
        self._drifts = {car: (0.0, random.normal(0, settings.drift, 3)) for car in cars}  # time and error

    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[Fix]:
        for noisy in noise:
            position = moment.vehicles.above_roof(link.car, ANTENNA_HEIGHT)
            if noisy:
                earlier = self.stage.cast.traffic.at(moment.time - self._lags[link.car])
                if earlier.present[link.car]:
                    position = earlier.above_roof(link.car, ANTENNA_HEIGHT)
                position += self._drift(link.car, moment.time)
                position += self.random.normal(0, self.settings.position_error, 3)
            yield Fix(0, *geodetic(self.stage.scene, position))

    def _drift(self, car: int, time: float) -> np.ndarray:
        then, error = self._drifts[car]
        memory = np.exp((then - time) / self.settings.drift_time)
        error = memory * error + self.random.normal(0, self.settings.drift * np.sqrt(1 - memory**2), 3)
        self._drifts[car] = (time, error)
        return error


class SimulatedCompass(Instrument[HeadingSensor]):
    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[Heading]:
        for noisy in noise:
            error = self.random.normal(0, self.settings.yaw_error) if noisy else 0.0
            yield Heading(0, float(moment.vehicles.yaws[link.car] + error))


class SimulatedObjects(Instrument[Objects]):
    """The boxes of all other vehicles, hidden or not, in the site frame."""

    def owner(self, link: LinkEnds) -> Hashable:
        return link

    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[Boxes]:
        vehicles, area = moment.vehicles, self.stage.scene.area
        bounds = np.array([area.x, area.y])
        outside = np.abs(vehicles.positions[:, :2] - bounds.mean(axis=1)) - np.ptp(bounds, axis=1) / 2
        listed = outside.max(axis=1) <= area.margin + vehicles.sizes[:, 0] / 2  # may reach into the grid
        listed[link.car] = False
        sizes = vehicles.sizes[listed]
        centres = vehicles.positions[listed] + sizes * (0, 0, 0.5) - link.station.position
        for noisy in noise:
            errors = self.random.normal(0, self.settings.position_error, centres.shape) if noisy else 0
            yield Boxes(0, "site", centres + errors * np.array([1, 1, 0]), sizes, vehicles.yaws[listed])
