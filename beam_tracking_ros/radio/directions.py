"""Lists of directions in an array's frame: rad anticlockwise from broadside, and rad above the horizon."""

import numpy as np
from numpy.typing import ArrayLike

SAME_ANGLE = 1e-3  # rad; files round their angles


def unit_vectors(angles: ArrayLike, elevations: ArrayLike = 0.0) -> np.ndarray:
    """(..., 3) with x along broadside and z up."""
    level = np.cos(elevations)
    parts = np.broadcast_arrays(np.cos(angles) * level, np.sin(angles) * level, np.sin(elevations))
    return np.stack(parts, axis=-1)


def within_a_turn(angles: np.ndarray, lowest: float) -> np.ndarray:
    return angles - 2 * np.pi * np.floor((angles - lowest) / (2 * np.pi))


def distinct(angles: np.ndarray) -> int:
    """How many different angles there are."""
    return 1 + int((np.diff(np.sort(angles)) > SAME_ANGLE).sum())


def repeats(directions: np.ndarray) -> int:
    """Into how many equal runs unit vectors (n, 3) fall that each hold the same directions, in any order.

    A few beams that share a direction, such as a wide and a narrow one, are no second run.
    """
    # A projection on a slanted axis tells directions apart by one number, which can be sorted.
    marks = directions @ np.array([0.31, 0.83, 0.46])
    for count in range(len(marks) // 2, 1, -1):
        if len(marks) % count == 0:
            runs = np.sort(marks.reshape(count, -1), axis=1)
            # Runs of closely spaced beams differ by little, but by more than their own beams do.
            tolerance = min(SAME_ANGLE, np.ptp(runs[0]) / runs.shape[1] / 4)
            if np.ptp(runs, axis=0).max() < tolerance:
                return count
    return 1
