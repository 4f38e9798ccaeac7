"""The probing rule, on beliefs whose right answer is plain."""

from itertools import combinations

import numpy as np

from beam_tracking_ros.tracking.lines.probing import Allowance, Prospect, best_probes, bids_for
from beam_tracking_ros.tracking.lines.serving import ServedBeam

BEAMS, WIDTH = np.arange(64), 3.0
TABLE = np.minimum(4.3 * np.square(np.subtract.outer(BEAMS, BEAMS) / WIDTH), 10).astype(np.float32)


def probes(weights, fewest=1, most=64, instant=False, pending=(), regret=None):
    regret = np.zeros((1, 64), np.float32) if regret is None else regret
    probabilities = (weights / weights.sum()).astype(np.float32)[None]
    losses, one = probabilities @ TABLE, np.ones((1, 1), np.float32)
    prospect = Prospect(
        probabilities,
        losses,
        TABLE[:1],
        WIDTH * one,
        10 * one,
        one * (not instant),
        one < 0,
    )
    allowance = Allowance(
        fewest * one, most * one, (0.075 if most > fewest else np.inf) * one, instant * one > 0
    )
    bids = bids_for(prospect, losses.argmin(axis=1), allowance, np.isin(BEAMS, pending)[None], regret)
    chosen = best_probes(np.maximum(bids.nearby, bids.searching), allowance)
    regret[:] = bids.regret_after(chosen)
    return np.flatnonzero(chosen)


def bump(centre, spread):
    return np.exp(-np.square((BEAMS - centre) / spread) / 2) + 1e-9


def test_for_an_instant_radio_the_probes_come_close_to_the_best_set():
    random = np.random.default_rng(0)
    ours, best = [], []
    for _ in range(20):
        weights = np.r_[np.zeros(20), random.dirichlet(np.full(10, 0.3)), np.zeros(34)]
        ours.append(weights @ TABLE[:, probes(weights, 3, 3, instant=True)].min(axis=1))
        best.append(min(weights @ TABLE[:, each].min(axis=1) for each in combinations(range(20, 30), 3)))
    assert np.mean(ours) < 1.6 * np.mean(best)


def test_a_noisy_radio_is_asked_for_both_flanks():
    left, right = probes(bump(30, 1.2), 2, 2)
    assert 25 <= left <= 28 and 32 <= right <= 35


def test_a_certain_link_is_only_checked():
    assert probes(bump(30, 0.1)).tolist() == [30]


def test_a_lost_link_is_searched_for_a_lobe_at_a_time_and_not_twice():
    searched = probes(np.ones(64))
    assert len(searched) < 24
    assert np.diff(searched).max() <= 3 * WIDTH and np.ptp(searched) > 48
    assert len(probes(np.ones(64), pending=BEAMS)) < len(searched) / 2


def test_a_slight_doubt_leads_to_a_look_from_time_to_time():
    regret, belief = np.zeros((1, 64), np.float32), bump(20, 0.3) + 0.002 * bump(50, 0.3)
    looks = [50 in probes(belief, regret=regret) for _ in range(40)]
    assert not looks[0] and 4 <= sum(looks) <= 15


def test_a_near_tie_causes_no_switch():
    served, losses = ServedBeam(), np.array([[0.2, 0.25, 2.0], [0.27, 0.25, 2.0], [0.6, 0.25, 2.0]])
    assert [served.choose(each, 0.1) for each in losses] == [0, 0, 1]
