"""Evaluates models beside the baselines, on the same slots and through the same radio."""

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.common.progress import progress_bar
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.splits import episode_of
from beam_tracking_ros.evaluation.alpha_beta import AlphaBeta
from beam_tracking_ros.evaluation.baselines import Baseline, NearestPosition, PlainRule, RepeatLast, RuleSetup
from beam_tracking_ros.evaluation.metrics import Airtime, Scorer, Scores, counted_slots
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.evaluation.replay import Run, System, codebook_of, replay
from beam_tracking_ros.tracking.filter.order import rank_order
from beam_tracking_ros.tracking.inputs.geometry import link_place
from beam_tracking_ros.tracking.model.card import KnownSite
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy

REPEAT_LAST, NEAREST_POSITION, SWEEP_EVERY_SLOT = "repeat-last-beam", "nearest-position", "sweep-every-slot"
PERIODIC_SWEEP, NEIGHBOURS, ALPHA_BETA = "periodic-sweep", "neighbours", "alpha-beta"
ADAPTIVE = ", adaptive"  # ends the name of a model's curve under that feedback
CURVE_PROBES = (1, 2, 3, 5, 8)
CURVE_TOLERANCES = (4, 1, 0.25)  # times the default
CURVE_SLOTS = 1000  # for each point of a curve, since a point is a whole closed-loop run
CURVE_DRIVES = 8  # that share those slots, where the drives are long
POSITION_FOLDS = 5
BLIND, BEST = Policy(feedback="none"), Policy(feedback="best")


class ProbeCurves(NamedTuple):
    points: dict[str, list[tuple[float, float]]]  # by rule: probes a slot, and loss in dB
    radio: str
    slots: int  # that each point was measured on
    total: int  # of the scored drives

    @property
    def caption(self) -> str:
        sample = f", on {self.slots} of {self.total} slots" if self.slots < self.total else ""
        return f"{self.radio} radio{sample}"


