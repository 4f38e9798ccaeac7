"""The tracking paper's voxel matrix: axes x, y, z, int8."""

from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.sensing.site import Grid

FREE, OBSTACLE, BASE_STATION, VEHICLE = 0, -1, -2, -3
GROUND_CLEARANCE = 0.2  # m; lower returns are the road


def cell_of(point: Sequence[float] | np.ndarray, grid: Grid) -> tuple[int, ...] | None:
    """The cell that holds a site-frame point, or None outside the grid."""
    cell = tuple(round((point[axis] - grid.origin[axis]) / grid.step[axis]) for axis in range(3))
    return cell if all(0 <= index < size for index, size in zip(cell, grid.shape, strict=True)) else None


def occupancy(
    points: np.ndarray,
    pose: np.ndarray,
    grid: Grid,
    ground_z: float | None = None,
    max_range: float | None = None,
) -> np.ndarray:
    """OBSTACLE in each cell with a return. `points` (n, 3) are in the sensor's frame, which is at `pose`."""
    step = np.array(grid.step)
    shift = (pose[:3, 3] - grid.origin) / step
    flat = np.zeros(np.prod(grid.shape) + 1, np.int8)  # cell 0 swallows the rejected points
    with np.errstate(invalid="ignore", over="ignore"):
        # One row an axis, so that every pass below runs over contiguous memory.
        cells = (pose[:3, :3] / step[:, None]).astype(np.float32) @ points.T
        keep = np.ones(len(points), bool)
        if max_range is not None:
            keep = (step**2).astype(np.float32) @ np.square(cells) <= max_range**2
        cells += shift.astype(np.float32)[:, None]
        if ground_z is not None:
            keep &= cells[2] > (ground_z + GROUND_CLEARANCE - grid.origin[2]) / grid.step[2]
        np.rint(cells, out=cells)
        for row, size in zip(cells, grid.shape, strict=True):
            keep &= row >= 0  # false for NaN too
            keep &= row < size
        index, y, z = cells.astype(np.int32)
    index *= grid.shape[1]
    index += y
    index *= grid.shape[2]
    index += z
    index += 1
    index *= keep
    flat[index.astype(np.intp)] = OBSTACLE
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
