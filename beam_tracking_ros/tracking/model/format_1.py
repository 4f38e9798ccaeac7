"""All that only models of format 1 need. They run as they were stored.

Their presets `tracker` and `few-shot` hold a recurrent core in place of a filter. It takes the features
packed into two arrays, and at an adapted site a second filter corrects it. The constants are as released.
"""

from dataclasses import dataclass, replace

import numpy as np

from beam_tracking_ros.tracking.inputs.features import Arrays, Features
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.card import ModelCard
from beam_tracking_ros.tracking.model.onnx import Graph
from beam_tracking_ros.tracking.model.predictor import Feedback, NetworkPredictor, Predictor
from beam_tracking_ros.tracking.site.radio_map import soft_labels

MOST_SUPPORTS = 600
SUPPORTS_SHARE, MAP_SHARE = 0.2, 0.3  # of the forecast, at most
ADVANCES = (0.25, 0.5, 0.25)  # the probability of moving on by 0, 1 and 2 support frames
JUMP = 0.01  # the probability of being at any support frame next
MAP_AGREEMENT = 1.5  # dB; the radio map agrees while it expects no more loss of the strongest probe
TRUST_KEPT = 0.85  # share of the trust in the radio map that outlasts a report
MISFIT = 1.0  # dB by which a sweep's shape differs between drives
INDEPENDENT_BEAMS = 12  # neighbouring beams overlap, so a sweep holds no more evidence than this
CANDIDATES = 16  # likeliest beams that compete for the core's probes
PRICE_SHARE = 0.5  # the core once had other reasons to probe besides, and must not lose more without them
ADAPTED_PROBES = 3  # the fewest at a site where the core never trained


def as_meant(card: ModelCard) -> ModelCard:
    """Format 1 knew one array only, so its networks take beams by angle even if the angles repeat in runs."""
    if card.format != 1 or card.codebook is None:
        return card
    return card.model_copy(update={"codebook": card.codebook.as_one_array()})


def has_recurrent_core(graphs: dict[str, Graph]) -> bool:
    return "core" in graphs and "cues" in graphs["core"].shapes


@dataclass
class RecurrentCore(NetworkPredictor):
    """It runs only at its own sites and with its own codebook."""

    trained_here: bool = False

    def _inputs(self, features: Features, feedback: Feedback) -> Arrays:
        ones = np.ones(len(features.place))
        flags = [
            feedback.elapsed,
            self.trained_here * ones,
            ones,
            self.codebook.wraps * ones,
            features.encoded,
        ]
        cues = np.column_stack([features.place, features.direct, features.mapped.distances, *flags])
        mapped = np.stack([features.mapped.probabilities, features.mapped.losses], axis=2)
        return super()._inputs(features, feedback) | {"cues": cues.astype(np.float32), "map": mapped}


@dataclass
class CoreProbes:
    """The probes that the core's own forecast calls for, on a radio that serves its strongest probe at once.

    The core knows its site's fine detail, which the filter cannot take from a prior, so these are probed too.
    """

    table: np.ndarray  # (beams, beams) dB: the loss of beam j when i is best
    adapted: bool

    def __call__(self, probabilities: np.ndarray, price: float) -> np.ndarray:
        """(beams,) bool. Greedily, while another probe is expected to save a share of `price` dB."""
        likely = np.argsort(-probabilities)[:CANDIDATES]
        losses, probes = self.table[likely][:, likely], np.zeros(len(probabilities), bool)
        left = np.inf
        for count in range(len(likely)):
            expected = np.where(probes[likely], np.inf, probabilities[likely] @ losses)
            best = expected.argmin()
            if left - expected[best] <= PRICE_SHARE * price and count >= self.adapted * ADAPTED_PROBES:
                break
            probes[likely[best]], left, losses = (
                True,
                expected[best],
                np.minimum(losses, losses[:, best, None]),
            )
        return probes


class SupportMatcher:
    """Follows a drive along an adapted site's support drives, by the measured powers alone.

    The core never trained there, and may follow a side lobe without doubt. A hidden Markov filter over the
    supports' sweeps knows what came next on those drives, and gets a small share of the core's forecast.
    """

    def __init__(self, core: Predictor, losses: np.ndarray, by_id: np.ndarray) -> None:
        """`losses` (supports, beams) are in time order and rank order."""
        self._core, self._by_id, losses = core, by_id, losses[:MOST_SUPPORTS, by_id]
        self._shapes, self._squares, self._labels = -losses.T, np.square(losses.T), soft_labels(losses)

    def start(self, count: int) -> np.ndarray:
        return np.c_[self._core.start(count), np.zeros((count, 1 + len(self._labels)), np.float32)]

    def step(
        self, state: np.ndarray, features: Features, feedback: Feedback
    ) -> tuple[np.ndarray, np.ndarray]:
        supports, measured, mapped = len(self._labels), feedback.measured, features.mapped
        inner, trust, belief = np.split(state, [-supports - 1, -supports], axis=1)  # all start at zero
        compared = np.isfinite(measured).sum(axis=1) > 1
        if compared.any():
            belief = belief.copy()
            posterior = (belief[compared] + JUMP / supports) * self._likelihood(measured[compared])
            belief[compared] = posterior / posterior.sum(axis=1, keepdims=True)
        agrees = mapped.losses[:, 0, self._by_id][np.arange(len(measured)), best_of(measured)] < MAP_AGREEMENT
        trust = trust + (1 - TRUST_KEPT) * compared[:, None] * (agrees[:, None] - trust)
        # A few drives with their own GNSS errors make a map that misleads the core more than it helps.
        unmapped = replace(features, mapped=mapped.without(belief.sum(axis=1) > 0))
        probabilities, own = self._core.step(inner, unmapped, feedback)
        moves = (share * np.roll(belief, frames, axis=1) for frames, share in enumerate(ADVANCES))
        belief = sum(moves, np.zeros_like(belief))
        # Only the position can tell where the beam went during a gap in the recording.
        hints = (
            SUPPORTS_SHARE * belief @ self._labels
            + MAP_SHARE * trust**2 * mapped.probabilities[:, 0, self._by_id]
        )
        probabilities[:, 0] += hints - probabilities[:, 0] * hints.sum(axis=1, keepdims=True)
        return probabilities, np.c_[own, trust, belief].astype(np.float32)

    def _likelihood(self, measured: np.ndarray) -> np.ndarray:
        """(n, supports), from the variance of measured less support powers: the level does not count."""
        mask = np.isfinite(measured).astype(np.float32)
        count = mask.sum(axis=1, keepdims=True)
        powers = np.nan_to_num(measured - np.nanmean(measured, axis=1, keepdims=True)).clip(-100, 100)
        squares = (
            np.square(powers).sum(axis=1, keepdims=True) - 2 * powers @ self._shapes + mask @ self._squares
        )
        variance = np.maximum(squares / count - np.square(mask @ self._shapes / count), 0)
        return (1 + variance / MISFIT**2) ** (-np.minimum(count, INDEPENDENT_BEAMS) / 2) + 1e-20
