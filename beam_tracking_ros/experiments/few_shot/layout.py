"""The harder test: a layout that the networks never saw, adapted with five shots a beam."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from beam_tracking_ros.adaptation.adapting import adapted
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.comparison import Comparison
from beam_tracking_ros.evaluation.metrics import Scores
from beam_tracking_ros.evaluation.replay import ModelSystem, codebook_of
from beam_tracking_ros.experiments.few_shot.protocol import Figures, split_drives
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.training import train_model
from beam_tracking_ros.learning.workers import Workers
from beam_tracking_ros.tracking.inputs.sensor_views import VIEW_OF_SENSOR
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy

SHOTS = 5
BLIND = Policy(feedback="none")


def chosen_layout(drives: Sequence[Drive], layout: str | None) -> str:
    """By default the last by name."""
    names = sorted({drive.site.name or "" for drive in drives})
    if len(names) < 2:
        raise InputError(
            f"{drives[0].bag} holds one site: give the bags of several, or leave out the part 'layout'"
        )
    if layout is not None and layout not in names:
        raise InputError(f"{drives[0].bag} has no layout '{layout}': choose one of {', '.join(names)}")
    return layout or names[-1]


def new_layout(drives: Sequence[Drive], layout: str, settings: TrainingSettings, workers: Workers) -> Figures:
    """Half of the layout's episodes are the test. The rival trains on the rest, and on the other layouts."""
    views = set(VIEW_OF_SENSOR.values())
    drives = [
        replace(d, spilled=[{n: each[n] for n in views & set(each)} for each in d.spilled]) for d in drives
    ]
    elsewhere = [drive for drive in drives if (drive.site.name or "") != layout]
    known, test = split_drives([d for d in drives if (d.site.name or "") == layout], 0.5, settings.seed)

    def trained(own: list[Drive], name: str) -> Model:
        file = train_model(own, settings, workers)
        assert file is not None
        return Model(file, name)

    stranger = trained(elsewhere, "not adapted")
    codebook = codebook_of(known[0], stranger)
    models = [
        stranger,
        Model(adapted(stranger, known, codebook, SHOTS), f"{SHOTS} shots a beam"),
        Model(adapted(stranger, known[:2], codebook), "two drives"),
        trained([*elsewhere, *known], "trained there"),
    ]
    unplaced = [replace(drive, motion=drive.motion * np.nan) for drive in test]
    rows: dict[str, Figures] = {}
    for suffix, scored in (("", test), ("_without_gnss", unplaced)):
        comparison = Comparison(stranger, stranger.card.step, scored, known if scored is test else ())
        scores = {
            each.name: comparison.score(comparison.run(ModelSystem(each), BLIND), BLIND) for each in models
        }
        for name, own in (scores | comparison.baselines(BLIND)).items():
            rows.setdefault(name, {}).update({key + suffix: value for key, value in _present(own).items()})
    return {"layout": layout, "test_drives": len(test), "rows": rows}


def _present(scores: Scores) -> Figures:
    now = scores["horizons"][0]
    return {"loss_db": now["loss_db"], "top_1": now["top_k"][0], "interval": now["loss_db_interval"]}
