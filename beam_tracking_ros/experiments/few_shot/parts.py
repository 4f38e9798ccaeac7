"""The parts of the few-shot experiment. They share the trainings that they have in common."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

import torch

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.experiments.few_shot import methods
from beam_tracking_ros.experiments.few_shot.layout import chosen_layout, new_layout
from beam_tracking_ros.experiments.few_shot.methods import OURS, PAPER, ZERO_SHOT, Curve, Encoded
from beam_tracking_ros.experiments.few_shot.protocol import SHOTS, Figures, Protocol
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.workers import Workers, joined_workers
from beam_tracking_ros.tracking.inputs.sensor_views import VIEW_OF_SENSOR

logger = logging.getLogger(__name__)

MAIN_TENTHS, TENTHS = 7, (1, 3, 5, 7, 9)  # of the episodes that train
MODULE_COUNTS = (2, 3, 4)
SEEDS = 3


def run_parts(
    drives: Sequence[Drive],
    parts: Sequence[str],
    layout: str | None,
    settings: TrainingSettings,
    paper: TrainingSettings,
) -> Figures:
    layout = chosen_layout(drives, layout) if "layout" in parts else None  # refuse before the long work
    results = {}
    with joined_workers() as workers:
        study = _Study(drives, settings, paper, workers, layout or "")
        try:
            for part in dict.fromkeys(parts):
                logger.info("Part '%s'", part)
                torch.set_flush_denormal(True)
                results[part] = getattr(study, part)()
        finally:
            torch.set_flush_denormal(False)
    return results


def _means(runs: Sequence[dict[str, Figures]]) -> dict[str, Figures]:
    return {
        shots: {
            key: None if value is None else fmean(run[shots][key] for run in runs)
            for key, value in figures.items()
        }
        for shots, figures in runs[0].items()
    }


@dataclass
class _Study:
    drives: Sequence[Drive]
    settings: TrainingSettings
    paper: TrainingSettings
    workers: Workers
    left_out: str

    def protocol(self) -> Figures:
        rows = {name: dict(figures) for name, figures in self._compared.items()}
        rows |= {PAPER: self._paper[0], OURS + ZERO_SHOT: self._main.score(self._ours[0].zero_shot)}
        rows |= {PAPER + ZERO_SHOT: self._paper[1]} | methods.references(self._main)
        return {"rows": rows, "curves": {OURS: self._ours[1], PAPER: self._paper[2]}}

    def sensors(self) -> Figures:
        """Means over a few seeds: the camera alone comes closer to fusion than one training can tell."""
        sets = {sensor: [view] for sensor, view in VIEW_OF_SENSOR.items() if view in self._views}
        rows = {}
        for name, views in (sets | {"fusion": self._views}).items():
            encoders = [self._ours[0]] if name == "fusion" else []
            for repeat in range(len(encoders), SEEDS):
                settings = self.settings.model_copy(update={"seed": self.settings.seed + repeat})
                encoders.append(methods.train_ours(self._main, views, settings, self.workers)[0])
            rows[name] = _means([self._main.score(each) for each in encoders])
        return {"rows": rows, "seeds": SEEDS}

    def modules(self) -> Figures:
        rows, usual = {}, self.paper.paper_few_shot
        for kind in ("transformers", "convolutions"):
            for count in MODULE_COUNTS:
                size = usual.model_copy(update={kind: count})
                if size == usual:
                    rows[f"{count} {kind}"] = self._paper[0]
                    continue
                settings = self.paper.model_copy(update={"paper_few_shot": size})
                scorer, _, _ = methods.train_paper(self._main, settings, self.workers)
                rows[f"{count} {kind}"] = self._main.score(scorer)
        return {"rows": rows}

    def shares(self) -> Figures:
        by_share = {}
        for tenths in TENTHS:
            if tenths == MAIN_TENTHS:
                compared = self._compared
            else:
                protocol = Protocol(self.drives, tenths / 10, self.settings.seed)
                encoded, _ = methods.train_ours(protocol, self._views, self.settings, self.workers)
                compared = self._compare(encoded)
            by_share[f"{tenths}/{10 - tenths}"] = compared
        return by_share

    def layout(self) -> Figures:
        return new_layout(self.drives, self.left_out, self.settings, self.workers)

    @cached_property
    def _main(self) -> Protocol:
        return Protocol(self.drives, MAIN_TENTHS / 10, self.settings.seed)

    @cached_property
    def _views(self) -> list[str]:
        return [view for view in self._main.corpus.view_shapes if view in VIEW_OF_SENSOR.values()]

    @cached_property
    def _ours(self) -> tuple[Encoded, Curve]:
        return methods.train_ours(self._main, self._views, self.settings, self.workers, watch=True)

    @cached_property
    def _paper(self) -> tuple[Figures, Figures, Curve]:
        scorer, zero_shot, curve = methods.train_paper(self._main, self.paper, self.workers, watch=True)
        return self._main.score(scorer), self._main.score(zero_shot), curve

    @cached_property
    def _compared(self) -> dict[str, Figures]:
        return self._compare(self._ours[0])

    def _compare(self, encoded: Encoded) -> dict[str, Figures]:
        episodes = min(self.settings.steps or methods.META_EPISODES, methods.META_EPISODES)
        by_shots = {f"{shots}-shot": methods.against_baselines(encoded, shots, episodes) for shots in SHOTS}
        return {name: {shots: each[name] for shots, each in by_shots.items()} for name in by_shots["1-shot"]}
