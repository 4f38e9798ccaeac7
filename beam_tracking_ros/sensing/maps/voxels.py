"""The tracking paper's voxel matrix: axes x, y, z, int8."""

import math
from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.sensing.site import Grid

FREE, OBSTACLE, BASE_STATION, VEHICLE = 0, -1, -2, -3
GROUND_CLEARANCE = 0.2  # m; lower returns are the road
CHUNK = 65_536  # points at a time, so that the passes over them stay in the cache
_ONES = np.ones(3, np.float32)


def cell_of(point: Sequence[float], grid: Grid) -> tuple[int, ...] | None:
    """The cell that holds a site-frame point, or None outside the grid."""
    x, y, z = [round((at - low) / step) for at, low, step in zip(point, grid.origin, grid.step, strict=True)]
    rows, columns, layers = grid.shape
    return (x, y, z) if 0 <= x < rows and 0 <= y < columns and 0 <= z < layers else None


def _farthest_corner(grid: Grid, point: Sequence[float]) -> float:
    axes = zip(point, grid.origin, grid.step, grid.shape, strict=True)
    return math.hypot(*(max(at - low + step, low + count * step - at) for at, low, step, count in axes))


def occupancy(
    points: np.ndarray,
    pose: np.ndarray,
    grid: Grid,
    ground_z: float | None = None,
    max_range: float | None = None,
) -> np.ndarray:
    """OBSTACLE in each cell with a return. `points` (n, 3) are in the sensor's frame, which is at `pose`."""
    (_, columns, layers), size = grid.shape, math.prod(grid.shape)
    step, sensor = np.array(grid.step)[:, None], pose[:3, 3].tolist()
    turn = (pose[:3, :3] / step).astype(np.float32)
    shift = ((pose[:3, 3] - grid.origin)[:, None] / step).astype(np.float32)
    bounds = np.array(grid.shape, np.float32)[:, None]
    strides = np.array([columns * layers, layers, 1], np.float32 if size < 2**24 else float)  # stays exact
    low = -np.inf if ground_z is None else (ground_z + GROUND_CLEARANCE - grid.origin[2]) / grid.step[2]
    if max_range is not None and _farthest_corner(grid, sensor) <= max_range:
        max_range = None
    voxels = np.zeros(grid.shape, np.int8)
    with np.errstate(invalid="ignore", over="ignore"):
        for start in range(0, len(points), CHUNK):
            # One row an axis, so that every pass below runs over contiguous memory.
            axes = np.array(points[start : start + CHUNK].T, order="C")
            cells = turn @ axes
            cells += shift
            keep = cells[2] > low  # like every comparison here, false for NaN
            if max_range is not None:
                axes *= axes
                keep &= _ONES @ axes <= max_range**2
            np.rint(cells, out=cells)
            inside = cells >= 0
            inside &= cells < bounds
            for row in inside:
                keep &= row
            voxels.reshape(-1)[(strides @ cells).compress(keep).astype(np.intp)] = OBSTACLE
    # Drivers write (0, 0, 0) for "no return", which lands on the sensor itself.
    if (own_cell := cell_of(sensor, grid)) is not None:
        voxels[own_cell] = FREE
    return voxels


def mark_link(voxels: np.ndarray, grid: Grid, vehicle: np.ndarray | None) -> np.ndarray:
    """Mark both ends of the link in place. An end above or below the grid goes to the nearest layer."""
    top = grid.origin[2] + (grid.shape[2] - 1) * grid.step[2]
    ends = {BASE_STATION: [0.0, 0.0, 0.0]} | ({} if vehicle is None else {VEHICLE: vehicle.tolist()})
    for marker, (x, y, z) in ends.items():
        if (cell := cell_of((x, y, min(max(z, grid.origin[2]), top)), grid)) is not None:
            voxels[cell] = marker
    return voxels
