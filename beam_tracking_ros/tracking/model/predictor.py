"""A forecaster that steps once a frame. The papers' presets, format 1's core and users' own have this shape."""

from typing import Protocol

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.filter.order import rank_order
from beam_tracking_ros.tracking.filter.priors import softmax
from beam_tracking_ros.tracking.inputs.features import Arrays, Network
from beam_tracking_ros.tracking.model.card import Calibration


class Predictor(Protocol):
    """Works on n drives at once. It must not change `memory` in place: late reports replay old steps."""

    def start(self, count: int) -> np.ndarray:
        """The memory (n, ...) of drives that have not begun."""

    def step(
        self, memory: np.ndarray, senses: Arrays, measured: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities (n, horizons, beams) for this frame, and the new memory.

        `measured` (n, beams) holds the previous frame's powers in dB, NaN where not measured. Where
        `is_label` (n,) is set, its one finite value marks the best beam and says nothing of power.
        """


class NetworkPredictor:
    """A recurrent network, on onnxruntime or torch, with its calibration."""

    def __init__(self, core: Network, memory_size: int, codebook: Codebook, calibration: Calibration) -> None:
        self._core, self._memory_size, self._calibration = core, memory_size, calibration
        self._order = rank_order(codebook)
        self._by_id = np.argsort(self._order)
        self._temperatures = np.array(calibration.temperatures, np.float32)[:, None]

    def start(self, count: int) -> np.ndarray:
        return np.zeros((count, self._memory_size), np.float32)

    def step(
        self, memory: np.ndarray, senses: Arrays, measured: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        feedback = {"measured": measured.take(self._order, axis=1), "is_label": is_label.astype(np.float32)}
        outputs = self._core({"memory": memory, **feedback, **senses})
        logits, memory = outputs["logits"], outputs["next_memory"]
        probabilities = softmax(logits / self._temperatures[: logits.shape[1]])
        if (blind := memory[:, 0] == 0).any():  # every core keeps "has measured" first in its memory
            mapped = self._calibration.blind_map_share * senses["map"][blind, : logits.shape[1], 0]
            unaided = softmax(logits[blind] / self._calibration.blind_temperature)
            probabilities[blind] = mapped + unaided * (1 - mapped.sum(axis=-1, keepdims=True))
        return probabilities.take(self._by_id, axis=2), memory
