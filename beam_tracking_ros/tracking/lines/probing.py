"""Chooses the beams to measure. One rule serves every model, for n links at once.

A beam is probed while it is worth more than its price, in dB of expected loss. A probe is worth
  what it wins:    it may be better than the beams chosen so far;
  what it teaches: it narrows down the direction, most of all on the lobe's flanks; and
  what it finds:   far from the served beam, there may be a better path.
Beams are places on one line.
"""

from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking import settings

CANDIDATES = 12  # likeliest beams that are weighed against each other; it keeps large codebooks cheap
_NARROW = 1.2  # beams of lobe width
_FLANKS = np.array([-0.45, 0.45, -0.75, 0.75, -1.05, 1.05], np.float32)  # lobe widths from the served beam


class Prospect(NamedTuple):
    """What a filter expects of one slot."""

    probabilities: np.ndarray  # (n, beams) of being the best
    losses: np.ndarray  # (n, beams) dB, expected
    lobe: np.ndarray  # (n, beams) dB lost by a beam whose place is 0, 1, 2 and so on from the best one's
    width: np.ndarray  # (n, 1) beams, see `Estimate`
    depth: np.ndarray  # (n, 1) dB
    noise: np.ndarray  # (n, 1) dB
    wraps: np.ndarray  # (n, 1) bool


class Allowance(NamedTuple):
    """What may be spent on one slot. Each field is (n, 1)."""

    fewest: np.ndarray
    most: np.ndarray
    price: np.ndarray  # dB
    instant: np.ndarray  # the radio may serve the strongest probe within the slot, so a probe wins at once


class Bids(NamedTuple):
    """Each field is (n, beams)."""

    nearby: np.ndarray  # dB that a probe is worth for what it wins and teaches
    searching: np.ndarray  # and for what it may find
    regret: np.ndarray  # dB that not looking there has cost; it is kept from slot to slot
    stretches: np.ndarray  # the number of the part of the codebook that one look covers

    def regret_after(self, probes: np.ndarray) -> np.ndarray:
        return self.regret * ~_touched(self.stretches, probes)


def bids_for(
    prospect: Prospect, beam: np.ndarray, allowance: Allowance, pending: np.ndarray, regret: np.ndarray
) -> Bids:
    """`beam` (n,) is served; `pending` (n, beams) were asked for and not yet reported."""
    count, size = prospect.probabilities.shape
    rows, beam = np.arange(count)[:, None], beam[:, None]
    steps = np.arange(size) - beam
    offsets = steps - prospect.wraps * size * np.rint(steps / size)
    # The codebook is cut into stretches a lobe wide, numbered through all rows. Three are the served lobe's.
    apart = np.rint(offsets / np.maximum(1.5 * prospect.width, 1)).astype(int)
    stretches = apart + (2 * size * rows + size)
    # The served beam's expected loss is shared out among the beams that may be better. The lobe takes the
    # served beam for dead if another path is best, which overstates the sum.
    stakes = prospect.probabilities * prospect.lobe[rows, np.abs(steps)]
    stakes *= np.minimum(prospect.losses[rows, beam] / (stakes.sum(axis=1, keepdims=True) + 1e-9), 1)
    regret = regret - regret / (1 + settings.SEARCH_WINDOW * prospect.depth) + stakes
    regret[(np.abs(apart) <= 1) | _touched(stretches, pending)] = 0
    nearby = _worth_nearby(prospect, beam, offsets, allowance) + 1e-6 * prospect.probabilities
    return Bids(nearby, _worth_searching(regret, beam, offsets, stretches), regret, stretches)


def best_probes(worth: np.ndarray, allowance: Allowance) -> np.ndarray:
    """(n, beams) bool: those that are worth their price, within the allowance."""
    count = (worth > allowance.price).sum(axis=1, keepdims=True)
    count = np.minimum(np.maximum(count, allowance.fewest), allowance.most)
    return (-worth).argsort(axis=1, kind="stable").argsort(axis=1) < count


def _worth_nearby(
    prospect: Prospect, beam: np.ndarray, offsets: np.ndarray, allowance: Allowance
) -> np.ndarray:
    """(n, beams) what each probe around the likely beams adds to those picked before it."""
    probabilities, width, instant = prospect.probabilities, prospect.width, allowance.instant
    count, size = probabilities.shape
    rows = np.arange(count)[:, None]
    # Under a lobe narrower than a beam, one beam stays certain while the link drifts to its edge. Only the
    # neighbours show that drift in time, so they are given some of its probability.
    if width.min() < _NARROW:
        leak = 0.04 * (_NARROW - width).clip(0, 0.5) * ~instant
        ring = np.concatenate([probabilities[:, -1:], probabilities, probabilities[:, :1]], axis=1)
        probabilities = probabilities + leak * (ring[:, :-2] + ring[:, 2:])
    likely = probabilities.argpartition(max(size - CANDIDATES, 0), axis=1)[:, -CANDIDATES:]
    flanks = beam + np.rint(_FLANKS * np.maximum(width, 1)).astype(int)
    flanks = np.where(prospect.wraps, flanks % size, np.minimum(np.maximum(flanks, 0), size - 1))
    candidates = np.concatenate([beam, likely, flanks], axis=1)
    # Doubles, since each pick takes nearly equal covariances from one another.
    table = prospect.lobe[rows[:, None], np.abs(candidates[:, :, None] - likely[:, None])].astype(float)
    chances = probabilities[rows, likely, None].astype(float)
    directions = np.minimum(np.maximum(offsets[rows, likely] / (width + 1), -1.5), 1.5)
    # An exact reading teaches wherever it is taken, so little is left to gain by choosing it for that.
    lesson = settings.TEACHING_WORTH * np.minimum(
        np.maximum(prospect.noise / settings.EXACT_NOISE, ~instant), 1
    )
    covariances = _covariances(table, chances, directions, prospect.noise, lesson)
    # Unless the strongest probe is served at once, only a gain that stands out of the noise is won.
    margin = (2 + 2 * prospect.noise) * ~instant
    picks, gains = _picked_greedily(candidates, table, chances, margin, covariances, allowance)
    worth = np.zeros((count, size))
    np.maximum.at(worth, (rows, candidates[rows, picks]), gains + 1e-5)
    return worth.astype(np.float32)


