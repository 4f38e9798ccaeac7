"""Runs the filter's two networks with the site memory and the priors, for n links at once.

Live links pass onnxruntime and share one site; training passes torch, and a site for each row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from beam_tracking_ros.tracking.batches import Call
from beam_tracking_ros.tracking.filter.interface import (
    KNOTS,
    PER_BEAM,
    PRIOR_SOURCES,
    STATE_SIZE,
    Estimate,
    Timing,
    lobe_loss,
)
from beam_tracking_ros.tracking.filter.memory import Lesson, SiteMemory
from beam_tracking_ros.tracking.filter.priors import agreement_after, pooled, softmax
from beam_tracking_ros.tracking.inputs.features import Arrays, Network
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE, Course
from beam_tracking_ros.tracking.lines.probing import Allowance, Bids, Prospect, bids_for


class _Known(NamedTuple):
    per_beam: np.ndarray  # (n, beams, ...); this and the next are the networks' own
    state: np.ndarray
    agreement: np.ndarray  # (n, sources of priors)


class Belief(_Known):
    """All that is known of n drives. It is never changed in place."""

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.state)

    @cached_property
    def scalars(self) -> Estimate:
        """The first drive's estimate, as plain numbers."""
        return Estimate(*self.state[0, : len(Estimate._fields)].tolist())


class Sensed(NamedTuple):
    """What the sensors say of one slot."""

    course: Course
    priors: np.ndarray  # (n, sources, beams); a silent source is all zero


@dataclass
class BeliefFilter:
    update_network: Network
    outlook_network: Network
    memory: SiteMemory
    beams_a_radian: np.ndarray  # (n, KNOTS); 0 where the beams' angles are unknown
    wraps: np.ndarray  # (n, 1) bool
    remembers: bool = True
    first_agreement: np.ndarray | float = 0.0  # (sources,) how each usually does here, if training has told

    def start(self) -> Belief:
        count = len(self.wraps)
        sources = max(np.shape(self.first_agreement)[-1:], default=PRIOR_SOURCES)
        shapes = (count, self.memory.size, PER_BEAM), (count, STATE_SIZE), (count, sources)
        per_beam, state, agreement = (np.zeros(shape, np.float32) for shape in shapes)
        return Belief(per_beam, state, agreement + self.first_agreement)

    def call(self, method: str, belief: Belief, *arguments: Any) -> Call:
        """One link's call of a method. Links with the same networks and memory may share it."""
        kind = method, id(self.update_network), id(self.memory), self.wraps.item(), arguments[0].shape
        return Call(kind, getattr(self, method), (belief, *arguments))

    def update(
        self,
        belief: Belief,
        readings: np.ndarray,
        asked: np.ndarray,
        timing: Timing,
        sensed: Sensed,
        learns: np.ndarray | bool = True,
    ) -> Belief:
        """Take in one report: `readings` (n, beams) in dB, NaN where there is none, to the probes `asked`.

        The site memory learns from the rows where `learns` (n, 1) is set.
        """
        inputs = self._inputs(belief, sensed) | {
            "readings": readings,
            "asked": asked.astype(np.float32),
            "timing": np.concatenate(timing, axis=1, dtype=np.float32),
            "habits": self.memory.habits(sensed.course, self.beams_a_radian, timing.period),
        }
        outputs = self.update_network(inputs)
        agreement = agreement_after(belief.agreement, sensed.priors, outputs["belief"], outputs["heard"])
        after = Belief(outputs["next_per_beam"], outputs["next_state"], agreement)
        if self.remembers:
            told = (outputs[name] for name in ("belief", "residuals", "offset_bins", "comparable"))
            heard, seconds = outputs["heard"] * learns, timing.elapsed * timing.period
            self.memory.learn(Lesson(belief.state, after.state, heard, seconds, sensed.course, *told))
        return after

    def outlook(self, belief: Belief, leads: np.ndarray, sensed: Sensed) -> tuple[np.ndarray, np.ndarray]:
        """Probabilities and expected losses (n, leads, beams). `leads` are periods since the last report."""
        wraps = np.full((len(leads), 1), self.wraps, np.float32)
        outputs = self.outlook_network(self._inputs(belief, sensed) | {"leads": leads, "wraps": wraps})
        return softmax(outputs["logits"]), outputs["losses"]

    def bids(
        self,
        belief: Belief,
        probabilities: np.ndarray,
        losses: np.ndarray,
        beam: np.ndarray,
        allowance: Allowance,
        pending: np.ndarray,
        regret: np.ndarray,
    ) -> Bids:
        """See `bids_for`. The lobe that the filter has learnt stands in for a table of losses."""
        estimate, size = belief.estimate, self.memory.size
        apart = np.arange(size, dtype=np.float32)
        lobe = lobe_loss(
            np.where(self.wraps, np.minimum(apart, size - apart), apart), estimate.width, estimate.depth
        )
        prospect = Prospect(
            probabilities, losses, lobe, estimate.width, estimate.depth, estimate.noise, self.wraps
        )
        return bids_for(prospect, beam, allowance, pending, regret)

    def _inputs(self, belief: Belief, sensed: Sensed) -> Arrays:
        return {
            "per_beam": belief.per_beam,
            "state": belief.state,
            "quirks": self.memory.quirks(len(belief.state)),
            "site_prior": self.memory.prior(sensed.course),
            "sensor_prior": pooled(sensed.priors, belief.agreement),
        }


def check_filter(update: Network, outlook: Network, size: int) -> None:
    """Run both networks on one sweep. Raises ValueError if what comes out is no forecast."""
    ones = np.ones((1, 1), np.float32)
    filter = BeliefFilter(update, outlook, SiteMemory(1, size), np.zeros((1, KNOTS), np.float32), ones == 0)
    sensed = Sensed(Course.of(np.ones((1, PLACE_SIZE))), np.zeros((1, PRIOR_SOURCES, size), np.float32))
    sweep = np.zeros((1, size), np.float32)
    belief = filter.update(filter.start(), sweep, sweep == 0, Timing(ones, ones, 0 * ones, 0 * ones), sensed)
    probabilities, losses = filter.outlook(belief, ones, sensed)
    if probabilities.shape != (1, 1, size) or not np.isfinite(probabilities + losses).all():
        raise ValueError("its forecast is malformed")
