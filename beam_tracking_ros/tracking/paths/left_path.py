"""The path before a blockage, watched because a working reflection would hide the blockage's end."""

import math
from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.paths.main_lobe import MainLobe
from beam_tracking_ros.tracking.paths.reserve import SLACK

STOPPING = 2.0  # s over which a speed that cannot be measured is given up
DRIFT = 0.3  # share of the way gone, and lobe widths a second, by which the path may stray


class LeftPath:
    """Of one array. It stays with the main lobe while the level is clear, and else goes on by itself."""

    def __init__(self) -> None:
        self.level = -math.inf  # dB that it would give without a blockage
        self.speeds: list[float] = []  # beams/s along each axis
        self.is_hidden = False
        self._centres: Sequence[float] = ()
        self._age = self._strayed = 0.0  # s since it was last clear; beams along the first axis

    def follow(self, lobe: MainLobe, speeds: Sequence[float], turn: float | None, seconds: float) -> None:
        """`speeds` are the lobe's, in beams/s. `turn` is the rad/s of the GNSS bearing, if that is known."""
        self.level -= settings.FADE_RATE * seconds / (12 if self.is_hidden else 1)
        deficit = self.level - lobe.first.level
        # A reflection may be nearly as strong, so the level alone does not show that the path is back.
        if deficit < SLACK / 2 and (not self.is_hidden or deficit < -SLACK or self.is_at(lobe)):
            self.level = lobe.first.level if self.is_hidden else max(self.level, lobe.first.level - 1)
            self._centres, self.speeds = lobe.centres, list(speeds)
            self.is_hidden, self._age, self._strayed = False, 0.0, 0.0
            return
        self.is_hidden = self.is_hidden or deficit > SLACK
        self.speeds = [each * math.exp(-seconds / STOPPING) for each in self.speeds]
        slope = lobe.grid.axes[0].slope_at(self._centres[0])
        if by_gnss := turn is not None and slope > 0:
            self.speeds[0] = (turn or 0) * slope
        moved = [at + each * seconds for at, each in zip(self._centres, self.speeds, strict=True)]
        self._centres, self._age = lobe.grid.within(moved), self._age + seconds
        self._strayed += DRIFT * seconds * abs(self.speeds[0]) * (DRIFT if by_gnss else 1)

    def urgency(self, lobe: MainLobe) -> float:
        """From 0 to 1, how much its return would gain."""
        return min(max((self.level - lobe.first.level + SLACK) / (2 * SLACK), 0), 1) * self.is_hidden

    def doubt(self, lobe: MainLobe) -> np.ndarray:
        """(beams,) 1 where it probably is by now, and less around it."""
        spread = DRIFT * self._age
        return (1 + lobe.apart(1 + spread, spread + self._strayed, self._centres)) ** -2

    def is_at(self, lobe: MainLobe) -> bool:
        """By the array's own axes alone, since the far end may have turned meanwhile."""
        own = lobe.cell[: 1 if lobe.grid.sines is None else 2]
        return bool(self.doubt(lobe)[lobe.grid.beams.searchsorted(lobe.grid.cells[own])].max() > 0.3)
