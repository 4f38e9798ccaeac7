"""What a link decides for one slot. Beams count by their place in the codebook, until `by_id`."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.numbering import places_of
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

    @property
    def probed(self) -> np.ndarray:
        """The beams to measure now, in rising order."""
        return np.flatnonzero(self.probes)

    @property
    def array(self) -> int:
        """The number of the array that has `beam`."""
        return int(self.codebook.array_of[self.beam])

    def by_id(self) -> "ForecastById":
        ids = self.codebook.beam_ids
        own = {name: getattr(self, name) for name in _FIELDS}
        own.update(beam=int(ids[self.beam]), choices=ids[self.choices])
        return ForecastById(**own)


_FIELDS = [field.name for field in fields(Forecast)]


class ForecastById(Forecast):
    """As users get it: a number is the radio's own id, and `codebook.beam_ids` heads the columns."""

    @cached_property
    def beams(self) -> np.ndarray:
        return self.codebook.beam_ids[top_beams(self.probabilities)]

    @property
    def probed(self) -> np.ndarray:
        return np.sort(self.codebook.beam_ids[self.probes])

    @property
    def array(self) -> int:
        return int(self.codebook.array_of[places_of(self.beam, self.codebook)])

    def by_id(self) -> "ForecastById":
        return self