def _covariances(
    table: np.ndarray, chances: np.ndarray, directions: np.ndarray, noise: np.ndarray, lesson: np.ndarray
) -> np.ndarray:
    """(n, candidates, candidates + 1) of each candidate's reading with the others, and with the direction.

    Over the likely beams i, reading j is  level - table[j, i] + noise.  The direction is scaled so that its
    variance is the worth of knowing it: `lesson` times the served beam's expected loss.
    """
    shares = chances / chances.sum(axis=1, keepdims=True)
    deviations = np.concatenate([table, directions[:, None]], axis=1)
    means = deviations @ shares
    deviations -= means
    covariances = deviations @ (deviations.swapaxes(1, 2) * shares)
    worth = lesson * (table[:, :1] @ chances)[:, 0] / (covariances[:, -1, -1:] + 1e-6)
    covariances[:, :, -1] *= np.sqrt(worth)
    # Two more unknowns bear on every reading: the level, and how steep the lobe really is.
    steepness, of_readings = settings.LOBE_SPREAD * means[:, :-1], covariances[:, :-1, :-1]
    of_readings += steepness * steepness.swapaxes(1, 2) + settings.LEVEL_SPREAD**2
    np.einsum("ncc->nc", of_readings)[:] += np.square(steepness[:, :, 0]) + (np.square(noise) + 0.02)
    return covariances[:, :-1]


def _picked_greedily(
    candidates: np.ndarray,
    table: np.ndarray,
    chances: np.ndarray,
    margin: np.ndarray,
    covariances: np.ndarray,
    allowance: Allowance,
) -> tuple[np.ndarray, np.ndarray]:
    """(n, picks) which candidates, and the dB that each adds, in falling order. It stops at the price.

    Teaching is a Kalman update: a probe is worth the part of the direction's variance that it explains.
    """
    rows, most = np.arange(len(table)), min(int(allowance.most.max()), table.shape[1])
    variances, with_direction = covariances.diagonal(0, 1, 2), covariances[:, :, -1]  # these follow it
    least, hurdles, price = table[:, 0], table + margin[:, None], allowance.price[:, 0]
    picks, worth = np.zeros((len(rows), most), int), np.zeros((len(rows), most))
    taken, ceiling, fewest = np.zeros(candidates.shape, bool), np.inf, allowance.fewest.max()
    for turn in range(most):
        gains = np.square(with_direction) / (variances + 1e-9)
        gains += (np.maximum(least[:, None] - hurdles, 0) @ chances)[:, :, 0]
        # The served beam goes first where the strongest probe is served, or where only the level is checked.
        if not turn:
            gains[:, 0] += 1e3 * (allowance.instant[:, 0] | (gains.max(axis=1) < settings.SWITCH_COST))
        gains[taken] = -1
        picks[:, turn] = best = gains.argmax(axis=1)
        worth[:, turn] = ceiling = np.minimum(gains[rows, best], ceiling) * 0.999
        if turn + 1 >= fewest and not np.count_nonzero(ceiling >= price):
            return picks[:, : turn + 1], worth[:, : turn + 1]
        taken |= candidates == candidates[rows, best, None]
        least, seen = np.minimum(least, table[rows, best]), covariances[rows, best]
        covariances -= seen[:, :-1, None] * (seen / (seen[rows, best, None] + 1e-9))[:, None]
    return picks, worth


def _touched(stretches: np.ndarray, probes: np.ndarray) -> np.ndarray:
    return np.bincount(stretches.ravel(), probes.ravel())[stretches] > 0


def _worth_searching(
    regret: np.ndarray, beam: np.ndarray, offsets: np.ndarray, stretches: np.ndarray
) -> np.ndarray:
    """(n, beams) the worth of one probe in each stretch: all the regret that has built up there.

    A slight doubt so leads to a look now and then. A lost link is in doubt everywhere, and this becomes a
    sweep, as coarse as the lobes allow.
    """
    size = offsets.shape[1]
    totals = np.bincount(stretches.ravel(), regret.ravel())
    (found,) = (totals > 0).nonzero()
    middles = np.bincount(stretches.ravel(), (regret * offsets).ravel())[found] / totals[found]
    rows, worth = found // (2 * size), np.zeros(offsets.shape, np.float32)
    worth[rows, (beam[rows, 0] + np.rint(middles).astype(int)) % size] = totals[found]
    return worth
