"""Chooses the beams to measure. One rule serves every model, for n links at once.

A beam is probed while it is worth more than its price, in dB of expected loss. A probe is worth
  what it wins:    it may be better than the beams chosen so far;
  what it teaches: it narrows down the direction, most of all on the lobe's flanks; and
  what it finds:   far from the served beam, there may be a better path.
Beams are places on one line.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking import settings

CANDIDATES = 12  # likeliest beams that are weighed against each other; it keeps large codebooks cheap
_FLANKS = np.array([-0.45, 0.45, -0.75, 0.75, -1.05, 1.05], np.float32)  # lobe widths from the served beam


class Prospect(NamedTuple):
    """What a filter expects of one slot."""

    probabilities: np.ndarray  # (n, beams) of being the best
    losses: np.ndarray  # (n, beams) dB, expected
    # From beams (n, a) and best beams (n, b) to the loss in dB of each under each, (n, a, b).
    loss_table: Callable[[np.ndarray, np.ndarray], np.ndarray]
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
    size = prospect.probabilities.shape[1]
    offsets = np.arange(size, dtype=np.float32) - beam[:, None].astype(np.float32)
    offsets -= prospect.wraps * size * np.rint(offsets / size)
    # The codebook is cut into stretches a lobe wide, numbered through all rows. Three are the served lobe's.
    apart = np.rint(offsets / np.maximum(1.5 * prospect.width, 1)).astype(int)
    stretches = apart + size + 2 * size * np.arange(len(beam))[:, None]
    regret = regret * (1 - 1 / (1 + settings.SEARCH_WINDOW * prospect.depth)) + _at_stake(prospect, beam)
    regret *= (np.abs(apart) > 1) & ~_touched(stretches, pending)
    nearby = _worth_nearby(prospect, beam, offsets, allowance) + 1e-6 * prospect.probabilities
    return Bids(nearby, _worth_searching(regret, beam, offsets, stretches), regret, stretches)


def best_probes(worth: np.ndarray, allowance: Allowance) -> np.ndarray:
    """(n, beams) bool: those that are worth their price, within the allowance."""
    count = (worth > allowance.price).sum(axis=1, keepdims=True)
    count = np.minimum(np.maximum(count, allowance.fewest), allowance.most)
    probes = np.zeros(worth.shape, bool)
    probes[np.arange(len(worth))[:, None], np.argsort(-worth, axis=1, kind="stable")] = (
        np.arange(worth.shape[1]) < count
    )
    return probes


def _worth_nearby(
    prospect: Prospect, beam: np.ndarray, offsets: np.ndarray, allowance: Allowance
) -> np.ndarray:
    """(n, beams) what each probe around the likely beams adds to those picked before it, greedily.

    Teaching is a Kalman update. Over the likely beams i, reading j is  level - table[j, i] + noise,  and a
    probe is worth the expected loss times the share of the direction's variance that it explains.
    """
    probabilities, width = prospect.probabilities, prospect.width
    # Under a lobe narrower than a beam, one beam stays certain while the link drifts to its edge. Only the
    # neighbours show that drift in time, so they are given some of its probability.
    leak = 0.04 * (1.2 - width).clip(0, 0.5) * ~allowance.instant
    probabilities = probabilities + leak * (np.roll(probabilities, 1, 1) + np.roll(probabilities, -1, 1))
    count, size = probabilities.shape
    rows = np.arange(count)
    column = rows[:, None]
    likely = probabilities.argpartition(max(size - CANDIDATES, 0), axis=1)[:, -CANDIDATES:]
    flanks = beam[:, None] + np.rint(_FLANKS * np.maximum(width, 1)).astype(int)
    flanks = np.where(prospect.wraps, flanks % size, flanks.clip(0, size - 1))
    candidates = np.concatenate([beam[:, None], likely, flanks], axis=1)
    of_likely, table = probabilities[column, likely], prospect.loss_table(candidates, likely)
    shares = of_likely / of_likely.sum(axis=1, keepdims=True)
    directions = (offsets[column, likely] / (width + 1)).clip(-1.5, 1.5)
    # Square-root form: a row's squared length is a variance. The last row is the direction's.
    deviations = np.concatenate([table, directions[:, None]], axis=1)
    means = deviations @ shares[:, :, None]
    # Two more unknowns bear on every reading: the level, and how steep the lobe really is.
    unknowns = [np.full_like(means, settings.LEVEL_SPREAD), settings.LOBE_SPREAD * means]
    roots = np.concatenate([(deviations - means) * np.sqrt(shares)[:, None], *unknowns], axis=2)
    roots[:, -1, -2:] = 0
    at_stake = (of_likely * table[:, 0]).sum(axis=1, keepdims=True)
    a_variance = (
        settings.TEACHING_WORTH * at_stake / (np.square(roots[:, -1]).sum(axis=1, keepdims=True) + 1e-6)
    )
    noise = np.square(prospect.noise) + np.square(settings.LOBE_SPREAD * means[:, :-1, 0]) + 0.02
    # An exact reading teaches wherever it is taken, so little is left to gain by choosing it for that.
    a_variance *= np.where(allowance.instant, np.minimum(prospect.noise / settings.EXACT_NOISE, 1), 1)
    # Unless the strongest probe is served at once, only a gain that stands out of the noise is won.
    margin = np.where(allowance.instant, 0, 2 + 2 * prospect.noise).astype(np.float32)[..., None]

    worth, least = np.zeros(probabilities.shape, np.float32), table[:, :1]
    ceiling, free = np.full(count, np.inf, np.float32), np.ones(candidates.shape, bool)
    for picked in range(min(int(allowance.most.max()), candidates.shape[1])):
        variances = np.einsum("nck,nck->nc", roots[:, :-1], roots[:, :-1]) + noise
        gains = a_variance * np.square(roots[:, :-1] @ roots[:, -1, :, None])[..., 0] / variances
        gains += (np.maximum(least - table - margin, 0) @ of_likely[:, :, None])[..., 0]
        # The served beam goes first where the strongest probe is served, or where only the level is checked.
        if not picked:
            gains[:, 0] += 1e3 * (allowance.instant[:, 0] | (gains.max(axis=1) < settings.SWITCH_COST))
        best = (gains * free - ~free).argmax(axis=1)
        ceiling = np.minimum(gains[rows, best] * free[rows, best], ceiling) * 0.999
        chosen = candidates[rows, best]
        worth[rows, chosen] = np.maximum(worth[rows, chosen], ceiling + 1e-5)
        if ((ceiling < allowance.price[:, 0]) & (picked + 1 >= allowance.fewest[:, 0])).all():
            break
        free &= candidates != chosen[:, None]
        least = np.minimum(least, table[rows, best, None])
        root, variance = roots[rows, best], variances[rows, best, None]
        roots = (
            roots
            - (roots @ root[:, :, None])
            * (root / (variance + np.sqrt(variance * noise[rows, best, None])))[:, None]
        )
    return worth


def _at_stake(prospect: Prospect, beam: np.ndarray) -> np.ndarray:
    """(n, beams) the served beam's expected loss, shared out among the beams that may be better."""
    everywhere = np.arange(prospect.losses.shape[1])[None]
    shares = prospect.probabilities * prospect.loss_table(beam[:, None], everywhere)[:, 0]
    # The table takes the served beam for dead if another path is best, which overstates the sum.
    expected = prospect.losses[np.arange(len(beam)), beam, None]
    return shares * np.minimum(expected / (shares.sum(axis=1, keepdims=True) + 1e-9), 1)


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
    found = np.flatnonzero(totals > 0)
    middles = np.bincount(stretches.ravel(), (regret * offsets).ravel())[found] / totals[found]
    rows, worth = found // (2 * size), np.zeros(offsets.shape, np.float32)
    worth[rows, (beam[rows] + np.rint(middles).astype(int)) % size] = totals[found]
    return worth
