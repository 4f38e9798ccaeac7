"""The networks that `train --preset` offers."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import nn

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.learning import default_tracker, paper_trackers
from beam_tracking_ros.learning.loop import Trainer
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.recordings.corpus import Corpus


@dataclass(frozen=True)
class Preset:
    views: Callable[[set[str], TrainingSettings], list[str]]  # from the sensors at hand
    build: Callable[[Corpus, TrainingSettings], dict[str, nn.Module]]  # "core", and "encoder" if any
    fit: Callable[[dict[str, nn.Module], Corpus, Trainer], None]
    maps_sites: bool = False


def _tracker_views(sensors: set[str], settings: TrainingSettings) -> list[str]:
    by_sensor = {"lidar": "voxel_strip", "objects": "coordinate_strip"}
    return [view for sensor, view in by_sensor.items() if sensor in sensors]


_PAPER = Preset(lambda sensors, settings: [settings.matrix], paper_trackers.build, paper_trackers.fit)
PRESETS = {
    "tracker": Preset(_tracker_views, default_tracker.build, default_tracker.fit, maps_sites=True),
    "paper-selection": _PAPER,
    "paper-tracker": _PAPER,
    "salehi": _PAPER,
}


def preset_named(name: str) -> Preset:
    if name not in PRESETS:
        raise InputError(f"there is no preset '{name}': choose one of {', '.join(PRESETS)}")
    return PRESETS[name]
