"""Follows the link along one line of beams, through one drive. Places count along that line."""

import math
from typing import Any, NamedTuple

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import Steps
from beam_tracking_ros.tracking.filter.belief import Belief, BeliefFilter, Sensed
from beam_tracking_ros.tracking.filter.interface import Estimate, Timing
from beam_tracking_ros.tracking.lines.probing import Allowance, Bids
from beam_tracking_ros.tracking.lines.serving import ServedBeam
from beam_tracking_ros.tracking.monitor import Monitor
from beam_tracking_ros.tracking.policy import Policy


class Hearing(NamedTuple):
    """What one slot gave a line. Arrays are (places,)."""

    stamp: int  # ns
    readings: np.ndarray  # dB; NaN where there is none
    asked: np.ndarray  # bool: the probes that the radio answered. Those that it left out are weak
    expected: np.ndarray | None  # dB of loss that the slot's decision expected; None if it had none
    timing: Timing
    sensed: Sensed
    is_news: bool  # the site memory and the monitor have not had this slot yet


def replaced(belief: Belief, **values: float) -> Belief:
    """One link's belief, with these fields of its `Estimate`."""
    state = belief.state.copy()
    state[0, list(map(Estimate._fields.index, values))] = list(values.values())
    return belief._replace(state=state)


class Line:
    def __init__(self, filter: BeliefFilter, stamp: int) -> None:
        self.filter, self.monitor, self.served = filter, Monitor(stamp), ServedBeam()
        self._regret = np.zeros((1, filter.memory.size), np.float32)
        self.speed = 0.0  # beams/s, over the last few slots
        self._weakest = math.inf  # dB, of all readings
        self.implied = math.nan  # dB, the level by the last report alone, if it tells
        self.has_collapsed = False  # that report was the first of a sudden blockage

    def after(self, belief: Belief, hearing: Hearing, policy: Policy, before: Estimate) -> Steps[Belief]:
        """`before` is the estimate that knew nothing of this report; `belief` may have jumped with it."""
        readings, asked = hearing.readings, hearing.asked
        heard, self.implied, self.has_collapsed = np.isfinite(readings), math.nan, False
        self._weakest = float(np.fmin.reduce(readings, initial=self._weakest))
        of_probes = np.where(asked, math.inf if hearing.expected is None else hearing.expected, math.inf)
        best_probe = of_probes.argmin()
        # A reading may be lost. But a link that is left out twice has fallen under the radio's floor.
        if 0 < self.monitor.unheard < math.inf and not heard[best_probe]:
            readings = np.where(asked & ~heard, np.float32(self._weakest - 3), readings)
        learns = np.array([[hearing.is_news]])
        arguments = belief, readings[None], asked[None], hearing.timing, hearing.sensed, learns
        after: Belief = yield self.filter.call("update", *arguments)
        if hearing.is_news and hearing.timing.is_label.item():
            self.monitor.note_label(hearing.stamp)
        elif hearing.is_news and (heard | asked).any():
            implied = float(np.fmax.reduce(hearing.readings) + of_probes[best_probe])
            # Far down a lobe's flanks, a weak reading may be a null and no blockage.
            if policy.mode == "adaptive" and of_probes[best_probe] < settings.BLOCKED_DROP:
                self.has_collapsed = self.monitor.collapses(implied)
                self.implied = self._weakest if self.has_collapsed and math.isnan(implied) else implied
            self._watch(hearing, before, after.scalars)
        return after

    def serve(
        self,
        losses: np.ndarray,
        priors: np.ndarray,
        estimate: Estimate,
        seconds: float,
        period: int,
        price: float,
    ) -> None:
        """Choose the place for the next `seconds`. `period` is ns between reports; `price` a probe's dB."""
        speed = estimate.rate * SECOND / period
        self.served.note_motion(speed / len(losses), seconds)
        place = self.served.choose(losses, seconds)
        self.speed += (speed - self.speed) / 4
        # Where the sensors expect the link elsewhere, a path may open there. Under a shallow lobe it would
        # show in the probes anyway, or gain little.
        if estimate.depth > settings.SEARCH_DROP and priors[place] < (peak := priors.max()) / 2:
            self._regret += priors * (price / peak / settings.LOOK_SLOTS / max(1.5 * estimate.width, 1))

    def doubt_all(self, price: float) -> None:
        """Every stretch gets a probe."""
        self._regret += price

    def bids(
        self,
        belief: Belief,
        probabilities: np.ndarray,
        losses: np.ndarray,
        allowance: Allowance,
        pending: np.ndarray,
    ) -> Steps[Bids]:
        """What a probe of each place is worth in this slot. Arrays are (places,)."""
        arguments = probabilities[None], losses[None], np.array([self.served.beam]), allowance, pending[None]
        bids: Bids = yield self.filter.call("bids", belief, *arguments, self._regret)
        return bids

    def still_at(self, estimate: Estimate, place: int) -> int:
        """`place`, unless the belief has left it for another lobe."""
        has_left = estimate.started and self._apart(place, estimate.centre) > estimate.width + 1
        return round(estimate.centre) % self.filter.memory.size if has_left else place

    def _apart(self, places: Any, centre: float) -> Any:
        apart = abs(places - centre)
        return np.minimum(apart, self.filter.memory.size - apart) if self.filter.wraps.item() else apart

    def note_probes(self, bids: Bids, probes: np.ndarray) -> None:
        self._regret = bids.regret_after(probes[None])

    def _watch(self, hearing: Hearing, before: Estimate, after: Estimate) -> None:
        """Tell the monitor which readings are of the link, and which of other directions."""
        size, places = len(hearing.readings), np.flatnonzero(np.isfinite(hearing.readings))
        apart = self._apart(places, before.centre + before.rate if before.started else after.centre)
        lobe = min(2 * after.width + 0.5, max(size / 4, 1))
        ranked = sorted(zip(apart.tolist(), hearing.readings[places].tolist(), strict=True))
        on_link = [reading for distance, reading in ranked[:1] if distance <= lobe]
        elsewhere = [
            reading for distance, reading in ranked[len(on_link) :] if distance > min(lobe, size / 4)
        ]
        self.monitor.note_readings(hearing.stamp, after.level, on_link, elsewhere)
