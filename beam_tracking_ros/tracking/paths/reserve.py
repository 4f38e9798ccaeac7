"""Keeps another path in reserve, to serve the moment that a sudden blockage is reported."""

import math

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.paths.main_lobe import MainLobe

SIDE_LOBE = 13.0  # dB under the peak, of a uniform array's first
SLACK = 3.0  # dB by which a reading must differ to be told from noise and ripple


def promise(decibels: np.ndarray | float) -> np.ndarray:
    """From 0 to 1, how surely a reading so far above the clear level is a path and no side lobe."""
    return np.minimum(np.maximum((decibels + SIDE_LOBE) / (2 * SLACK), 0), 1)


class Reserve:
    """Of one array. Beams count as in its grid's `beams`."""

    def __init__(self, size: int) -> None:
        self.beam = 0  # the strongest that the main lobe does not explain
        self.power = -math.inf  # dB that it last read, less its fading since; -inf if there is none
        self.serves = False
        self.haunts = np.zeros(size, np.float32)  # from 0 to 1: other paths have been here lately
        self._readings = np.full(size, -math.inf, np.float32)
        self._tried: int | None = None  # the stamp of the first slot that it served

    def hear(self, stamp: int, readings: np.ndarray, lobe: MainLobe, clear: float, seconds: float) -> None:
        """`clear` is the level without a blockage. `seconds` have passed since the last report."""
        if self._tried is not None and stamp >= self._tried:
            self.serves = False  # the lines have now heard what it is worth
        kept = np.where(np.isnan(readings), self._readings - settings.FADE_RATE / 2 * seconds, readings)
        self._readings = np.where(kept > lobe.most() + SLACK, kept, -math.inf)
        self.haunts *= math.exp(-seconds / settings.HABIT_WINDOW)
        if not self.serves:
            self.beam = int(self._readings.argmax())
            self.power = float(self._readings[self.beam])
        if self.power > clear - SIDE_LOBE:
            self.haunts = np.maximum(self.haunts, promise(self._readings - clear))

    def stand_in(self, level: float) -> None:
        """The link has just fallen to `level` dB, and may fall further before the next report."""
        if not self.serves and self.power > level - 1:
            self.serves, self._tried = True, None

    def note_slot(self, stamp: int) -> None:
        if self._tried is None:
            self._tried = stamp
