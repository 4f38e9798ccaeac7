"""What `train --config` may set. This module imports no torch."""

from typing import Literal

from pydantic import Field

from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.sensing.site import Site

Sensor = Literal["gnss", "lidar", "objects", "camera", "radar"]


class TrainingSettings(Settings):
    preset: str = Field("tracker", description="the network")
    seed: int = Field(0, ge=0, lt=2**32)
    sensors: tuple[Sensor, ...] | None = Field(None, description="default: all that the bags hold")
    site: Site = Field(Site(), description="overrides what the bags say")
    step: float | None = Field(
        None, gt=0, le=2, description="s between horizons; default: the frames' median"
    )
    steps: int | None = Field(
        None, ge=1, description="most gradient steps of each stage; default: by the data"
    )
    learning_rate: float | None = Field(None, gt=0, description="default: the preset's")
    patience: int = Field(4, ge=1, description="validations without gain before a stage stops")
    hidden: int = Field(64, ge=4, le=1024, description="units of the default tracker's LSTM")
    max_supports: int = Field(12_000, ge=0, description="frames kept for the site maps, in all")
    matrix: Literal["voxels", "coordinates"] = Field(
        "voxels", description="input of the tracking paper's presets"
    )
    history: int = Field(3, ge=1, le=64, description="past beams that paper-tracker sees (W_b)")
