"""The untrained filter behind `model:=none`: it tracks any codebook from measurements alone."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.card import HORIZONS

POSITION_GAIN, RATE_GAIN = 0.7, 0.2
OUTWARD_PUSH = 0.5  # ranks; a peak at the edge of the probes probably lies beyond them
OTHER_RECEIVE_BEAM = 0.05  # relative chance of a pair with another receive beam


class AlphaBetaFilter:
    """Follows the best beam's rank and its rate, in ranks a frame."""

    def __init__(self, codebook: Codebook) -> None:
        self._codebook = codebook
        self._sides = codebook.neighbours(np.array([-1, 1]))
        self._receive = np.arange(codebook.size) % codebook.receive_beams

    def start(self, count: int) -> np.ndarray:
        return np.zeros((count, 5))  # has measured, centre, rate, spread, receive beam

    def step(
        self, memory: np.ndarray, senses: Arrays, measured: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        codebook = self._codebook
        started, centre, rate, spread, receive = memory.T
        peak = best_of(measured)
        seen = peak >= 0
        found, compared = self._peak_rank(measured, peak, is_label)
        error = np.where(seen & (compared | is_label), codebook.rank_difference(found, centre), 0)
        # A far jump is another path, not motion: start again there.
        restart = seen & ((started == 0) | (np.abs(error) > max(4, codebook.beams / 8)))
        centre = np.where(restart, found, centre + POSITION_GAIN * error)
        rate = np.where(restart, 0, rate + RATE_GAIN * error)
        spread = np.where(compared | is_label, 0.8 * spread + 0.2 * (0.4 + np.abs(error)), spread + 0.1)
        spread = np.where(restart, 1.0, np.minimum(spread, codebook.beams))
        started, receive = np.maximum(started, seen), np.where(seen, self._receive[peak], receive)

        ahead = np.arange(HORIZONS)
        centres = centre[:, None] + rate[:, None] * (ahead + 1)
        if not codebook.wraps:
            centres = centres.clip(0, codebook.beams - 1)
        widths = spread[:, None] * (1 + 0.3 * ahead)
        away = codebook.rank_difference(codebook.ranks, centres[..., None]) / widths[..., None]
        weights = (1 + away**2 / 5) ** (-3 * started[:, None, None])  # Student-t; flat before any measurement
        weights *= np.where(self._receive == receive[:, None], 1, OTHER_RECEIVE_BEAM)[:, None]
        probabilities = (weights / weights.sum(axis=-1, keepdims=True)).astype(np.float32)
        return probabilities, np.stack([started, centres[:, 0], rate, spread, receive], axis=1)

    def _peak_rank(
        self, measured: np.ndarray, peak: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The peak's rank, refined by a parabola through its neighbours; and whether beams were compared."""
        rows = np.arange(len(peak))
        sides = self._sides[peak]
        drops = np.where(sides >= 0, measured[rows, peak][:, None] - measured[rows[:, None], sides], np.nan)
        below, above = drops.T
        between = 0.5 * (below - above) / (below + above + 1e-6)
        outward = OUTWARD_PUSH * (np.isnan(above).astype(float) - np.isnan(below))
        compared = ((measured == measured).sum(axis=1) > 1) & ~is_label
        return self._codebook.ranks[peak] + np.where(np.isnan(between), outward, between), compared
