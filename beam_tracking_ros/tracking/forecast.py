"""What a link decides for one slot. Beams have the radio's own numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.monitor import State

TOP_BEAMS = 10


def top_beams(probabilities: np.ndarray) -> np.ndarray:
    """The ten likeliest beams along the last axis, best first."""
    return np.argsort(-probabilities, axis=-1, kind="stable")[..., :TOP_BEAMS]


@dataclass(frozen=True, eq=False)
class Forecast:
    stamp: int  # ns
    drive: int
    index: int  # of the slot, from 0 in its drive
    step: float  # s between horizons
    codebook: Codebook
    probabilities: np.ndarray  # (horizons, beams) of being the best
    choices: np.ndarray  # (horizons,) the beam of least expected loss at each
    probes: np.ndarray  # (beams,) bool: measure these now
    beam: int  # serve this one
    state: State
    power: float  # dB expected of `beam`; NaN before the first power is reported

    @cached_property
    def beams(self) -> np.ndarray:
        """(horizons, up to 10), best first."""
        return top_beams(self.probabilities)
