"""How a codebook's beams lie: each array is a grid of azimuths, elevations and the far end's beams.

On one path, the dB that a beam loses is the sum of its losses along each axis of its grid. So the filter,
which knows only lines, follows one line for each axis: the beams that cross at the served one.
Beams are in the filter's order.
"""

import cmath
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.filter.order import beams_a_radian, filter_order
from beam_tracking_ros.tracking.lines.neighbours import Neighbours

SAME_ROW = 0.25  # share of the widest step between elevations, within which beams are of one row
SPARSEST = 1.5  # cells of a grid for each beam; more scattered beams are taken as one line

Cell = tuple[int, ...]  # a place on each axis of a grid


class Axis(NamedTuple):
    size: int
    wraps: bool
    beams_a_radian: np.ndarray  # (KNOTS,) of azimuth; 0 on other axes, or where the angles are unknown

    def slope_at(self, place: float) -> float:
        knots = len(self.beams_a_radian)
        return float(self.beams_a_radian[round(place * (knots - 1) / (self.size - 1)) % knots])


class BeamGrid:
    """One array. In a row that is short of beams, the nearest one fills each gap."""

    def __init__(
        self, cells: np.ndarray, axes: Sequence[Axis], position: complex, sines: np.ndarray | None
    ) -> None:
        """`cells` has the beam at each place. Axes of one place are dropped."""
        self.axes = [axis for axis in axes if axis.size > 1]
        self.position = position  # m, in the frame of the link's `Course`
        self.sines = sines  # (azimuths, elevations) of a planar array: what a row of its elements resolves
        self.neighbours: Neighbours | None = None  # given where the order of the beams is to be learnt
        self._order: np.ndarray | None = None
        self._lay(cells.squeeze())

    def relist(self) -> bool:
        """Take on the order that `neighbours` has found. Says if that is a new one."""
        if self.neighbours is None or self.neighbours.order is self._order:
            return False
        self._order, before = self.neighbours.order, self.cells
        self._lay(self.beams[self._order])
        return not np.array_equal(before, self.cells)

    def _lay(self, cells: np.ndarray) -> None:
        self.cells = cells
        self.beams, first = np.unique(cells, return_index=True)
        self.places = np.unravel_index(first, cells.shape)  # of `beams`, along each axis
        self.is_plain = np.array_equal(cells, self.beams)  # one line, in the filter's order

    def line(self, axis: int, through: Cell) -> np.ndarray:
        index: tuple[int | slice, ...] = (*through[:axis], slice(None), *through[axis + 1 :])
        return self.cells[index]

    def index_of(self, beam: int) -> int:
        """In `beams`."""
        return int(self.beams.searchsorted(beam))

    def cell_of(self, index: int) -> Cell:
        return tuple(int(places[index]) for places in self.places)

    def within(self, centres: Sequence[float]) -> list[float]:
        """The nearest point of the grid."""
        return [
            at % axis.size if axis.wraps else min(max(at, 0), axis.size - 1)
            for at, axis in zip(centres, self.axes, strict=True)
        ]

    def squares(self, centres: Sequence[float]) -> list[np.ndarray]:
        """Along each axis, the squared distance of each of `beams` from `centres`."""
        squares = []
        for axis, places, centre in zip(self.axes, self.places, centres, strict=True):
            offsets = places - float(centre)
            if axis.wraps:
                offsets -= axis.size * np.rint(offsets / axis.size)
            squares.append(offsets * offsets)
        return squares


def grids_of(codebook: Codebook, array_yaw: float = 0.0) -> list[BeamGrid]:
    positions = np.argsort(filter_order(codebook)).reshape(codebook.beams, codebook.receive_beams)
    far = codebook.far_end
    far_axes, far_cells = ([], np.zeros((1, 1), int)) if far is None else _plane(far)
    far_axes = [axis._replace(beams_a_radian=0 * axis.beams_a_radian) for axis in far_axes]
    grids, first = [], 0
    for part, array in zip(codebook.parts, codebook.arrays_stated, strict=True):
        axes, cells = _plane(part)
        position = complex(*(array.position or ())[:2]) * cmath.exp(-1j * array_yaw)
        ahead, sideways, _ = part.directions[:: part.receive_beams].T
        sines = sideways[cells] if min(cells.shape) > 1 and ahead.min() >= 0 else None
        beams = positions[first + cells[:, :, None, None], far_cells]
        grids.append(BeamGrid(beams, axes + far_axes, position, sines))
        first += part.beams
    return grids


def axes_of(grids: Sequence[BeamGrid]) -> list[Axis]:
    """One for each line."""
    return [axis for grid in grids for axis in grid.axes]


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
