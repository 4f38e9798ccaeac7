"""Scores runs against the drives' sweeps. Loss is 10 log10(best power / chosen power), in dB."""

import copy
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from pydantic import Field

from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.splits import episode_of
from beam_tracking_ros.evaluation.replay import Run
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.forecast import TOP_BEAMS
from beam_tracking_ros.tracking.losses import losses_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.policy import Policy

GOOD_LOSS, OUTAGE_LOSS = 1.0, 3.0  # dB
DBA_REACH = 5  # beams
RESAMPLES = 1000
_SCORED = ("beams", "served", "probes", "in_hand", "covered", "confidence", "mismatch", "blocked")  # of a Run

Scores = dict[str, Any]


class Airtime(Settings):
    probe_seconds: float = Field(
        5e-3 / 64, ge=0, description="airtime of one probe; 5G sweeps 64 beams in 5 ms"
    )
    snr: float = Field(20.0, description="dB on the best beam, for the throughput")


def true_losses(drive: Drive) -> np.ndarray:
    """(slots, beams) dB; NaN rows where there is no sweep. A hole in a sweep counts as its weakest beam."""
    losses = losses_of(drive.truth)
    losses = np.where(np.isnan(losses), np.fmax.reduce(losses, axis=1, keepdims=True), losses)
    return np.where(drive.swept[:, None], losses, np.nan)


def is_scorable(drive: Drive) -> bool:
    return bool(drive.powers.size and (drive.true_best >= 0).any())


def served_losses(run: Run) -> np.ndarray:
    """(slots,) dB of the beam in use, whether or not the slot counts."""
    return true_losses(run.drive)[np.arange(len(run.drive)), run.served]


def counted_slots(runs: Sequence[Run], policy: Policy) -> np.ndarray:
    """Whose loss counts, over all the runs' slots."""
    return np.concatenate([run.in_hand for run in runs]) | (policy.mode == "none")


def mean(values: np.ndarray) -> float | None:
    values = values[np.isfinite(values)]
    return float(values.mean()) if len(values) else None


