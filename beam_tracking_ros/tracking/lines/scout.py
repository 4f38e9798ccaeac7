"""Looks for an array's other paths before they are needed. Beams are in the filter's order."""

import math

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.lines.layout import BeamGrid, Cell

DIAGONAL_SLOTS = round(2 * settings.LOOK_BACK_SLOTS)


class Scout:
    """Of one array. It goes round the beams off the link's lobe, so that another path is known in time."""

    def __init__(self, grid: BeamGrid) -> None:
        self._grid = grid
        self._blockages = 1.0  # in about the last HABIT_WINDOW; a new drive expects one
        self._credit, self._cursor = 0.0, 0.0  # in probes, and in places along the first axis
        self._lead: Cell | None = None  # a reading off the lines that was stronger than the link
        self._turn = 0

    def note_blockage(self) -> None:
        self._blockages += 1

    def hear(self, readings: np.ndarray, served: Cell, before: Estimate) -> None:
        if len(served) == 1:  # a single line hears every reading itself
            return
        own = np.nan_to_num(readings[self._grid.cells], nan=-math.inf)
        if own.max() > before.level + settings.LEVEL_SPREAD + before.noise:
            cell = tuple(map(int, np.unravel_index(own.argmax(), own.shape)))
            if abs(cell[0] - served[0]) > (before.width + 0.5 if cell[1:] == served[1:] else 0):
                self._lead = cell

    def looks(
        self, lobe: Estimate, far: np.ndarray, seconds: float, delay: float, price: float
    ) -> np.ndarray:
        """The beams to probe in a slot of `seconds`. `far` (places,) marks the first axis off the `lobe`.

        Not knowing the other path costs the search's `delay` (s) times the lobe's depth, less what a
        reflection is weaker, at both ends of a blockage. So much is spent on probes at their `price` (dB).
        """
        cells = self._grid.cells
        self._blockages *= math.exp(-seconds / settings.HABIT_WINDOW)
        if (lead := self._lead) is not None:  # the lines follow it once they hear its neighbours too
            self._lead = None
            around = [self._grid.line(axis, lead)[max(at - 1, 0) : at + 2] for axis, at in enumerate(lead)]
            return np.concatenate(around)
        self._turn = (self._turn + 1) % (2 * DIAGONAL_SLOTS)
        if cells.ndim > 1 and not self._turn % DIAGONAL_SLOTS:  # no line passes through a diagonal neighbour
            side = max(round(lobe.width), 1) * (1 if self._turn else -1)
            return cells[(round(lobe.centre) + side) % len(cells)].ravel()
        rate = 2 * self._blockages / settings.HABIT_WINDOW
        saving = rate * delay * max(lobe.depth - settings.SEARCH_DROP, 0)
        self._credit = min(self._credit + min(saving / price, cells.size / 64), cells[0].size)
        for _ in range(len(cells) if self._credit >= cells[0].size else 0):
            self._cursor = (self._cursor + max(1.5 * lobe.width, 1)) % len(cells)
            if far[int(self._cursor)]:
                self._credit = 0
                return cells[int(self._cursor)].ravel()
        return cells[:0].ravel()
