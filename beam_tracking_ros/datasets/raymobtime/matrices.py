"""A dataset's ready-made voxel and coordinate matrices."""

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_GRID_CELLS, MAX_GRID_LAYERS


def as_cells(matrix: np.ndarray) -> np.ndarray:
    """(x, y, layers) int8 with the same values."""
    if matrix.ndim not in (2, 3) or not matrix.size:
        raise InputError(f"a matrix of shape {matrix.shape} is neither x by y nor x by y by z")
    matrix = np.atleast_3d(matrix)
    check_limit("grid cells", matrix.size, MAX_GRID_CELLS)
    check_limit("grid layers", matrix.shape[2], MAX_GRID_LAYERS)
    if matrix.dtype == np.int8:
        return matrix
    with np.errstate(invalid="ignore"):
        cells = matrix.real.astype(np.int8)
    if not np.array_equal(cells, matrix):
        raise InputError("the matrix holds values that are not whole numbers from -128 to 127")
    return cells
