"""The LIDAR's steps: the ground removed, a bird's-eye map of heights, and the static background removed.

A map is (1, rows, columns) uint8: the highest return in each cell, with 255 at CEILING.
"""

import numpy as np

from beam_tracking_ros.sensing.maps.sector import HALF_ANGLE, REACH
from beam_tracking_ros.sensing.maps.voxels import GROUND_CLEARANCE

CEILING = 4.5  # m above the road; higher returns are trees and signs, which would hide vehicles below
PLANAR_HEIGHT = 1.0  # m; where a scanner with a single plane is taken to cut the scene
MIN_SCANS = 8  # with fewer, a vehicle would pass for background
STATIC_SHARE = 0.7  # of the scans; a car that waits for less than this is no background
HEIGHT_MARGIN = 16  # levels, about 0.3 m
_LAYER = 0.1  # m


def above_ground(points: np.ndarray, pose: np.ndarray, ground_z: float | None) -> np.ndarray:
    """(3, n): x, y and height of the returns ahead of the array, whose frame `pose` and `ground_z` are in."""
    with np.errstate(invalid="ignore", over="ignore"):
        turned = pose[:3, :3].astype(np.float32) @ points.T
        returned = turned.any(axis=0)  # drivers write (0, 0, 0) for "no return"
        turned += pose[:3, 3:].astype(np.float32)
        x, y, z = turned
        ahead = returned & (x > 0) & (x < REACH) & (np.abs(y) < REACH) & (np.abs(z) < REACH)
        z -= _ground(z[ahead]) if ground_z is None else ground_z
        return turned.compress(ahead & (z > GROUND_CLEARANCE) & (z < CEILING), axis=1)


def _ground(heights: np.ndarray) -> float:
    """The lowest layer that holds a fair share of the returns."""
    if not len(heights) or np.ptp(heights) < _LAYER:
        return float(heights.max(initial=-REACH)) - PLANAR_HEIGHT
    counts = np.bincount(((heights + REACH) / _LAYER).astype(np.intp))
    return (int(np.argmax(counts > counts.max() / 3)) + 1) * _LAYER - REACH


def polar_map(returns: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """Rows of range and columns of azimuth, from `above_ground`."""
    x, y, heights = returns
    across = 0.5 - np.arctan2(y, x) / (2 * HALF_ANGLE)
    return _highest(1 - np.hypot(x, y) / REACH, across, heights, rows, columns)


def square_map(returns: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """REACH metres a side, with the array in the middle of the bottom edge."""
    x, y, heights = returns
    return _highest(1 - x / REACH, 0.5 - y / REACH, heights, rows, columns)


def _highest(
    down: np.ndarray, across: np.ndarray, heights: np.ndarray, rows: int, columns: int
) -> np.ndarray:
    """`down` and `across` are shares of the map's sides."""
    inside = (down >= 0) & (down < 1) & (across >= 0) & (across < 1)
    cells = (down[inside] * rows).astype(np.intp) * columns + (across[inside] * columns).astype(np.intp)
    highest = np.zeros(rows * columns, np.uint8)
    np.maximum.at(highest, cells, (heights[inside] * (255 / CEILING)).astype(np.uint8))
    return highest.reshape(1, rows, columns)


def learn_static_heights(maps: np.ndarray) -> np.ndarray:
    """A map of what nearly always stands in or next to each cell. Noise moves returns between neighbours."""
    import cv2

    if len(maps) < MIN_SCANS:
        return np.zeros(maps.shape[1:], np.uint8)
    widened = np.sort([cv2.dilate(each[0], np.ones((3, 3), np.uint8)) for each in maps], axis=0)
    usual, highest = widened[int((1 - STATIC_SHARE) * len(maps))], widened[int(0.9 * len(maps))]
    return np.where(usual > 0, np.minimum(highest.astype(int) + HEIGHT_MARGIN, 255), 0).astype(np.uint8)[None]


def without_static(heights: np.ndarray, static: np.ndarray) -> np.ndarray:
    return heights * (heights > static)
