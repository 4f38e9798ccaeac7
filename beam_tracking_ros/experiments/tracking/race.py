"""One cell of the comparison: all networks trained on one matrix of one bag, and scored on the same slots."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.splits import unlearnt
from beam_tracking_ros.evaluation.comparison import (
    BEST,
    BLIND,
    NEAREST_POSITION,
    SWEEP_EVERY_SLOT,
    Comparison,
)
from beam_tracking_ros.evaluation.metrics import Scores, counted_slots, interval
from beam_tracking_ros.evaluation.replay import ModelSystem
from beam_tracking_ros.experiments.tracking.own_outputs import OwnOutputs
from beam_tracking_ros.experiments.tracking.terms import Size, episodes_of, first_share
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model, load_model

OURS, PAPER_TRACKER, OWN_OUTPUTS = "tracker", "paper-tracker", "paper-tracker, own outputs"
SELECTORS = ("paper-selection", "salehi")
PAPER_PRESETS = (PAPER_TRACKER, *SELECTORS)
STRIPS = {"voxels": "voxel_strip", "coordinates": "coordinate_strip"}  # what ours takes of each matrix
CURVE_SHARES = (1 / 8, 1 / 2, 1)  # of the training episodes


@dataclass
class Race:
    matrix: str
    training: Sequence[Drive]
    validation: Sequence[Drive]
    test: Sequence[Drive]
    size: Size
    stem: Path  # of its model files

    def model(self, preset: str, share: float = 1) -> Model:
        """Trained on the first `share` of the training episodes, unless its file is there."""
        from beam_tracking_ros.learning.training import train_to_file

        training = first_share(self.training, share)
        path = self.stem.with_name(f"{self.stem.name}-{preset}-{len(episodes_of(training))}episodes.beam")
        if not path.exists():
            view = STRIPS[self.matrix] if preset == OURS else self.matrix
            terms = {"matrix": self.matrix, "position": True, "epochs": self.size.epochs}
            settings = TrainingSettings.model_validate(terms | {"preset": preset, "steps": self.size.steps})
            train_to_file(_with_view(training, view), settings, path, _with_view(self.validation, view))
        model = load_model(path)
        learnt = model.card.learnt_from
        if unlearnt(training, learnt) or len(unlearnt(self.test, learnt)) < len(self.test):
            raise InputError(f"{path} was trained on another bag: delete it, or choose another --out")
        return model

    def scores(self) -> dict[str, dict[str, Scores]]:
        """By feedback and name. Each rival's "gain" is by how much ours is ahead of it, on that feedback."""
        models = {preset: self.model(preset) for preset in (OURS, *PAPER_PRESETS)}
        comparison = Comparison(load_model(UNTRAINED), median_step(self.test), self.test, self.training)
        window = models[PAPER_TRACKER].card.training["settings"]["history"]
        runs = {
            "best": {name: comparison.run(ModelSystem(models[name]), BEST) for name in (OURS, PAPER_TRACKER)},
            "none": {name: comparison.run(ModelSystem(models[name]), BLIND) for name in (OURS, *SELECTORS)},
        }
        runs["none"][OWN_OUTPUTS] = comparison.run(OwnOutputs(models[PAPER_TRACKER], window), BEST)
        counted, scores = counted_slots(runs["best"][OURS], BEST), {}
        for policy in (BEST, BLIND):
            # As in the paper, the first beam of the forecast counts, though ours may wait before it switches.
            scores[policy.feedback] = {
                name: comparison.score([replace(r, served=r.beams[:, 0, 0]) for r in own], policy, counted)
                for name, own in runs[policy.feedback].items()
            }
        for name, own in comparison.baselines(BEST).items():
            if name != SWEEP_EVERY_SLOT:
                scores["none" if name == NEAREST_POSITION else "best"][name] = own
        for group in scores.values():
            for name in group.keys() - {OURS}:
                group[name]["gain"] = gain_over(group[name], group[OURS])
        return scores

    def learning_curve(self) -> dict[str, float]:
        """The paper's tracker's top-1 on the validation drives, by the number of episodes that trained it."""
        curve = {}
        for share in CURVE_SHARES:
            errors = self.model(PAPER_TRACKER, share).card.training["validation"][PAPER_TRACKER]
            curve[str(len(episodes_of(first_share(self.training, share))))] = 1 - min(errors)
        return curve

    def digests(self) -> dict[str, int]:
        """Of the models, which are trained where their files are missing."""
        return {
            preset: zlib.crc32(b"".join(self.model(preset).file.graphs.values()))
            for preset in (OURS, *PAPER_PRESETS)
        }


def gain_over(rival: Scores, ours: Scores) -> dict[str, dict[str, Any] | None]:
    """dB less lost, and the share of slots more on the best beam, each paired by episode."""
    gains: dict[str, dict[str, Any] | None] = {}
    for name, figure, sign in (("loss_db", "loss_db", -1), ("top_1", "served_top_1", 1)):
        mine, theirs = (np.array(each["link"]["by_episode"][figure]) for each in (ours, rival))
        ahead = sign * (mine - theirs) * len(mine)
        gain = {"mean": float(ahead.mean()), "interval": interval(ahead, np.arange(len(ahead)))}
        gains[name] = None if ours["link"][figure] is None else gain
    return gains


def _with_view(drives: Sequence[Drive], view: str) -> list[Drive]:
    return [replace(d, spilled=[{view: f[view]} if view in f else {} for f in d.spilled]) for d in drives]
