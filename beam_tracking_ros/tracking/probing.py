"""Chooses which beams to measure."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking.monitor import Health
from beam_tracking_ros.tracking.policy import Policy

CANDIDATES = 16  # only the likeliest beams compete, which keeps the cost flat for large codebooks
UNMEASURED_FRAMES = 1  # in a row, at most
HOPELESS_LOSS = 3.0  # dB expected even after probing, at which a sweep is the better buy
DOUBTED_PROBES = 3
DOUBTED_SWEEP_FRAMES = 20
SLIP = 2.0  # dB of fall at which a doubted model may have slid onto a side lobe, and sweeps sooner
SLIPPED_SWEEP_FRAMES = 6
BLOCKED_SWEEP_SECONDS = 1.0


class Allowance(NamedTuple):
    fewest: int
    most: int
    worth: float = 0.0  # dB that each probe beyond the fewest must be expected to save


class Choice(NamedTuple):
    beams: list[int]
    loss_left: float  # dB, expected


def choose_probes(
    probabilities: np.ndarray, table: np.ndarray, allowances: Sequence[Allowance]
) -> list[Choice]:
    """For each row, greedily pick the beams that most lower the expected loss of serving their strongest.

    `table[i, j]` is the loss of j when i is best.
    """
    count, size = probabilities.shape
    rows = np.arange(count)
    width = min(max(CANDIDATES, *(each.fewest for each in allowances)), size)
    candidates = probabilities.argpartition(size - width, axis=1)[:, size - width :]
    chances = probabilities[rows[:, None], candidates]
    costs = table[candidates[:, None, :], candidates[:, :, None]]  # (n, chosen, best)
    penalties = chances * np.float32(-1e-6)  # a tie goes to the likelier beam
    picked: list[list[int]] = [[] for _ in allowances]
    left = [math.inf] * count
    choosing = [row for row, allowance in enumerate(allowances) if allowance.most > 0]
    while choosing:
        expected = (costs @ chances[:, :, None])[:, :, 0] + penalties
        best = expected.argmin(axis=1)
        going_on = []
        for row in choosing:
            (fewest, most, worth), beams, column = allowances[row], picked[row], best.item(row)
            after = expected.item(row, column)
            if len(beams) < fewest or left[row] - after > worth:
                beams.append(candidates.item(row, column))
                left[row], penalties[row, column] = after, math.inf
                if len(beams) < min(most, width) and (len(beams) < fewest or after > worth):
                    going_on.append(row)
        if choosing := going_on:
            costs = np.minimum(costs, costs[rows, best, None])
    far = float(table[0].sum()) / size  # what a best beam outside the candidates costs
    covered = chances.sum(axis=1).tolist()
    return [Choice(picked[row], left[row] + (1 - covered[row]) * far) for row in range(count)]


def adaptive_allowance(policy: Policy, health: Health) -> Allowance:
    fewest = DOUBTED_PROBES if health.doubted else 1
    if not policy.probe_budget:
        return Allowance(fewest, CANDIDATES, policy.tolerated_loss)
    # Savings make probes cheap, and debt makes them dear.
    price = math.exp(min(max(-health.credit / 4, -5), 5))
    most = min(int(health.credit + 2 * policy.probe_budget + 2), CANDIDATES)
    return Allowance(fewest, most, policy.tolerated_loss * price)


def adaptive_probes(policy: Policy, health: Health, choice: Choice, step_seconds: float) -> list[int] | None:
    """The beams to measure after all, or None for a sweep."""
    affordable = not policy.probe_budget or health.credit > -2
    unsearched = min(health.blocked_for, health.since_sweep)
    doubted_pause = SLIPPED_SWEEP_FRAMES if health.fall > SLIP else DOUBTED_SWEEP_FRAMES
    wants_sweep = (
        health.lost
        or (choice.loss_left > HOPELESS_LOSS and health.since_sweep > 2)
        or (health.doubted and health.since_sweep >= doubted_pause)
        or unsearched >= max(BLOCKED_SWEEP_SECONDS / step_seconds, 10)
    )
    if not health.answered or (wants_sweep and affordable):
        return None
    if health.blocked:
        # A reflection that goes on working would hide the end of a blockage, so the old beam is watched too.
        return [*choice.beams, health.clear_beam] if affordable else choice.beams
    # A lone probe chooses nothing and only checks the level, so every other frame is enough.
    return choice.beams if len(choice.beams) > 1 or health.since_measured >= UNMEASURED_FRAMES else []


def probe_mask(probes: Sequence[list[int] | None], size: int) -> np.ndarray:
    """(n, size) bool from each row's beams; None is a sweep."""
    mask = np.zeros((len(probes), size), bool)
    for row, beams in enumerate(probes):
        if beams is None:
            mask[row] = True
        for beam in beams or ():
            mask[row, beam] = True
    return mask
