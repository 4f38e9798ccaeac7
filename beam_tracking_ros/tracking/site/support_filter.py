"""Follows a drive along a site's support drives, by the measured powers alone.

The networks of an adapted model never trained at its site, and may follow a side lobe there without doubt.
A hidden Markov filter over the support sweeps knows what came next on those drives. Its small share in the
forecast is enough to have that beam probed.
"""

import numpy as np

from beam_tracking_ros.tracking.inputs.features import MAP_DISTANCES, Arrays
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.predictor import Predictor
from beam_tracking_ros.tracking.site.radio_map import soft_labels

SHARE = 0.2
MAP_SHARE = 0.3  # only the position can tell where the beam went during a gap in the recording
MOST_SUPPORTS = 600
ADVANCES = (0.25, 0.5, 0.25)  # the chance of moving on by 0, 1 and 2 support frames
AGREEMENT = 1.5  # dB; the map agrees while it expects no more loss of the strongest probe
TRUST_MEMORY = 0.85
JUMP = 0.01  # and of being anywhere
MISFIT = 1.0  # dB by which a sweep's shape differs between drives
INDEPENDENT_BEAMS = 12  # neighbouring beams overlap, so a sweep holds no more evidence than this


class SupportMatcher:
    """Wraps a predictor. `losses` (supports, beams) are in time order and rank order."""

    def __init__(self, predictor: Predictor, losses: np.ndarray, by_id: np.ndarray) -> None:
        self._predictor, self._by_id, losses = predictor, by_id, losses[:MOST_SUPPORTS, by_id]
        self._shapes, self._squares, self._labels = -losses.T, np.square(losses.T), soft_labels(losses)

    def start(self, count: int) -> np.ndarray:
        return np.c_[self._predictor.start(count), np.zeros((count, 1 + len(self._labels)), np.float32)]

    def step(
        self, memory: np.ndarray, senses: Arrays, measured: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        supports = len(self._labels)
        inner, trust, belief = np.split(memory, [-supports - 1, -supports], axis=1)  # all start at zero
        compared = (measured == measured).sum(axis=1) > 1
        if compared.any():
            belief = belief.copy()
            posterior = (belief[compared] + JUMP / supports) * self._likelihood(measured[compared])
            belief[compared] = posterior / posterior.sum(axis=1, keepdims=True)
        mapped, map_losses = senses["map"][:, 0].take(self._by_id, axis=2).swapaxes(0, 1)
        agrees = map_losses[np.arange(len(measured)), best_of(measured)] < AGREEMENT
        trust = trust + (1 - TRUST_MEMORY) * compared[:, None] * (agrees[:, None] - trust)
        if (following := belief.any(axis=1)).any():
            # A few drives with their own GNSS errors make a map that misleads more than it helps.
            senses = senses | {"cues": senses["cues"].copy(), "map": senses["map"].copy()}
            senses["cues"][following, MAP_DISTANCES], senses["map"][following] = np.nan, 0
        probabilities, own = self._predictor.step(inner, senses, measured, is_label)
        moves = (chance * np.roll(belief, frames, axis=1) for frames, chance in enumerate(ADVANCES))
        belief = sum(moves, np.zeros_like(belief))
        hints = SHARE * belief @ self._labels + MAP_SHARE * trust**2 * mapped
        probabilities[:, 0] += hints - probabilities[:, 0] * hints.sum(axis=1, keepdims=True)
        return probabilities, np.c_[own, trust, belief].astype(np.float32)

    def _likelihood(self, measured: np.ndarray) -> np.ndarray:
        """(n, supports), from the variance of measured less support powers: the level does not count."""
        mask = (measured == measured).astype(np.float32)
        count = mask.sum(axis=1, keepdims=True)
        powers = np.nan_to_num(measured - np.nanmean(measured, axis=1, keepdims=True)).clip(-100, 100)
        squares = (
            np.square(powers).sum(axis=1, keepdims=True) - 2 * powers @ self._shapes + mask @ self._squares
        )
        variance = np.maximum(squares / count - np.square(mask @ self._shapes / count), 0)
        return (1 + variance / MISFIT**2) ** (-np.minimum(count, INDEPENDENT_BEAMS) / 2) + 1e-20
