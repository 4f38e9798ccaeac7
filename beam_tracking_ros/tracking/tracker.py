"""The tracker step, for n drives at once. Live links, evaluation and closed-loop training all run it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking.inputs.features import ELAPSED, Arrays
from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.monitor import Health
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.predictor import Predictor
from beam_tracking_ros.tracking.probing import (
    Allowance,
    adaptive_allowance,
    adaptive_probes,
    choose_probes,
    probe_mask,
)

STICKINESS = 1.1  # the beam in use counts as this much likelier, so that near ties cause no switch
DOUBTED_SOFTENING = 0.7  # exponent that flattens a doubted model's forecast


class State(NamedTuple):
    memory: np.ndarray
    healths: list[Health]

    def first(self, count: int) -> "State":
        """The state of the first `count` drives, for when the others have ended."""
        return State(self.memory[:count], self.healths[:count])


class Step(NamedTuple):
    probabilities: np.ndarray  # (n, horizons, beams)
    probes: np.ndarray  # (n, beams) bool: measure these
    state: State


@dataclass
class Tracker:
    predictor: Predictor
    loss_table: np.ndarray  # (beams, beams) dB: the loss of column j when row i is best
    step_seconds: float
    policy: Policy
    unfamiliar: bool = False  # the model is known never to have seen this site
    normal_contradictions: float = 0.1

    def start(self, count: int) -> State:
        return State(self.predictor.start(count), [Health()] * count)

    def step(self, state: State, senses: Arrays, reported: np.ndarray) -> Step:
        """Forecast one frame. `reported` (n, beams) is all that the radio said of the frame before."""
        measured, is_label = self.feedback(reported)
        healths = self._monitored(state.healths, measured, is_label, senses["cues"][:, ELAPSED])
        probabilities, memory = self.predictor.step(state.memory, senses, measured, is_label)
        probabilities = self._tempered(probabilities, healths)
        now = probabilities[:, 0]
        for row, expected in enumerate(now.argmax(axis=1).tolist()):
            healths[row].chances, healths[row].expected = now[row], expected
        return Step(probabilities, self.probes(now, healths), State(memory, healths))

    def feedback(self, reported: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return allowed_feedback(self.policy, reported)

    def probes(self, chances: np.ndarray, healths: Sequence[Health]) -> np.ndarray:
        policy, mode = self.policy, self.policy.mode
        if mode == "probe":
            return self.fixed_probes(chances, healths, [policy.probe_count] * len(healths))
        if mode != "adaptive":
            return np.full(chances.shape, mode == "sweep")
        choices = choose_probes(chances, self.loss_table, [adaptive_allowance(policy, h) for h in healths])
        probes = [
            adaptive_probes(policy, health, choice, self.step_seconds)
            for health, choice in zip(healths, choices, strict=True)
        ]
        return probe_mask(probes, chances.shape[1])

    def fixed_probes(
        self, chances: np.ndarray, healths: Sequence[Health], counts: Sequence[int]
    ) -> np.ndarray:
        choices = choose_probes(chances, self.loss_table, [Allowance(count, count) for count in counts])
        probes = [
            each.beams if health.answered else None for health, each in zip(healths, choices, strict=True)
        ]
        return probe_mask(probes, chances.shape[1])

    def _monitored(
        self, earlier: list[Health], measured: np.ndarray, is_label: np.ndarray, elapsed: np.ndarray
    ) -> list[Health]:
        counts, peaks = (measured == measured).sum(axis=1).tolist(), best_of(measured).tolist()
        budget, most_contradictions = self.policy.probe_budget, 0.15 + 1.5 * self.normal_contradictions
        healths = []
        for row, (label, steps) in enumerate(zip(is_label.tolist(), elapsed.tolist(), strict=True)):
            seconds = steps * self.step_seconds
            health = earlier[row].after(measured[row], counts[row], peaks[row], label, seconds, budget)
            health.doubted = self.unfamiliar or health.contradictions > most_contradictions
            healths.append(health)
        return healths

    def _tempered(self, probabilities: np.ndarray, healths: list[Health]) -> np.ndarray:
        sticky, doubted = self.policy.mode == "adaptive", [row for row, h in enumerate(healths) if h.doubted]
        if not sticky and not doubted:
            return probabilities
        weights = probabilities.copy()  # the predictor may keep its own
        for row, health in enumerate(healths if sticky else ()):
            if health.served >= 0:
                weights[row, :, health.served] *= STICKINESS
        if doubted:
            weights[doubted] **= DOUBTED_SOFTENING
        return weights / weights.sum(axis=2, keepdims=True)


def served_beams(probabilities: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """Under probing: the strongest measured beam, else the best forecast. Both inputs are (n, beams)."""
    strongest = best_of(measured)
    return np.where(strongest >= 0, strongest, probabilities.argmax(axis=-1))


def allowed_feedback(policy: Policy, reported: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the mode lets through, and whether that is a bare label."""
    mode = policy.mode
    if mode == "none":
        return np.full_like(reported, np.nan), np.zeros(len(reported), bool)
    if mode == "best":
        best = best_of(reported)
        labels = np.where(np.arange(reported.shape[1]) == best[:, None], np.float32(0), np.float32("nan"))
        return labels, best >= 0
    if mode == "sweep":
        return reported, (reported == reported).sum(axis=1) == 1
    return reported, np.zeros(len(reported), bool)
