"""The classic rival: an alpha-beta filter on the strongest beam's rank and its rate."""

import math

import numpy as np

from beam_tracking_ros.evaluation.baselines import PlainRule, RuleSetup
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.model.card import HORIZONS

POSITION_GAIN, RATE_GAIN = 0.7, 0.2
OUTWARD_PUSH = 0.5  # ranks; a peak at the edge of the probes probably lies beyond them
OTHER_RECEIVE_BEAM = 0.05  # relative probability of a pair with another receive beam


class AlphaBeta(PlainRule):
    """It extrapolates from the time of the last measurement, so it makes up for a late report."""

    def __init__(self, setup: RuleSetup) -> None:
        super().__init__(setup)
        self._sides = self.codebook.neighbours(np.array([-1, 1]))
        self._receive = np.arange(self.codebook.size) % self.codebook.receive_beams

    def begin_drive(self) -> None:
        super().begin_drive()
        self._measured_at: int | None = None
        self._centre, self._rate, self._spread = 0.0, 0.0, 1.0  # ranks; the rate is per step

    def hear(self, stamp: int, readings: np.ndarray, is_label: bool) -> None:
        found, before, self._measured_at = self._peak_rank(readings, is_label), self._measured_at, stamp
        steps = 1.0 if before is None else (stamp - before) / SECOND / self.step
        expected = float(self._within_codebook(self._centre + self._rate * steps))
        compared = is_label or np.isfinite(readings).sum() > 1
        error = float(self.codebook.rank_difference(np.array(found), np.array(expected))) if compared else 0.0
        if before is None or abs(error) > max(4, self.codebook.beams / 8):  # a far jump is another path
            self._centre, self._rate, self._spread = found, 0.0, 1.0
            return
        self._centre = expected + POSITION_GAIN * error
        self._rate += RATE_GAIN * error / steps
        spread = 0.8 * self._spread + 0.2 * (0.4 + abs(error)) if compared else self._spread + 0.1
        self._spread = min(spread, self.codebook.beams)

    def probabilities(self, stamp: int) -> np.ndarray:
        codebook, ahead = self.codebook, np.arange(HORIZONS)[:, None]
        if self._measured_at is None:
            return np.full((HORIZONS, codebook.size), 1 / codebook.size)
        steps = (stamp - self._measured_at) / SECOND / self.step + ahead
        centres = self._within_codebook(self._centre + self._rate * steps)
        away = codebook.rank_difference(codebook.ranks, centres) / (self._spread * (1 + 0.3 * ahead))
        weights = (1 + away**2 / 5) ** -3  # Student's t
        weights *= np.where(self._receive == self._receive[self.strongest], 1, OTHER_RECEIVE_BEAM)
        return weights / weights.sum(axis=1, keepdims=True)

    def _within_codebook(self, ranks: np.ndarray | float) -> np.ndarray:
        return np.asarray(ranks) if self.codebook.wraps else np.clip(ranks, 0, self.codebook.beams - 1)

    def _peak_rank(self, readings: np.ndarray, is_label: bool) -> float:
        """The strongest beam's rank, refined by a parabola through its neighbours."""
        peak = self.strongest
        assert peak is not None
        if is_label:
            return float(self.codebook.ranks[peak])
        sides = self._sides[peak]
        below, above = np.where(sides >= 0, readings[peak] - readings[sides], np.nan).tolist()
        shift = 0.5 * (below - above) / (below + above + 1e-6)
        if math.isnan(shift):
            shift = OUTWARD_PUSH * (math.isnan(above) - math.isnan(below))
        return float(self.codebook.ranks[peak] + shift)