def interval(values: np.ndarray, episodes: np.ndarray) -> list[float] | None:
    """The mean's 95% bootstrap interval. Whole episodes are drawn, as their slots are not independent."""
    known = np.isfinite(values)
    _, groups = np.unique(episodes[known], return_inverse=True)
    sums, counts = np.bincount(groups, values[known]), np.bincount(groups)
    if len(counts) < 2:
        return None
    random = np.random.default_rng(0)
    resamples = min(RESAMPLES, max(200, 200_000 // len(counts)))
    draws = (random.integers(len(counts), size=(resamples // 10, len(counts))) for _ in range(10))
    means = np.concatenate([sums[draw].sum(axis=1) / counts[draw].sum(axis=1) for draw in draws])
    return np.percentile(means, [2.5, 97.5]).tolist()


def chance_of(gains: np.ndarray) -> float:
    """How often two equally good rules would differ by as much, from each episode's gain of one of them.

    Then each gain would as likely have had the other sign, so the signs are drawn anew: a paired permutation
    test. It assumes no distribution, and n episodes cannot give less than 2 / 2^n.
    """
    if 2 ** len(gains) <= RESAMPLES:
        signs = np.array(list(product((-1, 1), repeat=len(gains))))
    else:
        signs = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (RESAMPLES, len(gains)))
    return float(np.mean(np.abs(signs @ gains) >= abs(gains.sum()) * (1 - 1e-9)))


class Scorer:
    """Holds the truth of some drives, to score any number of runs on them."""

    def __init__(self, drives: Sequence[Drive], codebook: Codebook, step: float, airtime: Airtime) -> None:
        self._codebook, self._period, self._airtime = codebook, median_step(drives), airtime
        self._drives, self._step = drives, step
        lengths = [len(drive) for drive in drives]
        self._starts = np.cumsum(lengths) - lengths
        numbers = {key: number for number, key in enumerate(dict.fromkeys(map(episode_of, drives)))}
        self._episodes = np.repeat([numbers[episode_of(drive)] for drive in drives], lengths)
        self._first = np.isin(np.arange(sum(lengths)), self._starts)
        self._losses = np.concatenate([true_losses(drive) for drive in drives])
        self._best = np.concatenate([drive.true_best for drive in drives])
        self._ahead = self._slots_ahead(step)

    def at_step(self, step: float) -> "Scorer":
        """For a rule whose horizons are so many seconds apart."""
        other = copy.copy(self)
        other._step, other._ahead = step, self._slots_ahead(step)
        return other

    def _slots_ahead(self, step: float) -> np.ndarray:
        ahead = zip((drive.frames_ahead(step) for drive in self._drives), self._starts, strict=True)
        return np.concatenate([np.where(own >= 0, own + start, -1) for own, start in ahead])

    def __call__(self, runs: Sequence[Run], policy: Policy, counted: np.ndarray | None = None) -> Scores:
        """`runs` follow the drives' order. `counted` marks the slots whose loss counts.

        By default those are the slots that have a report in hand, and all of them without feedback.
        """
        joined = {name: np.concatenate([getattr(run, name) for run in runs]) for name in _SCORED}
        counted = counted_slots(runs, policy) if counted is None else counted
        informed = counted
        if policy.probing:  # an instant opening sweep settles its own slot's beam, but not its forecast
            informed = counted & ~self._first
        horizons = [
            self._horizon(horizon, joined, informed, counted if policy.probing and not horizon else None)
            for horizon in range(HORIZONS)
        ]
        unused = sum((run.unused_reports for run in runs), Counter[str]())
        link = self._link(joined, informed, counted, policy) | {"unused_reports": dict(unused)}
        return {"feedback": policy.feedback, "step": self._step, "horizons": horizons, "link": link}

    def _horizon(
        self, horizon: int, joined: dict[str, np.ndarray], informed: np.ndarray, served: np.ndarray | None
    ) -> Scores:
        """The loss is that of the forecast's first beam, or of the beam in use in the `served` slots."""
        ahead = self._ahead[:, horizon]
        known = (ahead >= 0) & (self._best[ahead] >= 0)
        rows, chosen_in = (
            np.flatnonzero(known & each) for each in (informed, informed if served is None else served)
        )
        chosen = joined["beams"][:, horizon, 0] if served is None else joined["served"]
        losses = self._losses[ahead[chosen_in], chosen[chosen_in]]
        beams, best = joined["beams"][rows, horizon], self._best[ahead[rows]]
        hits = np.cumsum(beams == best[:, None], axis=1).astype(float)
        ranks = self._codebook.ranks
        apart = np.abs(self._codebook.rank_difference(ranks[beams[:, :3]], ranks[best][:, None]))
        misses = np.minimum.accumulate(np.minimum(apart / DBA_REACH, 1), axis=1)
        return {
            "horizon": horizon,
            "frames": len(losses),
            "loss_db": mean(losses),
            "loss_db_interval": interval(losses, self._episodes[chosen_in]),
            "top_k": [mean(hits[:, min(k, hits.shape[1] - 1)]) for k in range(TOP_BEAMS)],
            "top_1_interval": interval(hits[:, 0], self._episodes[rows]),
            "dba": mean(1 - misses.mean(axis=1)),
        }

    def _link(
        self, joined: dict[str, np.ndarray], informed: np.ndarray, counted: np.ndarray, policy: Policy
    ) -> Scores:
        """How the served beams did, and at what cost."""
        served = joined["served"]
        losses = np.where(counted, self._losses[np.arange(len(served)), served], np.nan)
        known, labelled = np.isfinite(losses), informed & (self._best >= 0)
        probes = joined["probes"] if policy.mode != "best" else np.full(len(served), self._codebook.size)
        opening = self._first & policy.probing
        held = counted & np.roll(counted, 1) & ~self._first  # this slot and the one before both count
        snr = 10 ** (self._airtime.snr / 10)
        free = np.clip(1 - probes * self._airtime.probe_seconds / self._period, 0, 1)
        right = (joined["beams"][:, 0, 0] == self._best)[labelled]
        bins = np.minimum(joined["confidence"][labelled] * 10, 9).astype(int)
        gaps = np.abs(np.bincount(bins, right - joined["confidence"][labelled].astype(float)))
        hits = np.where(counted & (self._best >= 0), served == self._best, np.nan)
        return {
            "loss_db": mean(losses),
            "served_top_1": mean(hits),
            "by_episode": {"loss_db": self._shares(losses), "served_top_1": self._shares(hits)},
            "within_1_db": mean((losses[known] <= GOOD_LOSS) * 1.0),
            "outage": mean((losses[known] > OUTAGE_LOSS) * 1.0),
            "probes_per_frame": mean(probes[~self._first] * 1.0),
            "opening_probes_per_drive": float(probes[opening].sum() / self._first.sum()),
            "switches_per_frame": mean((served != np.roll(served, 1))[held] * 1.0),
            "recovery_seconds": self._recovery(losses),
            "candidate_coverage": mean(joined["covered"][labelled] * 1.0),
            "calibration_error": float(gaps.sum() / len(right)) if len(right) else None,
            "throughput": mean(free * np.log2(1 + snr * 10 ** (-losses / 10)) / np.log2(1 + snr)),
            "mismatch_share": mean(joined["mismatch"] * 1.0),
            "blocked_share": mean(joined["blocked"] * 1.0),
        }

    def _shares(self, values: np.ndarray) -> list[float]:
        """What each episode adds to the mean of the known `values`."""
        return (
            np.bincount(self._episodes, np.nan_to_num(values)) / max(np.isfinite(values).sum(), 1)
        ).tolist()

    def _recovery(self, losses: np.ndarray) -> float | None:
        """Mean time from the start of an outage until the link is within 1 dB again, or the drive ends."""
        slots = np.arange(len(losses))
        last_good = np.maximum.accumulate(np.where((losses <= GOOD_LOSS) | self._first, slots, 0))
        last_outage = np.maximum.accumulate(np.where(losses > OUTAGE_LOSS, slots, -1))
        down = last_outage > last_good
        outages = (down & ~np.roll(down, 1)).sum()
        return float(down.sum() / outages * self._period) if outages else None
