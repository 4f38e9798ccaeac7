"""What `train --config` may set. This module imports no torch."""

from typing import Literal

from pydantic import Field

from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.sensing.site import Site

Sensor = Literal["gnss", "lidar", "objects", "camera", "radar"]


class PaperFewShot(Settings):
    """The defaults are the sizes of the paper's table 1."""

    side: Literal[32, 64, 128, 256] = Field(256, description="pixels of each input")
    width: int = Field(64, ge=4, le=128, multiple_of=4, description="channels of the embedding layer")
    convolutions: int = Field(3, ge=1, le=6, description="3-D convolution modules")
    transformers: int = Field(2, ge=0, le=6, description="Transformer stages")
    ways: int = Field(32, ge=2, le=4096, description="beams in an episode")
    shots: int = Field(1, ge=1, le=64, description="supports of each beam in an episode")
    queries: int = Field(16, ge=1, le=1024, description="queries in an episode")
    objective: Literal["mse", "cross-entropy"] = Field("mse", description="its equation 14, or 13")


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
    hidden: int = Field(64, ge=4, le=1024, description="ignored; earlier releases sized their LSTM by it")
    frozen: bool = Field(
        False,
        description="keep the encoder and supports of the model to start from, and train only its filter",
    )
    max_supports: int = Field(12_000, ge=0, description="frames kept for the site maps, in all")
    matrix: Literal["voxels", "coordinates"] = Field(
        "voxels", description="input of the tracking paper's presets"
    )
    position: bool = Field(False, description="give those presets the position too, as the default has it")
    epochs: int | None = Field(
        None, ge=1, description="train those presets for so many, annealed; default: the paper's schedule"
    )
    history: int = Field(3, ge=1, le=64, description="past beams that paper-tracker sees (W_b)")
    field_of_view: float = Field(1.745, gt=0.1, lt=3, description="rad; the camera's, horizontal")
    paper_few_shot: PaperFewShot = PaperFewShot()
