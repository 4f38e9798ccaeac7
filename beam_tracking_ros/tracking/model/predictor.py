"""A forecaster that steps once a frame: the papers' presets, models of data without time, and format 1."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.filter.order import rank_order
from beam_tracking_ros.tracking.filter.priors import softmax
from beam_tracking_ros.tracking.inputs.features import Arrays, Features, Network
from beam_tracking_ros.tracking.model.card import Calibration


class Feedback(NamedTuple):
    """What is known of the frame before, on n drives."""

    measured: np.ndarray  # (n, beams) dB by the radio's numbers, NaN where not measured
    is_label: np.ndarray  # (n,) the one finite value marks the best beam, and says nothing of power
    elapsed: np.ndarray  # (n,) the model's steps since then


class Predictor(Protocol):
    """Works on n drives at once. It must not change `state` in place: late reports replay old steps."""

    def start(self, count: int) -> np.ndarray:
        """The state (n, ...) of drives that have not begun."""

    def step(
        self, state: np.ndarray, features: Features, feedback: Feedback
    ) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities (n, horizons, beams) for this frame, and the new state."""


@dataclass
class NetworkPredictor:
    """A model's core, with its calibration. The graph calls its state "memory"."""

    core: Network
    state_size: int
    codebook: Codebook
    calibration: Calibration

    def __post_init__(self) -> None:
        self._order = rank_order(self.codebook)
        self._by_id = np.argsort(self._order)
        self._temperatures = np.array(self.calibration.temperatures, np.float32)[:, None]

    def start(self, count: int) -> np.ndarray:
        return np.zeros((count, self.state_size), np.float32)

    def step(
        self, state: np.ndarray, features: Features, feedback: Feedback
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs = self.core({"memory": state} | self._inputs(features, feedback))
        logits, state = outputs["logits"], outputs["next_memory"]
        probabilities = softmax(logits / self._temperatures)
        if (blind := state[:, 0] == 0).any():  # every core keeps "has measured" first in its state
            mapped = self.calibration.blind_map_share * features.mapped.probabilities[blind]
            unaided = softmax(logits[blind] / self.calibration.blind_temperature)
            probabilities[blind] = mapped + unaided * (1 - mapped.sum(axis=-1, keepdims=True))
        return probabilities.take(self._by_id, axis=2), state

    def _inputs(self, features: Features, feedback: Feedback) -> Arrays:
        measured = feedback.measured.take(self._order, axis=1)
        return {"measured": measured, "is_label": feedback.is_label.astype(np.float32), **features.encoding}
