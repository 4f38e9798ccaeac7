"""The simple rules that a model has to beat. Each runs in the same closed loop as the model."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pykdtree.kdtree import KDTree

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.slots import carried
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.evaluation.replay import codebook_of
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.forecast import Forecast
from beam_tracking_ros.tracking.inputs.geometry import path_ahead
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.monitor import LinkStatus, State
from beam_tracking_ros.tracking.policy import Policy, allowed_feedback

NEAREST_POSITIONS = 25
MISS_LOSS = 3.0  # dB that leaving the best beam unprobed is taken to cost, under adaptive feedback
FEWEST_PROBES = 3  # under adaptive feedback: a peak shows only between two neighbours
_NO_STATUS = LinkStatus(State.TRACKING, math.nan, math.nan, math.nan, 0.0, Counter(), False)


class RuleSetup(NamedTuple):
    drive: Drive  # one of the site's
    codebook: Codebook
    policy: Policy
    conditions: Conditions
    step: float  # s between horizons


class PlainRule:
    """Serves its likeliest beam. Under probing it opens with a sweep, and then probes its likeliest beams."""

    sweep_period = math.inf  # slots; a rule that has one probes nothing between its sweeps

    def __init__(self, setup: RuleSetup) -> None:
        _, self.codebook, self.policy, self.conditions, self.step = setup
        self.begin_drive()

    def hear(self, stamp: int, readings: np.ndarray, is_label: bool) -> None:
        """A report, as far as the feedback allows. With `is_label` its one value only marks the best beam."""

    def probabilities(self, stamp: int) -> np.ndarray:
        """(horizons, beams) for the slot that begins."""
        raise NotImplementedError

    def wanted_probes(self, probabilities: np.ndarray) -> np.ndarray:
        """Beams to probe in the slot that begins, the most wanted first. The policy may allow fewer."""
        likeliest, policy = np.argsort(-probabilities, kind="stable"), self.policy
        if policy.probe_count or policy.probe_budget:
            return likeliest
        return likeliest[: max(int((probabilities * MISS_LOSS > policy.tolerated_loss).sum()), FEWEST_PROBES)]

    def begin_drive(self) -> None:
        self.observation: Observation | None = None
        self.strongest: int | None = None  # of the last report
        self._latest: Forecast | None = None
        self._sweep_asked = self._sweep_heard = -math.inf  # slots
        self._credit = 0.0  # probes saved against the budget

    def observe(self, observation: Observation) -> None:
        self.observation = observation

    def report(self, report: Report) -> None:
        (readings,), (is_label,) = allowed_feedback(self.policy, report.powers[None])
        if np.isfinite(readings).any():
            # Whole dB leave neighbours tied, and the middle one of those is the best guess.
            tied = np.flatnonzero(report.powers == np.nanmax(report.powers))
            self.strongest = int(tied[np.argsort(self.codebook.ranks[tied])[len(tied) // 2]])
            self._sweep_heard = self._sweep_asked
            self.hear(report.stamp, readings, bool(is_label))

    def decide(self, stamp: int) -> Forecast:
        if (latest := self._latest) is not None and latest.stamp == stamp:
            return latest if self.strongest is None else replace(latest, beam=self.strongest)
        index = 0 if latest is None else latest.index + 1
        probabilities = self.probabilities(stamp)
        choices, probes = probabilities.argmax(axis=1), self._probes(index, probabilities[0])
        self._latest = Forecast(
            stamp, self.observation.drive if self.observation else 0, index, self.step, self.codebook,
            probabilities, choices, probes, int(choices[0]), State.TRACKING, math.nan,
        )  # fmt: skip
        return self._latest

    def status(self, stamp: int) -> LinkStatus:
        return _NO_STATUS

    def motion_at(self, stamp: int) -> np.ndarray:
        """(1, 7) the newest frame's, carried forward."""
        if self.observation is None:
            return np.full((1, 7), np.nan)
        return carried(self.observation.motion[None], (stamp - self.observation.stamp) / SECOND)

    def _probes(self, index: int, probabilities: np.ndarray) -> np.ndarray:
        policy, probes = self.policy, np.zeros(len(probabilities), bool)
        if not policy.probing:
            return probes | (policy.mode == "sweep")
        on_its_way = index - self._sweep_asked < min(self.conditions.wait, self.sweep_period)
        if not on_its_way and index - self._sweep_heard >= self.sweep_period:
            self._sweep_asked = index
            return ~probes
        if self.strongest is not None and self.sweep_period == math.inf:
            probes[self._allowed(self.wanted_probes(probabilities))] = True
        return probes

    def _allowed(self, wanted: np.ndarray) -> np.ndarray:
        policy = self.policy
        if policy.probe_count:
            return wanted[: policy.probe_count]
        if policy.probe_budget:
            self._credit += policy.probe_budget
            wanted = wanted[: int(self._credit)]
            self._credit -= len(wanted)
        return wanted


class RepeatLast(PlainRule):
    """The strongest beam of the last report, and then its neighbours."""

    def __init__(self, setup: RuleSetup, sweep_period: float = math.inf) -> None:
        super().__init__(setup)
        self.sweep_period = sweep_period
        self._receive = np.arange(self.codebook.size) % self.codebook.receive_beams

    def probabilities(self, stamp: int) -> np.ndarray:
        weights, ranks = np.ones(self.codebook.size), self.codebook.ranks
        if (last := self.strongest) is not None:
            apart = np.abs(self.codebook.rank_difference(ranks, ranks[last]))
            weights = 1 / (1 + apart + 1.5 * (self._receive != self._receive[last])) ** 3
        return np.tile(weights / weights.sum(), (HORIZONS, 1))


class NearestPosition(PlainRule):
    """A vote among the nearest known positions, (supports, 2), each for its `best` beam.

    `place` turns motion into the frame of those positions; see `link_place`.
    """

    def __init__(
        self,
        setup: RuleSetup,
        positions: np.ndarray,
        best: np.ndarray,
        place: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        super().__init__(setup)
        self._tree = KDTree(positions.astype(np.float32)) if len(best) else None
        self._best, self._place, size = best, place, self.codebook.size
        self._tie_break = 0.01 * (np.bincount(best, minlength=size) + 1) / (len(best) + size)

    def probabilities(self, stamp: int) -> np.ndarray:
        path = path_ahead(self._place(self.motion_at(stamp)), self.step)[0]
        votes = np.tile(self._tie_break, (HORIZONS, 1))
        if self._tree is not None and np.isfinite(path).all():
            _, nearest = self._tree.query(path, min(NEAREST_POSITIONS, len(self._best)))
            np.add.at(votes, (np.arange(HORIZONS)[:, None], self._best[nearest.reshape(HORIZONS, -1)]), 1)
        return votes / votes.sum(axis=1, keepdims=True)


@dataclass
class Baseline:
    """A plain rule as a system, on the step and the codebook of `model`."""

    name: str
    make: Callable[[RuleSetup], PlainRule]
    model: Model
    seconds: float
    views: tuple[str, ...] = ()

    def step(self, drives: Sequence[Drive]) -> float:
        return self.seconds

    def rule(self, drive: Drive, policy: Policy, conditions: Conditions, step: float) -> PlainRule:
        return self.make(RuleSetup(drive, codebook_of(drive, self.model), policy, conditions, step))
