"""What a model has to beat. Each runs through the same replay as the model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from pykdtree.kdtree import KDTree

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.replay import Sense, codebook_of, motion_and_elapsed
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs import features as cue
from beam_tracking_ros.tracking.inputs.features import Arrays, FeatureExtractor
from beam_tracking_ros.tracking.inputs.geometry import path_ahead
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.monitor import Health
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.model.predictor import Predictor
from beam_tracking_ros.tracking.tracker import Tracker

NEAREST_POSITIONS = 25


class RepeatLast:
    """The last best beam, and then its neighbours."""

    def __init__(self, codebook: Codebook) -> None:
        ranks, receive = codebook.ranks, np.arange(codebook.size) % codebook.receive_beams
        apart = np.abs(codebook.rank_difference(ranks[:, None], ranks[None, :]))
        weights = 1 / (1 + apart + 1.5 * (receive[:, None] != receive[None, :])) ** 3
        weights = np.r_[weights, np.ones((1, codebook.size))]  # the last row is for "no beam yet"
        self._around = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)

    def start(self, count: int) -> np.ndarray:
        return np.full(count, -1)

    def step(
        self, memory: np.ndarray, senses: Arrays, measured: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        best = best_of(measured)
        memory = np.where(best >= 0, best, memory)
        return np.repeat(self._around[memory][:, None], HORIZONS, axis=1), memory


class NearestPosition:
    """A vote among the nearest known positions, (supports, 2), each for its best beam."""

    def __init__(self, positions: np.ndarray, best: np.ndarray, size: int, step: float) -> None:
        self._tree = KDTree(positions.astype(np.float32)) if len(best) else None
        self._best, self._size, self._step = best, size, step
        self._tie_break = 0.01 * (np.bincount(best, minlength=size) + 1) / (len(best) + size)

    def start(self, count: int) -> np.ndarray:
        return np.zeros(count)

    def step(
        self, memory: np.ndarray, senses: Arrays, measured: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        path = path_ahead(senses["cues"][:, cue.PLACE], self._step).reshape(-1, 2)
        votes = np.tile(self._tie_break, (len(path), 1))
        placed = np.flatnonzero(np.isfinite(path[:, 0]))
        if len(placed) and self._tree is not None:
            _, nearest = self._tree.query(path[placed], min(NEAREST_POSITIONS, len(self._best)))
            np.add.at(votes, (placed[:, None], self._best[nearest.reshape(len(placed), -1)]), 1)
        return (votes / votes.sum(axis=1, keepdims=True)).reshape(len(memory), HORIZONS, self._size), memory


class PeriodicSweeps(Tracker):
    """Measures everything every `period` frames, and nothing between."""

    period: int

    def probes(self, chances: np.ndarray, healths: Sequence[Health]) -> np.ndarray:
        due = np.array([not each.answered or each.since_sweep >= self.period - 1 for each in healths])
        return np.repeat(due[:, None], chances.shape[1], axis=1)


@dataclass
class PredictorSystem:
    """A plain predictor, on the step and the codebook of `model`."""

    name: str
    make: Callable[[Codebook, FeatureExtractor, Drive], Predictor]
    model: Model
    seconds: float
    sweep_period: int = 0

    def step(self, drives: Sequence[Drive]) -> float:
        return self.seconds

    def at(self, drive: Drive, policy: Policy, step: float) -> tuple[Sense, Tracker]:
        codebook = codebook_of(drive, self.model)
        extractor = self.model.extractor(drive.site, codebook, step)
        extractor.site_map = extractor.encoder = None
        table = 1 - np.eye(codebook.size, dtype=np.float32)  # every miss costs alike: probe the likeliest
        kind = PeriodicSweeps if self.sweep_period else Tracker
        tracker = kind(self.make(codebook, extractor, drive), table, step, policy, normal_contradictions=1.0)
        if isinstance(tracker, PeriodicSweeps):
            tracker.period = self.sweep_period
        return lambda frames: extractor(*motion_and_elapsed(frames, step), {}), tracker
