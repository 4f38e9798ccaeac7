"""Keeps another path in reserve, to serve while the search after a sudden blockage is on its way.

Beams are in the filter's order.
"""

import math

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.interface import Estimate


class Reserve:
    def __init__(self, size: int) -> None:
        self.beam: int | None = None  # the one that stands in now
        self._readings = np.full(size, -math.inf, np.float32)  # dB of beams off the link's lobe, fading
        self._blockages = 1.0  # in about the last BLOCKAGE_WINDOW; a new drive expects one
        self._credit, self._cursor = 0.0, 0.0  # in probes, and in places along the first axis
        self._searched: int | None = None  # the stamp of the slot that asked for the search

    def hear(self, stamp: int, readings: np.ndarray, far: np.ndarray) -> None:
        """`far` (beams,) marks the beams off the link's lobe."""
        self._readings = np.where(far, np.where(np.isnan(readings), self._readings, readings), -math.inf)
        if self._searched is not None and stamp >= self._searched:
            self.beam = self._searched = None

    def stand_in(self, level: float) -> None:
        """The link has just fallen to `level` dB."""
        self._blockages += 1
        if self._readings.max() > level:
            self.beam, self._searched = int(self._readings.argmax()), None

    def note_slot(self, stamp: int, seconds: float) -> None:
        self._readings -= settings.FADE_RATE / 2 * seconds
        self._blockages *= math.exp(-seconds / settings.BLOCKAGE_WINDOW)
        if self.beam is not None and self._searched is None:
            self._searched = stamp

    def looks(
        self, cells: np.ndarray, far: np.ndarray, lobe: Estimate, delay: float, price: float
    ) -> np.ndarray:
        """The beams to probe now, so that the reserve stays fresh. They go round an array's `cells` in turn.

        A blockage costs the search's `delay` (s) times the lobe's depth, less what a reflection is weaker.
        So much, at the rate at which blockages come, is spent on probes at their `price`.
        """
        saving = (
            self._blockages / settings.BLOCKAGE_WINDOW * delay * max(lobe.depth - settings.SEARCH_DROP, 0)
        )
        self._credit = min(self._credit + min(saving / price, cells.size / 64), cells[0].size)
        for _ in range(len(cells) if self._credit >= cells[0].size else 0):
            self._cursor = (self._cursor + max(1.5 * lobe.width, 1)) % len(cells)
            if far[beams := cells[int(self._cursor)].ravel()].all():
                self._credit = 0
                return beams
        return cells[:0].ravel()
