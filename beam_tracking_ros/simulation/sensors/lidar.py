"""A spinning LIDAR whose whole scan is taken at one instant."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from beam_tracking_ros.sensing.readings import Cloud
from beam_tracking_ros.simulation.scene import Lidar
from beam_tracking_ros.simulation.sensors.base import LinkEnds, Moment, MountedInstrument, ray_fan
from beam_tracking_ros.simulation.world.meshes import turned

_STEPS_A_METRE = 256  # about a real sensor's resolution; a power of two, so that the floats compress


class SimulatedLidar(MountedInstrument[Lidar]):
    @cached_property
    def _directions(self) -> np.ndarray:
        azimuths = np.linspace(-np.pi, np.pi, self.settings.columns, endpoint=False)
        return ray_fan(azimuths, np.linspace(*self.settings.elevation, self.settings.rows))

    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[Cloud]:
        world, pose = self.stage.world, self.pose(moment, link)
        hits = world.cast(pose.position, turned(self._directions, pose.yaw))
        returned = hits.ranges <= self.settings.max_range
        if pose.carrier is not None:  # as a driver's body filter does
            returned &= world.vehicles[hits.faces] != pose.carrier
        for noisy in noise:
            kept, ranges = returned, hits.ranges
            if noisy:
                kept = kept & (self.random.random(len(kept), np.float32) >= self.settings.dropout)
                errors = self.random.standard_normal(len(kept), np.float32)
                ranges = ranges + self.settings.range_error * errors
            points = self._directions.compress(kept, axis=0) * ranges[kept, None]
            yield Cloud(0, "lidar", np.rint(points * _STEPS_A_METRE) / _STEPS_A_METRE)
