"""A spinning LIDAR whose whole scan is taken at one instant."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from beam_tracking_ros.sensing.readings import Cloud
from beam_tracking_ros.simulation.scene import Lidar
from beam_tracking_ros.simulation.sensors.base import LinkEnds, Moment, MountedInstrument, ray_fan

_STEPS_A_METRE = 256  # about a real sensor's resolution; a power of two, so that the floats compress
_RAIN_REACH = 3.0  # m; the mean free path of a pulse in blinding rain
_RAIN_ECHOES = 0.03  # share of the pulses that a drop stops, and that come back from it


class SimulatedLidar(MountedInstrument[Lidar]):
    name = "lidar"

    @cached_property
    def _directions(self) -> np.ndarray:
        azimuths = np.linspace(-np.pi, np.pi, self.settings.columns, endpoint=False)
        return ray_fan(azimuths, np.linspace(*self.settings.elevation, self.settings.rows))

    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[Cloud]:
        world, pose = self.stage.world, self.pose(moment, link)
        hits = world.cast(pose.position, pose.outwards(self._directions))
        returned = hits.ranges <= self.settings.max_range
        if pose.carrier is not None:  # as a driver's body filter does
            returned &= world.vehicles[hits.faces] != pose.carrier
        for noisy in noise:
            kept, ranges = returned, hits.ranges
            if noisy:
                kept = kept & (self.random.random(len(kept), np.float32) >= self.settings.dropout)
                errors = self.random.standard_normal(len(kept), np.float32)
                ranges = ranges + self.settings.range_error * errors
                if moment.blinded == self.name:
                    drops = self.random.exponential(_RAIN_REACH, len(kept)).astype(np.float32)
                    echoes = (self.random.random(len(kept)) < _RAIN_ECHOES) & (
                        drops < self.settings.max_range
                    )
                    kept, ranges = np.where(drops < ranges, echoes, kept), np.minimum(drops, ranges)
            points = self._directions.compress(kept, axis=0) * ranges[kept, None]
            yield Cloud(0, self.name, np.rint(points * _STEPS_A_METRE) / _STEPS_A_METRE)
