"""The networks that `train --preset` offers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import nn

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.graphs import export_tracker
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.papers import few_shot as paper_few_shot
from beam_tracking_ros.learning.papers import trackers as paper_trackers
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker import few_shot
from beam_tracking_ros.learning.tracker import joint as joint_tracker
from beam_tracking_ros.tracking.inputs.features import Arrays


@dataclass(frozen=True)
class Preset:
    views: Callable[[set[str], TrainingSettings], list[str]]  # from the sensors at hand
    build: Callable[[Corpus, TrainingSettings], dict[str, nn.Module]]  # all but the filter
    fit: Callable[[dict[str, nn.Module], Corpus, Trainer], None]
    supports: Literal["none", "map", "shots"] = "none"  # of each site: many frames, or a few for each beam
    export: Callable[[dict[str, nn.Module], Corpus], tuple[dict[str, bytes], Arrays]] = export_tracker


_PAPER = Preset(lambda sensors, settings: [settings.matrix], paper_trackers.build, paper_trackers.fit)
PRESETS = {
    "tracker": Preset(joint_tracker.views, joint_tracker.build, joint_tracker.fit, "map"),
    "few-shot": Preset(few_shot.views, few_shot.build, few_shot.fit, "map"),
    "paper-selection": _PAPER,
    "paper-tracker": _PAPER,
    "salehi": _PAPER,
    "paper-few-shot": Preset(
        paper_few_shot.views, paper_few_shot.build, paper_few_shot.fit, "shots", paper_few_shot.export
    ),
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"there is no preset '{name}': choose one of {', '.join(PRESETS)}")
    return PRESETS[name]
