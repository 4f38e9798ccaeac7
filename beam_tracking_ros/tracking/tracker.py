"""The tracker step, for n drives at once. Live links, evaluation and closed-loop training all run it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking.losses import best_of
from beam_tracking_ros.tracking.monitor import Health
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.predictor import Predictor
from beam_tracking_ros.tracking.probing import CANDIDATES, choose_probes
from beam_tracking_ros.tracking.senses import ELAPSED, Arrays

STICKINESS = 1.1  # the beam in use counts as this much likelier, so that near ties cause no switch
UNMEASURED_FRAMES = 1  # in a row, at most
HOPELESS_LOSS = 3.0  # dB expected even after probing, at which a sweep is the better buy
DOUBTED_SOFTENING = 0.7  # exponent that flattens a doubted model's forecast
DOUBTED_PROBES = 3
DOUBTED_SWEEP_FRAMES = 25
BLOCKED_SWEEP_SECONDS = 1.0


class State(NamedTuple):
    memory: np.ndarray
    health: Health

    def first(self, count: int) -> "State":
        """The state of the first `count` drives, for when the others have ended."""
        return State(self.memory[:count], Health(*(field[:count] for field in self.health)))


class Step(NamedTuple):
    probabilities: np.ndarray  # (n, horizons, beams)
    probes: np.ndarray  # (n, beams) bool: measure these
    doubted: np.ndarray  # (n,) the model does not fit the site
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
        return State(self.predictor.start(count), Health.start(count, len(self.loss_table)))

    def step(self, state: State, senses: Arrays, reported: np.ndarray) -> Step:
        """Forecast one frame. `reported` (n, beams) is all that the radio said of the frame before."""
        measured, is_label = self.feedback(reported)
        seconds = senses["cues"][:, ELAPSED] * self.step_seconds
        health = state.health.after(measured, is_label, seconds, self.policy.probe_budget)
        probabilities, memory = self.predictor.step(state.memory, senses, measured, is_label)
        doubted = self.unfamiliar | (health.contradictions > 0.15 + 1.5 * self.normal_contradictions)
        probabilities = self._tempered(probabilities, health, doubted)
        probes = self.probes(probabilities[:, 0], health, doubted)
        health = health._replace(expected=probabilities[:, 0].argmax(axis=1), chances=probabilities[:, 0])
        return Step(probabilities, probes, doubted, State(memory, health))

    def feedback(self, reported: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return allowed_feedback(self.policy, reported)

    def _tempered(self, probabilities: np.ndarray, health: Health, doubted: np.ndarray) -> np.ndarray:
        if self.policy.mode == "adaptive":
            in_use = np.arange(probabilities.shape[2]) == health.served[:, None]
            probabilities = probabilities * (1 + np.float32(STICKINESS - 1) * in_use[:, None])
        elif not doubted.any():
            return probabilities
        if doubted.any():
            probabilities = np.where(doubted[:, None, None], probabilities**DOUBTED_SOFTENING, probabilities)
        return probabilities / probabilities.sum(axis=2, keepdims=True)

    def probes(self, chances: np.ndarray, health: Health, doubted: np.ndarray) -> np.ndarray:
        policy = self.policy
        if not policy.probing:
            return np.full(chances.shape, policy.mode == "sweep")
        if policy.mode == "probe":
            wanted = np.full(len(chances), policy.probe_count)
            probes, _ = choose_probes(chances, self.loss_table, wanted, wanted, np.zeros(len(chances)))
            return probes | ~health.answered[:, None]

        worth = np.full(len(chances), policy.tolerated_loss)
        most = np.full(len(chances), CANDIDATES)
        affordable = np.ones(len(chances), bool)
        if policy.probe_budget:  # savings make probes cheap and debt makes them dear
            worth *= np.exp(np.clip(-health.credit / 4, -5, 5))
            most = np.clip(health.credit + 2 * policy.probe_budget + 2, 0, CANDIDATES).astype(int)
            affordable = health.credit > -2
        fewest = np.where(doubted, DOUBTED_PROBES, 1)
        probes, loss_left = choose_probes(chances, self.loss_table, fewest, most, worth)
        # A lone probe chooses nothing and only checks the level, so every other frame is enough.
        probes &= ((probes.sum(axis=1) > 1) | (health.since_measured >= UNMEASURED_FRAMES) | health.blocked)[
            :, None
        ]
        # A reflection that goes on working would hide the end of a blockage, so the old beam is watched too.
        probes[np.arange(len(probes)), health.clear_beam] |= health.blocked & affordable
        overdue = doubted & (health.since_sweep >= DOUBTED_SWEEP_FRAMES)
        unsearched = np.minimum(health.blocked_for, health.since_sweep)
        overdue |= unsearched >= max(BLOCKED_SWEEP_SECONDS / self.step_seconds, 10)
        hopeless = (loss_left > HOPELESS_LOSS) & (health.since_sweep > 2)
        sweep = ((health.lost | hopeless | overdue) & affordable) | ~health.answered
        return probes | sweep[:, None]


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
