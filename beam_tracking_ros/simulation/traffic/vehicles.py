"""Vehicles and where they are over time, whoever drove them."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Instant:
    """The vehicles at one instant. One that is not on the road has NaN for its pose."""

    kinds: np.ndarray  # (n,) "car", "bus" or "truck"
    sizes: np.ndarray  # (n, 3) length, width, height
    positions: np.ndarray  # (n, 3) on the ground below the centre
    yaws: np.ndarray  # (n,)
    velocities: np.ndarray  # (n, 3)

    @property
    def present(self) -> np.ndarray:
        return np.isfinite(self.yaws)

    def above_roof(self, vehicle: int, height: float) -> np.ndarray:
        return self.positions[vehicle] + (0, 0, self.sizes[vehicle, 2] + height)


@dataclass(frozen=True, eq=False)
class Traffic:
    kinds: np.ndarray  # (n,)
    sizes: np.ndarray  # (n, 3)
    linkable: np.ndarray  # (n,) whether it may be a receiver
    times: np.ndarray  # (t,) s, rising
    poses: np.ndarray  # (t, n, 3) x, y, yaw; NaN while off the road

    def at(self, time: float) -> Instant:
        """Linear between samples, and held outside them."""
        after = int(np.clip(np.searchsorted(self.times, time, side="right"), 1, len(self.times) - 1))
        period = self.times[after] - self.times[after - 1]
        change = self.poses[after] - self.poses[after - 1]
        change[:, 2] = wrapped(change[:, 2])
        pose = self.poses[after - 1] + change * np.clip((time - self.times[after - 1]) / period, 0, 1)
        level = np.array([1, 1, 0])
        return Instant(self.kinds, self.sizes, pose * level, wrapped(pose[:, 2]), change * level / period)


def wrapped(angles: np.ndarray) -> np.ndarray:
    return (angles + np.pi) % (2 * np.pi) - np.pi
