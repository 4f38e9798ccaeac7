"""The tracking paper's coordinate matrix: the scene from above, axes x, y and one layer, int8."""

import math

import numpy as np

from beam_tracking_ros.sensing.maps.voxels import cell_of
from beam_tracking_ros.sensing.site import Grid

SCATTERER, RECEIVER_TAIL, RECEIVER_NOSE, TRANSMITTER = 1, 3, 9, 10
RECEIVER_SIZE = (4.5, 1.8)  # m: a car's length and width


def flattened(grid: Grid) -> Grid:
    """The grid's columns: one layer that holds every height."""
    return Grid(origin=(*grid.origin[:2], 0.0), step=(*grid.step[:2], 1e4), shape=(*grid.shape[:2], 1))


def _footprint(
    grid: Grid, centre: np.ndarray, length: float, width: float, yaw: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The x and y indices of the cells under a rectangle, and how far along it each lies, from 0 to 1."""
    length, width = max(length, *grid.step[:2]), max(width, *grid.step[:2])  # never between cells
    reach = math.hypot(length, width) / 2
    spans = []
    for axis in range(2):
        low, high = ((centre[axis] + side - grid.origin[axis]) / grid.step[axis] for side in (-reach, reach))
        size = grid.shape[axis]
        spans.append(np.arange(min(max(math.ceil(low), 0), size), max(min(math.floor(high) + 1, size), 0)))
    east = (grid.origin[0] + spans[0] * grid.step[0] - centre[0])[:, None]
    north = (grid.origin[1] + spans[1] * grid.step[1] - centre[1])[None, :]
    along = east * math.cos(yaw) + north * math.sin(yaw)
    across = north * math.cos(yaw) - east * math.sin(yaw)
    rows, columns = np.nonzero((np.abs(along) <= length / 2) & (np.abs(across) <= width / 2))
    return spans[0][rows], spans[1][columns], along[rows, columns] / length + 0.5


def box_scatterers(grid: Grid, centres: np.ndarray, sizes: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    """(x, y, 1) bool: the cells under site-frame boxes."""
    covered = np.zeros(grid.shape, bool)
    for centre, size, yaw in zip(centres.tolist(), sizes.tolist(), yaws.tolist(), strict=True):
        if math.isfinite(sum(centre) + sum(size) + yaw):
            covered[_footprint(grid, centre, size[0], size[1], yaw)[:2]] = True
    return covered


def coordinate_matrix(
    grid: Grid, scatterers: np.ndarray, receiver: np.ndarray | None, heading: float | None
) -> np.ndarray:
    """Scatterers 1, the transmitter 10, and the receiver rising from 3 at its tail to 9 at its nose."""
    matrix = scatterers.astype(np.int8) * SCATTERER
    if receiver is not None and heading is not None:
        rows, columns, along = _footprint(grid, receiver, *RECEIVER_SIZE, heading)
        if len(along):
            rise = (along - along.min()) / max(np.ptp(along), 1e-9)
            matrix[rows, columns, 0] = RECEIVER_TAIL + np.rint(rise * (RECEIVER_NOSE - RECEIVER_TAIL))
    elif receiver is not None and (cell := cell_of(receiver.tolist(), grid)) is not None:
        matrix[cell] = RECEIVER_TAIL
    if (cell := cell_of((0, 0, 0), grid)) is not None:
        matrix[cell] = TRANSMITTER
    return matrix
