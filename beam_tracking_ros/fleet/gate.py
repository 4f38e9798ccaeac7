"""Decides whether a candidate may replace the current model: on held-out drives, site by site."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.splits import episode_of, in_parts, unlearnt
from beam_tracking_ros.evaluation.metrics import Airtime, Scorer, is_scorable
from beam_tracking_ros.evaluation.replay import ModelSystem, codebook_of, read_for, replay
from beam_tracking_ros.fleet.store import digest
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.card import KnownSite
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy

HELD_OUT_EVERY = 5  # episodes
FEWEST_EPISODES = 3  # a site with fewer is cut into time blocks


Trials = dict[str, list[Drive]]  # each site's held-out drives


def split_sites(drives: Sequence[Drive], current: Model | None) -> tuple[list[Drive], Trials]:
    """The drives to learn from, and those held out. Order and file names make no difference."""
    learning, trials = [], {}
    for name, own in _by_site(drives).items():
        if len(set(map(episode_of, own))) < FEWEST_EPISODES:
            own = in_parts(own, FEWEST_EPISODES)
        episodes: dict[object, list[Drive]] = {}
        for drive in own:
            episodes.setdefault(episode_of(drive), []).append(drive)
        fresh = set(map(episode_of, unlearnt(own, current.card.learnt_from if current else ())))
        scorable = [key for key, parts in episodes.items() if any(map(is_scorable, parts))]
        pool = [key for key in scorable if key in fresh] or scorable
        pool.sort(key=lambda key: digest(repr(min(each.span for each in episodes[key])).encode()))
        held = pool[: min(math.ceil(len(scorable) / HELD_OUT_EVERY), len(episodes) - 1)]
        learning += [drive for drive in own if episode_of(drive) not in held]
        trials[name] = [drive for key in held for drive in episodes[key] if is_scorable(drive)]
    return learning, trials


def compare(
    candidate: Model,
    current: Model | None,
    trials: Trials,
    policy: Policy,
    tolerance: float,
    site: Site,
    topics: dict[str, str] | None = None,
) -> dict[str, Any]:
    """Plain values, for the model's card. `site` and `topics` are what the drives were read with."""
    sites = {}
    for name, drives in trials.items():
        if not drives:
            continue
        ours, theirs, seen = _score(candidate, drives, policy), None, False
        if current is not None:
            same_inputs = current.card.input_signature == candidate.card.input_signature
            own = drives if same_inputs else read_for(current, drives, site, topics)
            theirs = _score(current, own, policy)
            seen = len(unlearnt(drives, current.card.learnt_from)) < len(drives)
        measure = "miss_rate" if ours["loss_db"] is None else "loss_db"  # bare labels tell no loss
        sites[name] = {
            "drives": [drive.span for drive in drives],
            "frames": ours["frames"],
            "seen_by_current": seen,
            "measure": measure,
            "candidate": ours[measure],
            "current": theirs and theirs[measure],
            "no_worse": theirs is None or ours[measure] <= theirs[measure] + tolerance,
        }
    return {
        "against": current and current.name,
        "feedback": policy.feedback,
        "tolerance": tolerance,
        "sites": sites,
        "not_compared": [name for name in trials if name not in sites],
        "no_worse": all(each["no_worse"] for each in sites.values()),
    }


def _score(model: Model, drives: list[Drive], policy: Policy) -> dict[str, Any]:
    system = ModelSystem(model)
    scorer = Scorer(drives, codebook_of(drives[0], model), system.step(drives), Airtime())
    # First slots count too: a vehicle that seldom sweeps records little else.
    scores = scorer(replay(system, drives, policy), policy, np.ones(sum(map(len, drives)), bool))
    link = scores["link"]
    return {
        "frames": scores["horizons"][0]["frames"],
        "loss_db": link["loss_db"],
        "miss_rate": 1 - link["served_top_1"],
    }


def _by_site(drives: Sequence[Drive]) -> dict[str, list[Drive]]:
    sites: list[tuple[KnownSite, list[Drive]]] = []
    for drive in drives:
        own = next((own for known, own in sites if known.matches(drive.site) is not False), None)
        if own is None:
            place = None if drive.site.simulated else drive.site.base_station
            sites.append((KnownSite(name=drive.site.name, base_station=place), own := []))
        own.append(drive)
    named: dict[str, list[Drive]] = {}
    for _, own in sites:
        name = _site_name(own[0].site)
        named[f"{name} ({len(named)})" if name in named else name] = own
    return named


def _site_name(site: Site) -> str:
    if site.name is None and site.base_station is not None:
        return f"{site.base_station[0]:.4f}, {site.base_station[1]:.4f}"
    return site.name or "unnamed"
