"""Uniform linear and planar arrays.

In an array's frame x is broadside and the elements lie along y. A direction is given by its sine: the y
component of its unit vector, which in the horizontal plane is sin(angle from broadside, anticlockwise).
A planar array has rows of elements one above the other, and also resolves the rise: the z component.
"""

import numpy as np
from numpy.typing import ArrayLike


def steering(elements: int, sines: ArrayLike, spacing: float = 0.5) -> np.ndarray:
    """a[n] = exp(-2j pi spacing n sine) / sqrt(N), shape (..., elements); spacing is in wavelengths."""
    phase = -2j * np.pi * spacing * np.asarray(sines)[..., None] * np.arange(elements)
    return np.exp(phase) / np.sqrt(elements)


def planar_steering(grid: tuple[int, int], sines: np.ndarray, rises: np.ndarray) -> np.ndarray:
    """(directions, rows * columns) for a `grid` of rows and columns."""
    rows, columns = grid
    return (steering(rows, rises)[:, :, None] * steering(columns, sines)[:, None]).reshape(-1, rows * columns)


def direction_sine(azimuth: ArrayLike, yaw: ArrayLike = 0.0, zenith: ArrayLike = np.pi / 2) -> np.ndarray:
    """The sine of a ray as seen by a level array whose broadside points at `yaw`. Radians."""
    return np.sin(np.asarray(azimuth) - np.asarray(yaw)) * np.sin(zenith)
