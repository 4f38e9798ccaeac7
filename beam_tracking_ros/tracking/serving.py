"""Keeps the served beam steady."""

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.probing import choose_beam


class ServedBeam:
    """A moving link must switch soon anyway. One that stands still first lets the gain prove itself."""

    def __init__(self) -> None:
        self.beam = -1
        self._forgone = 0.0  # dB times s that staying has cost lately
        self._speed = 0.0  # codebooks a second, over about a second
        self._settled = 0.0  # from 0 to 1, as that mean fills

    def note_motion(self, speed: float, seconds: float) -> None:
        share = min(seconds, 1.0)
        self._speed += share * (speed - self._speed)
        self._settled += share * (1 - self._settled)

    def choose(self, losses: np.ndarray, seconds: float) -> int:
        """`losses` (beams,) are the dB expected for the next `seconds`."""
        better = int(choose_beam(losses[None], np.array([self.beam]))[0])
        gain = float(losses[self.beam] - losses.min())
        self._forgone = max(self._forgone + (gain - settings.SWITCH_COST) * seconds, 0.0)
        stillness = self._settled**2 / (1 + (64 * self._speed) ** 4)  # half at a beam a second, of 64
        if self.beam < 0 or (better != self.beam and self._forgone >= settings.STANDING_PATIENCE * stillness):
            self.beam, self._forgone = better, 0.0
        return self.beam
