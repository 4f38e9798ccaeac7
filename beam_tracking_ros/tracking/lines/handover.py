"""Chooses among a link's arrays, by the power that each one's best beam is expected to give."""

import numpy as np

from beam_tracking_ros.tracking import settings


class Handover:
    def __init__(self, count: int) -> None:
        self.array = 0  # the one that serves
        self.powers = [-np.inf] * count  # dB
        self.stakes = [1.0] * count  # how much a dB lost at each matters, from 0 to 1
        self._forgone = 0.0  # dB times s that staying has cost lately
        self._held = np.inf  # s since the last handover

    def choose(self, powers: list[float], seconds: float) -> None:
        self.powers, self._held = powers, self._held + seconds
        if len(powers) == 1 or not np.isfinite(best := max(powers)):
            return
        gain = best - powers[self.array]
        self._forgone = max(self._forgone + (min(gain, 100) - settings.SWITCH_COST) * seconds, 0.0)
        proven = self._forgone > settings.STANDING_PATIENCE and self._held > settings.HANDOVER_HOLD
        if gain > settings.BLOCKED_DROP or (proven and gain > 0):
            self.array, self._forgone, self._held = powers.index(best), 0.0, 0.0
        self.stakes = [1 / (1 + min(best - power, 20) / settings.BLOCKED_DROP) for power in powers]

    def standing(self) -> tuple[np.ndarray, np.ndarray]:
        """Each array's chance of being the best, and the dB by which it lies under the best."""
        powers = np.maximum(self.powers, -1e4)
        deficits = np.minimum(powers.max() - powers, 60)
        odds = np.exp(-deficits / (settings.LEVEL_SPREAD / 2))
        return odds / odds.sum(), deficits
