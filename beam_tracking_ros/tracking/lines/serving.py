"""Keeps the served beam steady, and remembers a better path that it had to leave."""

import math

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.interface import Estimate


class ServedBeam:
    """A moving link must switch soon anyway. One that stands still first lets the gain prove itself."""

    def __init__(self) -> None:
        self.beam = self._before = -1
        self._forgone = 0.0  # dB times s that staying has cost lately
        self._speed = 0.0  # codebooks a second, over about a second
        self._settled = 0.0  # from 0 to 1, as that mean fills

    def note_motion(self, speed: float, seconds: float) -> None:
        share = min(seconds, 1.0)
        self._speed += share * (speed - self._speed)
        self._settled += share * (1 - self._settled)

    def choose(self, losses: np.ndarray, seconds: float) -> int:
        """`losses` (beams,) are the dB expected for the next `seconds`."""
        best = int(losses.argmin())
        gain = float(losses[self.beam] - losses[best])
        self._forgone = max(self._forgone + (gain - settings.SWITCH_COST) * seconds, 0.0)
        stillness = self._settled**2 / (1 + (64 * self._speed) ** 4)  # half at a beam a second, of 64
        if best == self._before:  # going back undoes a switch, so more likely it follows the noise
            stillness = max(stillness, 0.1)
        if self.beam < 0 or (
            gain >= settings.SWITCH_COST and self._forgone >= settings.STANDING_PATIENCE * stillness
        ):
            self._before, self.beam, self._forgone = self.beam, best, 0.0
        return self.beam


class LeftPath:
    """The path before a blockage, watched because a working reflection would hide the blockage's end."""

    def __init__(self, size: int) -> None:
        self._beams = np.arange(size, dtype=np.float32)
        self._served, self._speed = -1, 0.0  # the speed is in beams/s
        self._left = (0, 0.0)  # its beam and speed
        self._level, self._age = -math.inf, 0.0  # its dB, and the s since

    def doubt(
        self, beam: int, estimate: Estimate, clear_level: float, speed: float, seconds: float
    ) -> np.ndarray | None:
        """(beams,) 1 where that path probably is by now, and less around it. None once the level is back."""
        width, level = estimate.width, estimate.level
        self._age, self._level = self._age + seconds, self._level - settings.FADE_RATE / 20 * seconds
        if self._served >= 0 and abs(beam - self._served) > 2 * width + 1 and clear_level > self._level:
            self._left, self._level, self._age = (self._served, self._speed), clear_level, 0.0
        self._served, self._speed = beam, self._speed + (speed - self._speed) / 4
        if level > self._level - settings.BLOCKED_DROP / 3:
            return None
        gone = self._left[1] * self._age / 2  # it may have stopped or gone on
        return 1 / (
            1 + np.square((self._beams - self._left[0] - gone) / (1.5 * width + abs(gone) + self._age))
        )