@dataclass
class Comparison:
    """`drives` are scored. `others` are the bags' remaining drives, which nearest-position may learn from."""

    model: Model  # gives the step and the codebook
    step: float
    drives: Sequence[Drive]
    others: Sequence[Drive] = ()
    conditions: Conditions = field(default_factory=Conditions)
    airtime: Airtime = field(default_factory=Airtime)
    own_drives: dict[str, list[Drive]] = field(default_factory=dict)  # `drives`, as read for these systems

    def __post_init__(self) -> None:
        self.codebook = codebook_of(self.drives[0], self.model)
        self.score = Scorer(self.drives, self.codebook, self.step, self.airtime)

    def through(self, conditions: Conditions) -> "Comparison":
        """The same drives through another radio."""
        other = copy.copy(self)
        other.conditions = conditions
        return other

    def run(
        self,
        system: System,
        policy: Policy,
        drives: Sequence[Drive] | None = None,
        advance: Callable[[int], None] = lambda _: None,
    ) -> list[Run]:
        """`advance` is told how many more slots have been played."""
        drives = self.own_drives.get(system.name, self.drives) if drives is None else drives
        return replay(system, drives, policy, self.conditions, advance=advance)

    def baselines(self, policy: Policy, probes: float | None = None) -> dict[str, Scores]:
        """Those that suit the feedback. Under probing they get at least `probes` a slot, like the model."""
        repeating = self.run(self._baseline(REPEAT_LAST, RepeatLast), BEST)
        scores = {REPEAT_LAST: self.score(repeating, BEST)}
        if (runs := self._nearest_position_runs) is not None:
            scores[NEAREST_POSITION] = self.score(runs, BLIND, counted_slots(repeating, policy))
        if policy.probing:
            scores |= self.probing_baselines(policy.probe_count or max(math.ceil(probes or 0), 3))
        else:  # without any report it would have nothing to go by
            scores[ALPHA_BETA] = self._scores(
                ALPHA_BETA, AlphaBeta, BEST if policy.mode == "none" else policy
            )
        sweeping = partial(RepeatLast, sweep_period=1)
        return scores | {
            SWEEP_EVERY_SLOT: self._scores(SWEEP_EVERY_SLOT, sweeping, _probing(self.codebook.size))
        }

    def probing_baselines(self, probes: int) -> dict[str, Scores]:
        rules: dict[str, Callable[[RuleSetup], PlainRule]] = {
            PERIODIC_SWEEP: partial(RepeatLast, sweep_period=max(self.codebook.size // probes, 1)),
            NEIGHBOURS: RepeatLast,
            ALPHA_BETA: AlphaBeta,
        }
        return {name: self._scores(name, make, _probing(probes)) for name, make in rules.items()}

    def thinned(self, slots: int = CURVE_SLOTS) -> "Comparison":
        """On about so many slots: evenly spread drives, and only the middle of a long one."""
        if sum(map(len, self.drives)) <= slots:
            return self
        longest = slots // min(len(self.drives), CURVE_DRIVES)
        count = round(slots / np.mean([min(len(drive), longest) for drive in self.drives]))
        chosen = np.unique(np.linspace(0, len(self.drives) - 1, count).round().astype(int))

        def thin(drives: Sequence[Drive]) -> list[Drive]:
            starts = ((drives[index], max(len(drives[index]) - longest, 0) // 2) for index in chosen)
            return [drive.block(slice(start, start + longest), drive.episode) for drive, start in starts]

        own = {name: thin(drives) for name, drives in self.own_drives.items()}
        return Comparison(self.model, self.step, thin(self.drives), (), self.conditions, self.airtime, own)

    def loss_against_probes(self, systems: Sequence[System]) -> dict[str, list[tuple[float, float]]]:
        """(probes a slot, loss in dB) points of each system and each closed-loop baseline."""
        curves: dict[str, list[Scores]] = {}
        adaptive = [Policy(tolerated_loss=Policy().tolerated_loss * scale) for scale in CURVE_TOLERANCES]
        with progress_bar() as bar:
            for policy in bar.track(
                [*map(_probing, CURVE_PROBES), *adaptive], description="Loss against probes"
            ):
                count = policy.probe_count
                scores = {
                    system.name + ("" if count else ADAPTIVE): self.score(self.run(system, policy), policy)
                    for system in systems
                }
                for name, own in (scores | (self.probing_baselines(count) if count else {})).items():
                    curves.setdefault(name, []).append(own)
        points = {
            name: [(each["link"]["probes_per_frame"], each["horizons"][0]["loss_db"]) for each in curve]
            for name, curve in curves.items()
        }
        return {name: [point for point in curve if None not in point] for name, curve in points.items()}

    def _baseline(self, name: str, make: Callable[[RuleSetup], PlainRule]) -> Baseline:
        return Baseline(name, make, self.model, self.step)

    def _scores(self, name: str, make: Callable[[RuleSetup], PlainRule], policy: Policy) -> Scores:
        return self.score(self.run(self._baseline(name, make), policy), policy)

    @cached_property
    def _nearest_position_runs(self) -> list[Run] | None:
        """It learns from the other drives, else the other scored episodes, else the model's supports."""
        if not any(np.isfinite(drive.motion[:, 0]).any() for drive in self.drives):
            return None
        episodes = {key: number for number, key in enumerate(dict.fromkeys(map(episode_of, self.drives)))}
        enough_others = sum(map(len, self.others)) >= sum(map(len, self.drives))
        # Supports may come from noisier sensors than these drives, so they are the last resort.
        sites = (self.model.site_index(drive.site, self.codebook) for drive in self.drives)
        mapped = len(episodes) < 2 * POSITION_FOLDS and not self.others
        mapped = mapped and all(index is not None and len(self.model.site_maps[index]) for index in sites)
        folds = 1 if enough_others or mapped else min(POSITION_FOLDS, len(episodes))
        if folds == 1 and not (self.others or mapped):
            return None
        runs: dict[int, Run] = {}
        for fold in range(folds):
            scored = [drive for drive in self.drives if episodes[episode_of(drive)] % folds == fold]
            known = [*self.others, *(d for d in self.drives if episodes[episode_of(d)] % folds != fold)]
            system = self._baseline(NEAREST_POSITION, _PositionVote(self.model, known))
            runs |= {id(run.drive): run for run in self.run(system, BLIND, scored)}
        return [runs[id(drive)] for drive in self.drives]


def _probing(count: int) -> Policy:
    return Policy(feedback=f"probe:{count}")


@dataclass
class _PositionVote:
    model: Model
    known: Sequence[Drive]

    def __call__(self, setup: RuleSetup) -> NearestPosition:
        drive, codebook = setup.drive, setup.codebook
        extractor = self.model.extractor(drive.site, codebook)
        here = KnownSite(name=drive.site.name, base_station=drive.site.base_station)
        known = [other for other in self.known if here.matches(other.site) is not False and other.powers.size]
        index = self.model.site_index(drive.site, codebook)
        if known:
            places = np.concatenate([other.motion for other in known])
            yaws = [extractor.array_yaw if d.site.array_yaw is None else d.site.array_yaw for d in known]
            yaw_of = np.repeat(np.nan_to_num(np.array(yaws, float)), [len(other) for other in known])
            places = link_place(places, yaw_of, extractor.array_on_vehicle)
            best = np.concatenate([other.true_best for other in known])
        elif index is not None:
            site_map = self.model.site_maps[index]
            places, best = site_map.places, rank_order(codebook)[site_map.codes.argmin(axis=1)]
        else:
            places, best = np.zeros((0, 2)), np.zeros(0, int)
        usable = np.isfinite(places[:, 0]) & (best >= 0)
        return NearestPosition(setup, places[usable, :2], best[usable], extractor.place)
