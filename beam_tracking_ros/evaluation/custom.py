"""Lets a researcher's own function or torch module run in our replay, closed loop included."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.metrics import true_best, true_losses
from beam_tracking_ros.evaluation.replay import Sense, codebook_of, motion_and_elapsed
from beam_tracking_ros.tracking.inputs.features import Arrays, FeatureExtractor
from beam_tracking_ros.tracking.losses import assumed_loss_table, losses_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import UNTRAINED, load_model, stack_views
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.filter.priors import softmax
from beam_tracking_ros.tracking.tracker import Tracker, allowed_feedback

HISTORY = 4  # frames of past powers


class Inputs(NamedTuple):
    """What is known at n frames. float32, with NaN for anything unknown."""

    powers: Any  # (n, history, beams) of the frames before, oldest first: dB relative to each one's strongest
    position: Any  # (n, 3) m in the site frame
    velocity: Any  # (n, 2) m/s
    views: dict[str, Any]  # those asked for, such as "voxels"; zero where `has_<view>` is zero


@dataclass
class Examples:
    inputs: Inputs
    best: np.ndarray  # (n, horizons) the best beam, or -1
    losses: np.ndarray  # (n, horizons, beams) dB; NaN without a sweep
    learnt_from: list[tuple[str, int, int]]


def _view_shapes(drives: Sequence[Drive], views: Sequence[str]) -> dict[str, tuple[int, ...]]:
    frames = (frame for drive in drives for frame in drive.spilled)
    return {name: view.shape for frame in frames for name, view in frame.items() if name in views}


def _inputs(powers: np.ndarray, motion: np.ndarray, views: Arrays) -> Inputs:
    motion = motion.astype(np.float32)
    return Inputs(-losses_of(powers), motion[:, :3], motion[:, 3:5], views)


def make_examples(drives: Sequence[Drive], policy: Policy, history: int, views: Sequence[str]) -> Examples:
    step, pasts, best, losses = median_step(drives), [], [], []
    for drive in drives:
        measured, _ = allowed_feedback(policy, drive.powers)
        padded = np.r_[np.full((history, measured.shape[1]), np.nan, np.float32), measured]
        pasts.append(padded[np.arange(len(drive))[:, None] + np.arange(history)])
        ahead = drive.frames_ahead(step)
        best.append(np.where(ahead >= 0, true_best(drive)[ahead], -1))
        losses.append(np.where(ahead[..., None] >= 0, true_losses(drive)[ahead], np.nan))
    frames = [drive.views(index) for drive in drives for index in range(len(drive))]
    motion = np.concatenate([drive.motion for drive in drives])
    inputs = _inputs(np.concatenate(pasts), motion, stack_views(frames, _view_shapes(drives, views)))
    return Examples(inputs, np.concatenate(best), np.concatenate(losses), [drive.span for drive in drives])


@dataclass
class CustomModel:
    """`forecast(inputs)` gives logits (n, beams) or (n, 5 horizons, beams). A torch module gets tensors."""

    name: str
    forecast: Callable[[Inputs], Any]
    history: int = HISTORY
    views: Sequence[str] = ()
    learnt_from: Sequence[tuple[str, int, int]] = ()  # from `Examples`; such drives are not scored
    _shapes: dict[str, tuple[int, ...]] = field(default_factory=dict, init=False)

    def step(self, drives: Sequence[Drive]) -> float:
        self._shapes = _view_shapes(drives, self.views)
        return median_step(drives)

    def at(self, drive: Drive, policy: Policy, step: float) -> tuple[Sense, Tracker]:
        codebook = codebook_of(drive, load_model(UNTRAINED))
        extractor = FeatureExtractor(step, codebook)

        def sense(frames: Sequence[tuple[Drive, int]]) -> Arrays:
            motion, elapsed = motion_and_elapsed(frames, step)
            views = stack_views([drive.views(index) for drive, index in frames], self._shapes, self.name)
            return {"cues": extractor(motion, elapsed, {})["cues"], "motion": motion, **views}

        predictor, table = _Windowed(self, codebook.size), assumed_loss_table(codebook)
        return sense, Tracker(predictor, table, step, policy, normal_contradictions=1.0)


@dataclass
class _Windowed:
    model: CustomModel
    size: int

    def start(self, count: int) -> np.ndarray:
        return np.full((count, self.model.history, self.size), np.nan, np.float32)

    def step(
        self, memory: np.ndarray, senses: Arrays, measured: np.ndarray, is_label: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        memory = np.concatenate([memory, measured[:, None]], axis=1)[:, 1:]
        views = {name: array for name, array in senses.items() if name not in ("cues", "motion")}
        logits = np.asarray(self.model.forecast(_inputs(memory, senses["motion"], views)), np.float32)
        wanted = (len(memory), HORIZONS, self.size)
        if logits.shape not in (wanted, (wanted[0], wanted[2])) or not np.isfinite(logits.max(axis=-1)).all():
            raise InputError(
                f"{self.model.name} gave logits of shape {logits.shape}: they must be {wanted} or "
                f"{wanted[::2]}, without NaN (unknown inputs are NaN: replace them first)"
            )
        return softmax(np.broadcast_to(logits.reshape(len(memory), -1, self.size), wanted)), memory
