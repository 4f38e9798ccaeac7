"""Keeps another path in reserve, to serve while the search after a sudden blockage is on its way.

Beams are in the filter's order.
"""

import math

import numpy as np

from beam_tracking_ros.tracking import settings


class Reserve:
    def __init__(self, size: int) -> None:
        self.beam: int | None = None  # the one that stands in now
        self.power = math.nan  # dB that it last read
        self._readings = np.full(size, -math.inf, np.float32)  # dB of beams off the link's lobe, fading
        self._searched: int | None = None  # the stamp of the slot that asked for the search

    def hear(self, stamp: int, readings: np.ndarray, far: np.ndarray) -> None:
        """`far` (beams,) marks the beams off the link's lobe."""
        self._readings = np.where(far, np.where(np.isnan(readings), self._readings, readings), -math.inf)
        if self._searched is not None and stamp >= self._searched:
            self.beam = self._searched = None

    def stand_in(self, level: float) -> None:
        """The link has just fallen to `level` dB."""
        if self._readings.max() > level:
            self.beam, self._searched = int(self._readings.argmax()), None
            self.power = float(self._readings.max())

    def note_slot(self, stamp: int, seconds: float) -> None:
        self._readings -= settings.FADE_RATE / 2 * seconds
        if self.beam is not None and self._searched is None:
            self._searched = stamp
