"""How a codebook's beams lie: each array is a grid of azimuths, elevations and the far end's beams.

On one path, the dB that a beam loses is the sum of its losses along each axis of its grid. So the filter,
which knows only lines, follows one line for each axis: the beams that cross at the served one.
Beams are in the filter's order.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.filter.order import beams_a_radian, filter_order

SAME_ROW = 0.25  # share of the widest step between elevations, within which beams are of one row
SPARSEST = 1.5  # cells of a grid for each beam; more scattered beams are taken as one line

Cell = tuple[int, ...]  # a place on each axis of a grid


class Axis(NamedTuple):
    size: int
    wraps: bool
    beams_a_radian: np.ndarray  # (KNOTS,) of azimuth; 0 on other axes, or where the angles are unknown


class BeamGrid:
    """One array. In a row that is short of beams, the nearest one fills each gap."""

    def __init__(self, cells: np.ndarray, axes: Sequence[Axis]) -> None:
        """`cells` has the beam at each place. Axes of one place are dropped."""
        self.axes, self.cells = [axis for axis in axes if axis.size > 1], cells.squeeze()
        self.beams, first = np.unique(cells, return_index=True)
        self.places = np.unravel_index(first, self.cells.shape)  # of `beams`, along each axis

    def line(self, axis: int, through: Cell) -> np.ndarray:
        index: tuple[int | slice, ...] = (*through[:axis], slice(None), *through[axis + 1 :])
        return self.cells[index]

    def crossing(self, readings: np.ndarray, served: Cell) -> Cell:
        """Where the lines that hear a report cross: at its strongest reading, if each line can judge it.

        They can where it has others beside it, and where it is all that the radio reported.
        """
        if len(self.axes) == 1:
            return served
        own = np.nan_to_num(readings[self.cells], nan=-np.inf)
        strongest = tuple(map(int, np.unravel_index(own.argmax(), own.shape)))
        heard = [np.isfinite(readings[self.line(axis, strongest)]).sum() for axis in range(len(self.axes))]
        return strongest if min(heard[1:]) > 1 or np.isfinite(own).sum() == 1 else served


def grids_of(codebook: Codebook) -> list[BeamGrid]:
    positions = np.argsort(filter_order(codebook)).reshape(codebook.beams, codebook.receive_beams)
    far = codebook.far_end
    far_axes, far_cells = ([], np.zeros((1, 1), int)) if far is None else _plane(far)
    far_axes = list(map(_unaimed, far_axes))
    grids, first = [], 0
    for part, array in zip(codebook.parts, codebook.arrays_stated, strict=True):
        axes, cells = _plane(part)
        if any((array.position or ())[:2]):  # the GNSS bearing is taken from the site's base station
            axes = list(map(_unaimed, axes))
        grids.append(BeamGrid(positions[first + cells[:, :, None, None], far_cells], axes + far_axes))
        first += part.beams
    return grids


def axes_of(grids: Sequence[BeamGrid]) -> list[Axis]:
    """One for each line."""
    return [axis for grid in grids for axis in grid.axes]


def _unaimed(axis: Axis) -> Axis:
    return axis._replace(beams_a_radian=0 * axis.beams_a_radian)


def _plane(codebook: Codebook) -> tuple[list[Axis], np.ndarray]:
    """One end's azimuth and elevation, and its beam at each (azimuth, elevation)."""
    angles, elevations = codebook.beam_angles, codebook.beam_elevations
    rows = [np.argsort(codebook.ranks[:: codebook.receive_beams])]
    if angles is not None and elevations is not None:
        rows = _rows(rows[0], angles, elevations)
    slopes = beams_a_radian(None if angles is None else angles[max(rows, key=lambda row: len(set(row)))])
    return [Axis(len(rows[0]), codebook.wraps, slopes), Axis(len(rows), False, 0 * slopes)], np.transpose(
        rows
    )


def _rows(beams: np.ndarray, angles: np.ndarray, elevations: np.ndarray) -> list[np.ndarray]:
    """From the lowest up, all as long as the longest. `beams` are sorted by angle."""
    heights = np.sort(elevations[beams])
    steps = np.diff(heights)
    numbers = np.searchsorted(heights[1:][steps > SAME_ROW * steps.max()], elevations[beams], "right")
    rows = [beams[numbers == number] for number in range(numbers.max() + 1)]
    longest = max(rows, key=len)
    if len(rows) * len(longest) > SPARSEST * len(beams):
        return [beams]
    return [
        row if len(row) == len(longest) else row[np.abs(angles[row] - angles[longest, None]).argmin(axis=1)]
        for row in rows
    ]
