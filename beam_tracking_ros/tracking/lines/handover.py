"""Chooses among a link's arrays, by the power that each one's best beam is expected to give."""

import math
from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.tracking import settings


class Handover:
    def __init__(self, beams: Sequence[np.ndarray]) -> None:
        """`beams` are those of each array."""
        self._beams, count = beams, len(beams)
        self.array = 0  # the one that serves
        self.powers = [-math.inf] * count  # dB
        self.stakes = [1.0] * count  # how much a dB lost at each matters, from 0 to 1
        self.is_measured = count == 1  # else `powers` only rank the arrays, by a label or by the priors
        self._forgone = 0.0  # dB times s that staying has cost lately
        self._held = math.inf  # s since the last handover

    def hear(self, readings: np.ndarray, is_label: bool, priors: np.ndarray) -> None:
        heard = np.isfinite(readings)
        self.is_measured = not is_label and (self.is_measured or bool(heard.any()))
        votes = heard if is_label else priors
        if not self.is_measured and votes.any():
            self.powers = [10 * math.log10(votes[own].sum() + 0.01) for own in self._beams]

    def choose(self, powers: list[float], seconds: float, is_calm: bool) -> None:
        """A blockage hands over at once. Any other gain must last, and the last handover be some time ago.

        It `is_calm` while no array's best path is blocked.
        """
        self.powers, self._held = powers if self.is_measured else self.powers, self._held + seconds
        if len(powers) == 1 or not math.isfinite(best := max(self.powers)):
            return
        gain = min(best - self.powers[self.array], 100)
        self._forgone = max(self._forgone + (gain - settings.SWITCH_COST) * seconds, 0.0)
        is_free = self._held > settings.HANDOVER_HOLD or not is_calm
        if (
            is_free
            and gain > 0
            and (gain > settings.BLOCKED_DROP or self._forgone > settings.STANDING_PATIENCE)
        ):
            self.array, self._forgone, self._held = self.powers.index(best), 0.0, 0.0
        self.stakes = [1 / (1 + min(best - power, 20) / settings.BLOCKED_DROP) for power in self.powers]

    def standing(self) -> tuple[np.ndarray, np.ndarray]:
        """Each array's chance of being the best, and the dB by which it lies under the best."""
        powers = np.maximum(self.powers, -1e4)
        deficits = np.minimum(powers.max() - powers, 60)
        odds = np.exp(-deficits / (settings.LEVEL_SPREAD / 2))
        return odds / odds.sum(), deficits
