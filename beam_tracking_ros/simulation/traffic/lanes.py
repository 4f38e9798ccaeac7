"""A lane's centre line, by distance along it."""

import numpy as np
from scipy.interpolate import CubicSpline

from beam_tracking_ros.simulation.scene import Lane

_SPACING = 0.1  # m between the samples of the curve


class CentreLine:
    def __init__(self, lane: Lane) -> None:
        points = np.array(lane.points + lane.points[:1] if lane.closed else lane.points)
        knots = _distances(points)
        curve = CubicSpline(knots, points, bc_type="periodic" if lane.closed else "natural")
        samples = np.linspace(0, knots[-1], int(knots[-1] / _SPACING) + 2)
        east, north = curve(samples, 1).T
        self.poses = np.column_stack([curve(samples), np.unwrap(np.arctan2(north, east))])  # x, y, yaw
        self.distances = _distances(self.poses[:, :2])
        self.length = float(self.distances[-1])

    def at(self, distances: np.ndarray) -> np.ndarray:
        """(..., 3) x, y and yaw; distances past the end start over."""
        along = distances % self.length
        return np.stack([np.interp(along, self.distances, column) for column in self.poses.T], axis=-1)


def _distances(points: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())
