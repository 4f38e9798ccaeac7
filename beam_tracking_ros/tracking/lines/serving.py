"""Keeps the served beam steady."""

import numpy as np

from beam_tracking_ros.tracking import settings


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
