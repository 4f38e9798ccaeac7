"""The tracking paper's voxel matrix: axes x, y, z, int8."""

import math
from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.sensing.site import Grid

FREE, OBSTACLE, BASE_STATION, VEHICLE = 0, -1, -2, -3
GROUND_CLEARANCE = 0.2  # m; lower returns are the road
CHUNK = 65_536  # points at a time, so that the passes over them stay in the cache


def cell_of(point: Sequence[float] | np.ndarray, grid: Grid) -> tuple[int, ...] | None:
    """The cell that holds a site-frame point, or None outside the grid."""
    cell = tuple(round((point[axis] - grid.origin[axis]) / grid.step[axis]) for axis in range(3))
    return cell if all(0 <= index < size for index, size in zip(cell, grid.shape, strict=True)) else None


def _farthest_corner(grid: Grid, point: np.ndarray) -> float:
    axes = zip(point.tolist(), grid.origin, grid.step, grid.shape, strict=True)
    return math.hypot(*(max(at - low + step, low + count * step - at) for at, low, step, count in axes))


def occupancy(
    points: np.ndarray,
    pose: np.ndarray,
    grid: Grid,
    ground_z: float | None = None,
    max_range: float | None = None,
) -> np.ndarray:
    """OBSTACLE in each cell with a return. `points` (n, 3) are in the sensor's frame, which is at `pose`."""
    step, (_, columns, layers), size = np.array(grid.step), grid.shape, math.prod(grid.shape)
    turn = (pose[:3, :3] / step[:, None]).astype(np.float32)
    shift = ((pose[:3, 3] - grid.origin) / step).astype(np.float32)[:, None]
    strides = np.array([columns * layers, layers, 1], np.float32 if size < 2**24 else float)  # stays exact
    flat = np.zeros(size + 1, np.int8)  # cell 0 swallows the rejected points
    if max_range is not None and _farthest_corner(grid, pose[:3, 3]) <= max_range:
        max_range = None
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(points), CHUNK):
            # One row an axis, so that every pass below runs over contiguous memory.
            axes = np.ascontiguousarray(points[start : start + CHUNK].T)
            cells = turn @ axes
            cells += shift
            low = (
                -np.inf if ground_z is None else (ground_z + GROUND_CLEARANCE - grid.origin[2]) / grid.step[2]
            )
            keep = cells[2] > low  # like every comparison here, false for NaN
            if max_range is not None:
                keep &= np.einsum("ij,ij->j", axes, axes) <= max_range**2
            np.rint(cells, out=cells)
            for row, count in zip(cells, grid.shape, strict=True):
                keep &= row >= 0
                keep &= row < count
            index = (strides @ cells).astype(np.intp)
            index += 1
            index *= keep
            flat[index] = OBSTACLE
    voxels = flat[1:].reshape(grid.shape)
    # Drivers write (0, 0, 0) for "no return", which lands on the sensor itself.
    if (own_cell := cell_of(pose[:3, 3], grid)) is not None:
        voxels[own_cell] = FREE
    return voxels


def mark_link(voxels: np.ndarray, grid: Grid, vehicle: np.ndarray | None) -> np.ndarray:
    """Mark both ends of the link in place. An end above or below the grid goes to the nearest layer."""
    top = grid.origin[2] + (grid.shape[2] - 1) * grid.step[2]
    for point, marker in ((np.zeros(3), BASE_STATION), (vehicle, VEHICLE)):
        if point is not None:
            cell = cell_of((point[0], point[1], min(max(point[2], grid.origin[2]), top)), grid)
            if cell is not None:
                voxels[cell] = marker
    return voxels
