"""Notices a beam that outdoes the main lobe. Each line alone would miss it, or follow it too late."""

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.lines.layout import Cell
from beam_tracking_ros.tracking.paths.main_lobe import DB_A_WIDTH, MainLobe


class Challenger:
    """Of one array. Beams count as in its grid's `beams`."""

    def __init__(self) -> None:
        self._beam, self._lead = 0, 0.0  # dB over the lobe, summed over its last readings

    def has_won(self, strongest: int, readings: np.ndarray, lobe: MainLobe, served: Cell) -> bool:
        """Whether the beam with the `strongest` of the `readings` has proved better than `lobe`."""
        # Near the peak and on a line, a strong reading is the link's own motion.
        own = lobe.apart(2, 0.5) <= 1
        if len(served) > 1:
            own &= sum(places != at for places, at in zip(lobe.grid.places, served, strict=True)) <= 1
        if own[strongest]:
            self._lead *= 0.95 if np.isnan(readings[self._beam]) else 0.5
            return False
        losses, level = DB_A_WIDTH * lobe.apart(1, 0), lobe.first.level
        if len(tells := np.flatnonzero(own & np.isfinite(readings) & (losses < 6))):
            best = tells[readings[tells].argmax()]
            level = readings[best] + losses[best] / 2  # the peak may lie nearer than was thought
        lead = self._lead * (strongest == self._beam) + float(readings[strongest] - level)
        has_won = lead > settings.JUMP_LEAD
        if lead > 0:
            self._beam, self._lead = strongest, 0 if has_won else lead
        return has_won
