"""Evaluates models beside the baselines, on the same frames."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.splits import episode_of
from beam_tracking_ros.evaluation.baselines import NearestPosition, PredictorSystem, RepeatLast
from beam_tracking_ros.evaluation.metrics import Airtime, Scorer, Scores, true_best
from beam_tracking_ros.evaluation.replay import Impairments, Run, System, codebook_of, replay
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.evaluation.alpha_beta import AlphaBetaFilter
from beam_tracking_ros.tracking.inputs.features import FeatureExtractor
from beam_tracking_ros.tracking.inputs.geometry import link_place
from beam_tracking_ros.tracking.model.card import KnownSite
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.filter.order import rank_order

REPEAT_LAST, NEAREST_POSITION = "repeat-last-beam", "nearest-position"
PERIODIC_SWEEP, NEIGHBOURS, ALPHA_BETA = "periodic-sweep", "neighbours", "alpha-beta"
CURVE_PROBES = (1, 2, 3, 5, 8)
CURVE_TOLERANCES = (4, 1, 0.25, 0.05)  # times the default
POSITION_FOLDS = 5


@dataclass
class Comparison:
    """`drives` are scored. `others` are the bags' remaining drives, which nearest-position may learn from."""

    model: Model  # gives the step and the codebook
    step: float
    drives: Sequence[Drive]
    others: Sequence[Drive] = ()
    impairments: Impairments = field(default_factory=Impairments)
    airtime: Airtime = field(default_factory=Airtime)
    own_drives: dict[str, list[Drive]] = field(default_factory=dict)  # `drives`, as read for these systems

    def __post_init__(self) -> None:
        self.codebook = codebook_of(self.drives[0], self.model)
        self.score = Scorer(self.drives, self.codebook, self.step, self.airtime)

    def run(self, system: System, policy: Policy, drives: Sequence[Drive] | None = None) -> list[Run]:
        drives = self.own_drives.get(system.name, self.drives) if drives is None else drives
        return replay(system, drives, policy, self.impairments)

    def baselines(self, policy: Policy, probes: float | None = None) -> dict[str, Scores]:
        """Those that suit the feedback. Under probing they get at least `probes` a frame, like the model."""
        best = Policy(feedback="best")
        scores = {REPEAT_LAST: self.score(self.run(self._repeat_last(), best), best)}
        if (runs := self._nearest_position_runs()) is not None:
            scores[NEAREST_POSITION] = self.score(runs, Policy(feedback="none"), policy.mode == "none")
        if policy.probing:
            scores |= self.probing_baselines(policy.probe_count or max(int(np.ceil(probes or 0)), 3))
        return scores

    def probing_baselines(self, probes: int) -> dict[str, Scores]:
        policy = Policy(feedback=f"probe:{probes}")
        last = self._repeat_last()
        systems = {
            PERIODIC_SWEEP: replace(last, sweep_period=max(self.codebook.size // probes, 1)),
            NEIGHBOURS: last,
            ALPHA_BETA: replace(last, make=lambda codebook, *_: AlphaBetaFilter(codebook)),
        }
        return {name: self.score(self.run(system, policy), policy) for name, system in systems.items()}

    def loss_against_probes(self, systems: Sequence[System]) -> dict[str, list[tuple[float, float]]]:
        """(probes a frame, loss in dB) points of each system and each closed-loop baseline."""
        curves: dict[str, list[Scores]] = {}
        for count in CURVE_PROBES:
            for system in systems:
                policy = Policy(feedback=f"probe:{count}")
                curves.setdefault(system.name, []).append(self.score(self.run(system, policy), policy))
            for name, scores in self.probing_baselines(count).items():
                curves.setdefault(name, []).append(scores)
        adaptive = [Policy(tolerated_loss=Policy().tolerated_loss * scale) for scale in CURVE_TOLERANCES]
        for system in systems:
            scored = [self.score(self.run(system, each), each) for each in adaptive]
            curves[f"{system.name}, adaptive"] = scored
        points = {
            name: [(each["link"]["probes_per_frame"], each["horizons"][0]["loss_db"]) for each in curve]
            for name, curve in curves.items()
        }
        return {name: [point for point in curve if None not in point] for name, curve in points.items()}

    def _repeat_last(self) -> PredictorSystem:
        return PredictorSystem(REPEAT_LAST, lambda codebook, *_: RepeatLast(codebook), self.model, self.step)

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
            system = replace(self._repeat_last(), make=_PositionVote(self.model, known))
            runs |= {id(run.drive): run for run in self.run(system, Policy(feedback="none"), scored)}
        return [runs[id(drive)] for drive in self.drives]


@dataclass
class _PositionVote:
    model: Model
    known: Sequence[Drive]

    def __call__(self, codebook: Codebook, extractor: FeatureExtractor, drive: Drive) -> NearestPosition:
        here = KnownSite(name=drive.site.name, base_station=drive.site.base_station)
        known = [other for other in self.known if here.matches(other.site) is not False and other.powers.size]
        index = self.model.site_index(drive.site, codebook)
        if known:
            places = np.concatenate([other.motion for other in known])
            yaws = [extractor.array_yaw if d.site.array_yaw is None else d.site.array_yaw for d in known]
            yaw_of = np.repeat(np.nan_to_num(np.array(yaws, float)), [len(other) for other in known])
            places = link_place(places, yaw_of, extractor.array_on_vehicle)
            best = np.concatenate([true_best(other) for other in known])
        elif index is not None:
            site_map = self.model.site_maps[index]
            places, best = site_map.places, rank_order(codebook)[site_map.codes.argmin(axis=1)]
        else:
            places, best = np.zeros((0, 2)), np.zeros(0, int)
        usable = np.isfinite(places[:, 0]) & (best >= 0)
        return NearestPosition(places[usable, :2], best[usable], codebook.size, extractor.step)
