"""The tracker of one drive: reports in, and for each slot a beam and its probes out.

Stamps are ns, and beams are in the filter's order.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.belief import Belief, BeliefFilter, Sensed
from beam_tracking_ros.tracking.filter.interface import Estimate, Timing
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.monitor import Monitor
from beam_tracking_ros.tracking.policy import Policy, allowed_feedback
from beam_tracking_ros.tracking.probing import Allowance, Prospect, choose_probes
from beam_tracking_ros.tracking.reports import is_sweep
from beam_tracking_ros.tracking.serving import LeftPath, ServedBeam
from beam_tracking_ros.tracking.timing.radio_clock import RadioClock
from beam_tracking_ros.tracking.timing.slots import LATE_REPORTS, Pace, Slot, SlotHistory


class Verdict(NamedTuple):
    probabilities: np.ndarray  # (horizons, beams)
    losses: np.ndarray  # (horizons, beams) dB, expected
    beam: int
    probes: np.ndarray  # (beams,) bool
    power: float  # dB expected of `beam`


class RadioRecord:
    """What has been learnt of the radio. It outlasts a drive."""

    def __init__(self, size: int, step: float) -> None:
        self.clock = RadioClock(size)
        self.slots, self.reports = Pace(round(step * SECOND)), Pace(round(step * SECOND))
        self.delay: float | None = None  # ns from a measurement to the first decision that has it
        self.unused: Counter[str] = Counter()  # reports, by reason

    @property
    def period(self) -> int:
        """ns between reports; between slots while that is not known."""
        return self.reports.period if self.reports.known else self.slots.period


class Tracker:
    def __init__(
        self, filter: BeliefFilter, policy: Policy, radio: RadioRecord, stamp: int, sensed: Sensed
    ) -> None:
        self.filter, self.policy, self._radio = filter, policy, radio
        self._unasked = np.zeros(filter.memory.size, bool)
        self._history = SlotHistory(Slot(stamp - 2 * SECOND, sensed, self._unasked, belief=filter.start()))
        self.monitor = Monitor(stamp)
        self.newest_report: int | None = None  # when it was measured
        self._served, self._credit = ServedBeam(), 0.0  # the credit is in probes, saved against the budget
        self._regret = np.zeros((1, filter.memory.size), np.float32)
        self._left_path = LeftPath(filter.memory.size)
        self._weakest = math.inf  # dB, of all readings
        self._opened, self._strays = False, 0
        radio.clock.begin_drive()

    @property
    def belief(self) -> Belief:
        belief = self._history.newest_taken.belief
        assert belief is not None
        return belief

    def decide(
        self, stamp: int, sensed: Sensed, reports: list[Report], step: float, wanted: np.ndarray
    ) -> Verdict:
        """One slot. `reports` have arrived since the last; `step` is the seconds between horizons.

        The beams `wanted` are probed too, where the radio serves its strongest probe at once.
        """
        self._radio.slots.note(stamp)
        self._file(reports, stamp, sensed)
        slot = self._slot_at(stamp, sensed)

        belief, since = self._belief_at(stamp, sensed)
        ahead = np.append(step * np.arange(HORIZONS), [self.policy.lead_time] * bool(self.policy.lead_time))
        leads = (max(stamp - since, 0) + ahead * SECOND) / self._radio.period
        probabilities, losses, prospect = self.filter.outlook(belief, leads[None].astype(np.float32), sensed)

        at_use = losses[0, -1 if self.policy.lead_time else 0]
        beam = self._serve(at_use, belief.estimate)
        slot.asked = self._choose_probes(stamp, belief, prospect, wanted)

        slot.expect(losses[0, 0])
        self._radio.clock.note_decision(stamp, slot.asked)
        self.monitor.note_slot(int(slot.asked.sum()), float(at_use[beam]))
        self._history.trim()
        power = self._power(belief, float(at_use[beam]))
        return Verdict(probabilities[0, :HORIZONS], losses[0, :HORIZONS], beam, slot.asked, power)

    def revise(self, stamp: int, sensed: Sensed, reports: list[Report]) -> tuple[int, float]:
        """The beam and its power for the slot at `stamp`, now that more reports have arrived within it."""
        self._file(reports, stamp, sensed)
        belief, since = self._belief_at(stamp, sensed)
        estimate, slot = belief.estimate, self._history.nearest(stamp)
        exact = not estimate.stepped.item() and estimate.noise.item() < settings.EXACT_NOISE
        readings = slot.readings if slot and exact and not self.policy.lead_time else None
        if readings is not None and np.isfinite(readings).any():
            beam = self._served.beam = int(np.nanargmax(readings))
            return beam, float(readings[beam])
        lead = (max(stamp - since, 0) + self.policy.lead_time * SECOND) / self._radio.period
        losses = self.filter.outlook(belief, np.array([[lead]], np.float32), sensed)[1][0, 0]
        beam = self._served.choose(losses, self._radio.slots.period / SECOND)
        return beam, self._power(belief, float(losses[beam]))

    def _serve(self, losses: np.ndarray, estimate: Estimate) -> int:
        seconds, speed = self._radio.slots.period / SECOND, estimate.rate.item() * SECOND / self._radio.period
        self._served.note_motion(speed / len(losses), seconds)
        beam = self._served.choose(losses, seconds)
        doubt = self._left_path.doubt(beam, estimate, self.monitor.clear_level, speed, seconds)
        stretch = max(1.5 * estimate.width.item(), 1)
        self._regret += doubt * (self.policy.tolerated_loss / settings.LOOK_BACK_SLOTS / stretch)
        return beam

    def _slot_at(self, stamp: int, sensed: Sensed) -> Slot:
        if (slot := self._history.nearest(stamp)) is None or slot.stamp != stamp:
            self._history.add(slot := Slot(stamp, sensed, self._unasked))
        return slot

    def _file(self, reports: list[Report], now: int, sensed: Sensed) -> None:
        """Give each report to the slot in which it was measured."""
        radio, history = self._radio, self._history
        for report in reports:
            if (stamp := self._measured_at(report, now)) is None:
                radio.unused["too late"] += 1
                continue
            slot = history.nearest(stamp)
            # The radio keeps its own timing, so a report may fall between two decisions.
            if slot is None or abs(slot.stamp - stamp) > radio.slots.period / 2:
                history.add(slot := Slot(stamp, sensed, self._unasked))
            if not slot.reports:
                radio.reports.note(stamp)
                radio.delay = (
                    now - stamp if radio.delay is None else radio.delay + (now - stamp - radio.delay) / 4
                )
            history.file(Report(stamp, report.powers), slot)
            self.newest_report = max(stamp, self.newest_report or stamp)
            self.monitor.note_report(now)

    def _measured_at(self, report: Report, now: int) -> int | None:
        """The report's stamp on the slots' clock; None if the filter cannot go back that far."""
        clock, period, slots = self._radio.clock, self._radio.slots.period, self._history.slots
        stamp = clock.corrected(report.stamp, np.isfinite(report.powers), period)
        self._strays = self._strays + 1 if stamp <= slots[0].stamp + period // 2 else 0
        # Nothing is measured after it arrives, and a radio whose every report is too late has a wrong clock.
        if stamp > now + period // 2 or self._strays > LATE_REPORTS // 2:
            last = max((slot.stamp for slot in slots[1:] if slot.stamp <= now), default=now)
            clock.move(last - stamp)
            return last
        return None if self._strays else stamp

    def _belief_at(self, now: int, sensed: Sensed) -> tuple[Belief, int]:
        """Take in the slots that have a report or will get none. Gives the belief, and its time."""
        period, last = self._radio.period, self._history.newest_taken
        delay = settings.SILENCE * SECOND if self._radio.delay is None else self._radio.delay
        overdue = now - (0 if self.policy.mode == "none" else delay + 2.5 * period)
        for slot in self._history.untaken():
            if slot.reports or last.stamp + 0.75 * period < slot.stamp <= overdue:
                slot.belief, last = self._after(last, slot), slot
        assert last.belief is not None
        if last.belief.estimate.width.item():
            return last.belief, last.measured_at
        return self._after(last, Slot(now, sensed, self._unasked)), now  # nothing is known yet but the priors

    def _after(self, last: Slot, slot: Slot) -> Belief:
        assert last.belief is not None
        period, begun = self._radio.period, last.belief.estimate.width.item()
        reported = np.full(len(slot.asked), np.nan, np.float32) if slot.readings is None else slot.readings
        readings, is_label = allowed_feedback(self.policy, reported[None])
        heard = np.isfinite(readings[0])
        # Beams that were asked for and left out are weak, provided that the radio answered this decision.
        answers = bool(slot.reports) and not is_label[0] and not (heard & ~slot.asked).any()
        elapsed = min(max((slot.measured_at - last.measured_at) / period, 0.01), 30) if begun else 1.0
        timing = Timing(
            *np.array([elapsed, period / SECOND, is_label[0], self.filter.wraps.item()], "f4")[:, None, None]
        )
        asked = slot.asked if answers else self._unasked
        self._weakest = float(np.fmin.reduce(readings[0], initial=self._weakest))
        # A reading may be lost. But a link that is left out twice has fallen under the radio's floor.
        if answers and 0 < self.monitor.unheard < math.inf and not heard[slot.best_probe]:
            readings = np.where(asked & ~heard, np.float32(self._weakest - 3), readings)
        belief = self.filter.update(last.belief, readings, asked[None], timing, slot.sensed, not slot.learnt)
        self._opened |= bool(heard.any() and (asked.all() or is_label[0] or is_sweep(reported)))
        if is_label[0] and not slot.learnt:
            self.monitor.note_label(slot.stamp)
        elif (heard.any() or asked.any()) and not slot.learnt:
            self._watch(slot, last.belief.estimate, belief.estimate, answers)
        slot.learnt |= bool(heard.any())
        return belief

    def _watch(self, slot: Slot, before: Estimate, after: Estimate, answers: bool) -> None:
        """Tell the monitor of a report."""
        assert slot.readings is not None
        size, beams = len(slot.readings), np.flatnonzero(np.isfinite(slot.readings))
        implied = float(np.fmax.reduce(slot.readings)) + slot.least_loss
        if answers and self.policy.mode == "adaptive" and self.monitor.collapses(implied):
            self._regret += self.policy.tolerated_loss  # every stretch gets a probe
        apart = np.abs(
            beams - (before.centre + before.rate if before.started.item() else after.centre).item()
        )
        apart = np.minimum(apart, size - apart) if self.filter.wraps.item() else apart
        lobe = min(2 * after.width.item() + 0.5, max(size / 4, 1))
        nearest = beams[[apart.argmin()]] if len(beams) and apart.min() <= lobe else beams[:0]
        elsewhere = beams[(apart > min(lobe, size / 4)) & ~np.isin(beams, nearest)]
        readings = (slot.readings[each].tolist() for each in (nearest, elsewhere))
        self.monitor.note_readings(slot.stamp, after.level.item(), *readings)

    def _choose_probes(
        self, stamp: int, belief: Belief, prospect: Prospect, wanted: np.ndarray
    ) -> np.ndarray:
        policy, size = self.policy, len(self._unasked)
        if not policy.probing:
            return np.full(size, policy.mode == "sweep")
        pending = self._pending(stamp)
        if not self._opened and not pending.all():
            return np.ones(size, bool)
        fewest = most = policy.probe_count
        price = math.inf
        if policy.mode == "adaptive":
            fewest, most, price = 1, size, policy.tolerated_loss
        if policy.mode == "adaptive" and policy.probe_budget:
            # Savings make probes cheap, and debt makes them dear.
            price *= math.exp(min(max(-self._credit / 4, -5), 5))
            most = max(int(self._credit + 2 * policy.probe_budget + 2), 0)
            fewest = int(self._credit + policy.probe_budget > 0)
        prompt = (self._radio.delay or 0) < 1.5 * self._radio.period
        terms = (fewest, most, price, prompt and not belief.estimate.stepped.item())
        allowance = Allowance(*(np.array([[term]]) for term in terms))
        probes = choose_probes(
            prospect, np.array([self._served.beam]), allowance, pending[None], self._regret
        )[0]
        probes |= wanted & allowance.instant.item()
        if self.monitor.doubts_signal and probes.any() and not probes[self._served.beam]:
            # Probes on a lobe's two flanks read alike, as noise does. Its peak tells the two apart.
            probes[np.flatnonzero(probes)[0]], probes[self._served.beam] = probes.sum() < most, True
        self._credit = (
            min(self._credit + policy.probe_budget - probes.sum(), size) if policy.probe_budget else 0
        )
        return probes

    def _pending(self, now: int) -> np.ndarray:
        """(beams,) asked for, and on their way. A slow radio skips the decisions between its turns."""
        radio, pending = self._radio, self._unasked
        delay = settings.SILENCE * SECOND / 2 if radio.delay is None else radio.delay
        for slot in self._history.untaken():
            turns = (slot.stamp - (self.newest_report or slot.stamp)) / radio.period
            on_a_turn = abs(turns - round(turns)) * radio.period <= radio.slots.period / 2
            if on_a_turn and now - slot.stamp < delay + radio.period / 2:
                pending = pending | slot.asked
        return pending

    def _power(self, belief: Belief, expected_loss: float) -> float:
        measures = self.policy.mode not in ("none", "best") and belief.estimate.started.item()
        return belief.estimate.level.item() - expected_loss if measures else math.nan
