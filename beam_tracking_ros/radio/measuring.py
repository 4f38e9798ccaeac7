"""How a radio turns true powers into reports. Scoring, replay and training all use this one model."""

from typing import Any

import numpy as np
from pydantic import Field

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import Settings


def measured(
    powers: np.ndarray,
    asked: np.ndarray,
    random: np.random.Generator,
    noise: Any,
    step: Any,
    top: Any,
    floor: Any,
) -> np.ndarray:
    """Readings (..., beams) in dB, NaN where none is reported. The settings are `Radio`'s, by row."""
    readings = powers + noise * random.standard_normal(powers.shape, np.float32)
    readings = np.where(asked & (readings >= floor), readings, np.nan)
    if np.any(top):
        places = np.argsort(np.argsort(-readings, axis=-1), axis=-1)  # NaN sorts last
        readings = np.where((top == 0) | (places < top), readings, np.nan)
    return np.where(step, np.rint(readings / np.maximum(step, 1e-9)) * step, readings).astype(np.float32)


class Radio(Settings):
    """The defaults are the ideal radio."""

    noise: float = Field(0.0, ge=0, le=60, description="dB, standard deviation added to each reading")
    step: float = Field(0.0, ge=0, description="dB to whose multiples readings are rounded; 0 is off")
    delay: int = Field(
        0,
        ge=0,
        le=7,
        description="slots until a report is in hand; 0: within its own, whose strongest probe is served",
    )
    top: int = Field(0, ge=0, description="only so many of the strongest readings are reported; 0 is all")
    floor: float | None = Field(None, description="dB under which a reading is not reported")

    def measure(self, powers: np.ndarray, asked: np.ndarray, random: np.random.Generator) -> np.ndarray:
        if not (self.noise or self.step or self.top or self.floor is not None):
            return np.where(asked, powers, np.float32("nan"))
        floor = -np.inf if self.floor is None else self.floor
        return measured(powers, asked, random, self.noise, self.step, self.top, floor)


RADIOS = {
    "ideal": Radio(),
    "typical": Radio(noise=0.5, step=1, delay=1),
    "slow": Radio(noise=1, step=1, delay=2),
}


def radio_named(name: str) -> Radio:
    if name.strip().lower() not in RADIOS:
        raise InputError(f"there is no radio '{name}': choose one of {', '.join(RADIOS)}")
    return RADIOS[name.strip().lower()]
