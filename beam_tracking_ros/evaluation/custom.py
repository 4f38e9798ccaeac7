"""Lets a researcher's own function or torch module run in our replay, closed loop included."""

import reprlib
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.baselines import PlainRule, RuleSetup
from beam_tracking_ros.evaluation.metrics import true_losses
from beam_tracking_ros.evaluation.radios import Conditions, slot_readings
from beam_tracking_ros.evaluation.replay import codebook_of
from beam_tracking_ros.radio.measuring import Radio
from beam_tracking_ros.tracking.filter.priors import softmax
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.losses import losses_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import UNTRAINED, load_model, stack_views
from beam_tracking_ros.tracking.policy import Policy, allowed_feedback

HISTORY = 4  # slots of past powers


class Inputs(NamedTuple):
    """What is known at n slots. float32, with NaN for anything unknown."""

    powers: Any  # (n, history, beams) of the slots before, oldest first: dB relative to each one's strongest
    position: Any  # (n, 3) m in the site frame
    velocity: Any  # (n, 2) m/s
    views: dict[str, Any]  # those asked for, such as "voxels"; zero where `has_<view>` is zero


ProbeChoice = Callable[[Inputs, np.ndarray], Any]  # from those and a forecast (beams,), the beams to probe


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


def _reported(drive: Drive, radio: Radio) -> np.ndarray:
    """(slots, beams) dB: a sweep in each slot, with the noise that the closed loop would add."""
    asked = np.ones(drive.powers.shape[1], bool)
    sweeps = enumerate(drive.powers, drive.first)
    return np.array([slot_readings(radio, powers, asked, drive.number, slot) for slot, powers in sweeps])


def make_examples(
    drives: Sequence[Drive], policy: Policy, radio: Radio, history: int, views: Sequence[str]
) -> Examples:
    on_the_way = np.arange(history, 0, -1) < Conditions(radio).wait  # by slots of age, oldest first
    step, pasts, best, losses = median_step(drives), [], [], []
    for drive in drives:
        measured, _ = allowed_feedback(policy, _reported(drive, radio))
        padded = np.r_[np.full((history, measured.shape[1]), np.nan, np.float32), measured]
        pasts.append(padded[np.arange(len(drive))[:, None] + np.arange(history)])
        pasts[-1][:, on_the_way] = np.nan
        ahead = drive.frames_ahead(step)
        best.append(np.where(ahead >= 0, drive.true_best[ahead], -1))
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
    probes: ProbeChoice | None = None  # default: the likeliest beams
    _shapes: dict[str, tuple[int, ...]] = field(default_factory=dict, init=False)

    def step(self, drives: Sequence[Drive]) -> float:
        self._shapes = _view_shapes(drives, self.views)
        return median_step(drives)

    def rule(self, drive: Drive, policy: Policy, conditions: Conditions, step: float) -> PlainRule:
        setup = RuleSetup(drive, codebook_of(drive, load_model(UNTRAINED)), policy, conditions, step)
        return _Windowed(setup, self, self._shapes)


class _Windowed(PlainRule):
    """Gives a user's predictor the last few slots' reports. One that is still on its way is all NaN."""

    def __init__(self, setup: RuleSetup, model: CustomModel, shapes: dict[str, tuple[int, ...]]) -> None:
        self._model, self._shapes = model, shapes
        super().__init__(setup)

    def begin_drive(self) -> None:
        super().begin_drive()
        length = self._model.history + self.conditions.lag + 1
        self._stamps = deque([0] * length, maxlen=length)
        self._powers = np.full((length, self.codebook.size), np.nan, np.float32)

    def hear(self, stamp: int, readings: np.ndarray, is_label: bool) -> None:
        if stamp in self._stamps:
            self._powers[self._stamps.index(stamp)] = readings

    def probabilities(self, stamp: int) -> np.ndarray:
        """Under latency it forecasts from an earlier slot, whose later horizons then stand for this one."""
        model, size = self._model, self.codebook.size
        self._stamps.append(stamp)
        self._powers = np.r_[self._powers[1:], np.full((1, size), np.nan, np.float32)]
        views = stack_views([self.observation.views if self.observation else {}], self._shapes, model.name)
        motion = self.motion_at(self._stamps[model.history])
        self._inputs = _inputs(self._powers[None, : model.history], motion, views)
        logits, wanted = np.asarray(model.forecast(self._inputs), np.float32), (1, HORIZONS, size)
        if logits.shape not in (wanted, (1, size)):
            raise InputError(
                f"{model.name} gave logits of shape {logits.shape}: they must be {wanted} or {wanted[::2]}"
            )
        if not np.isfinite(logits.max(axis=-1)).all():
            raise InputError(
                f"{model.name} gave logits with NaN, or with no finite largest one: "
                "unknown inputs are NaN, so replace them first"
            )
        horizons = logits.reshape(-1, size)
        return softmax(horizons[np.minimum(np.arange(HORIZONS) + self.conditions.lag, len(horizons) - 1)])

    def wanted_probes(self, probabilities: np.ndarray) -> np.ndarray:
        model, size = self._model, self.codebook.size
        if model.probes is None:
            return super().wanted_probes(probabilities)
        beams = np.ravel(model.probes(self._inputs, probabilities.copy()))
        if len(beams) and (beams.dtype.kind not in "iu" or beams.min() < 0 or beams.max() >= size):
            raise InputError(
                f"{model.name} asks for the probes {reprlib.repr(beams.tolist())}: "
                f"give a list of integers from 0 to {size - 1}"
            )
        return np.array(list(dict.fromkeys(beams.tolist())), int)
