"""The probes that `adaptive` adds for what no single line can see. Beams are in the filter's order."""

import math

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.lines.layout import BeamGrid, Cell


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
        own = np.nan_to_num(readings[self._grid.cells], nan=-math.inf)
        if own.ndim > 1 and own.max() > before.level + settings.LEVEL_SPREAD + before.noise:
            cell = tuple(map(int, np.unravel_index(own.argmax(), own.shape)))
            if abs(cell[0] - served[0]) > (before.width + 0.5 if cell[1:] == served[1:] else 0):
                self._lead = cell

    def looks(
        self,
        lobe: Estimate,
        served: Cell,
        far: np.ndarray,
        is_weakened: bool,
        seconds: float,
        delay: float,
        price: float,
    ) -> np.ndarray:
        """The beams to probe in a slot of `seconds`. `far` (places,) marks the first axis off the `lobe`.

        A blockage costs the search's `delay` (s) times the lobe's depth, less what a reflection is weaker.
        So much, at the rate at which blockages come, is spent on probes at their `price` (dB).
        """
        cells, step = self._grid.cells, max(round(lobe.width), 1)
        self._turn, self._blockages = (
            self._turn + 1,
            self._blockages * math.exp(-seconds / settings.HABIT_WINDOW),
        )
        if (lead := self._lead) is not None:  # the lines follow it once they hear its neighbours too
            self._lead = None
            around = (self._grid.line(axis, lead)[max(at - 1, 0) : at + 2] for axis, at in enumerate(lead))
            return np.concatenate(list(around))
        if DIAG and cells.ndim > 1 and is_weakened and (side := (0, -step, 0, step)[self._turn % 4]):
            return cells[
                (served[0] + side) % len(cells)
            ].ravel()  # no line passes through a diagonal neighbour
        saving = self._blockages / settings.HABIT_WINDOW * delay * max(lobe.depth - settings.SEARCH_DROP, 0)
        self._credit = min(self._credit + min(SCOUT * saving / price, cells.size / 64), cells[0].size)
        for _ in range(len(cells) if self._credit >= cells[0].size else 0):
            self._cursor = (self._cursor + max(1.5 * lobe.width, 1)) % len(cells)
            if far[int(self._cursor)]:
                self._credit = 0
                return cells[int(self._cursor)].ravel()
        return cells[:0].ravel()


DIAG, SCOUT = 1, 1.5
