"""The parts of the few-shot experiment. They share the trainings that they have in common."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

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


def run_parts(
    drives: Sequence[Drive],
    parts: Sequence[str],
    layout: str | None,
    settings: TrainingSettings,
    paper: Sequence[TrainingSettings],
) -> Figures:
    """`paper` has the sizes of the paper's network to try, from the smallest."""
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


def _size(settings: TrainingSettings) -> str:
    size = settings.paper_few_shot
    return f"side {size.side}, width {size.width}" + (f", {settings.steps} steps" if settings.steps else "")


@dataclass
class _Study:
    drives: Sequence[Drive]
    settings: TrainingSettings
    paper: Sequence[TrainingSettings]
    workers: Workers
    left_out: str

    def protocol(self) -> Figures:
        rows = {name: dict(figures) for name, figures in self._compared.items()}
        sizes = {
            _size(each): methods.train_paper(self._main, each, self.workers, watch=True)
            for each in self.paper
        }
        chosen = max(sizes.values(), key=lambda each: each.validation)
        rows |= {PAPER: chosen.figures, OURS + ZERO_SHOT: self._main.score(self._ours[0].zero_shot)}
        rows |= {PAPER + ZERO_SHOT: chosen.zero_shot} | methods.references(self._main)
        return {
            "rows": rows,
            "curves": {OURS: self._ours[1], PAPER: chosen.curve},
            "sizes": {name: each.figures | {"validation": each.validation} for name, each in sizes.items()},
            "test_passes": len(set(self._main.corpus.episode_of[self._main.test])),
        }

    def sensors(self) -> Figures:
        alone = {
            sensor: methods.train_ours(self._main, [view], self.settings, self.workers)[0]
            for sensor, view in VIEW_OF_SENSOR.items()
            if view in self._views
        }
        return {
            "rows": {
                name: self._main.score(each) for name, each in (alone | {"fusion": self._ours[0]}).items()
            }
        }

    def modules(self) -> Figures:
        """At the smallest size."""
        rows, usual = {}, self.paper[0]
        for kind in ("transformers", "convolutions"):
            for count in MODULE_COUNTS:
                size = usual.paper_few_shot.model_copy(update={kind: count})
                settings = usual.model_copy(update={"paper_few_shot": size})
                rows[f"{count} {kind}"] = methods.train_paper(self._main, settings, self.workers).figures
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
    def _compared(self) -> dict[str, Figures]:
        return self._compare(self._ours[0])

    def _compare(self, encoded: Encoded) -> dict[str, Figures]:
        episodes = min(self.settings.steps or methods.META_EPISODES, methods.META_EPISODES)
        by_shots = {f"{shots}-shot": methods.against_baselines(encoded, shots, episodes) for shots in SHOTS}
        return {name: {shots: each[name] for shots, each in by_shots.items()} for name in by_shots["1-shot"]}
