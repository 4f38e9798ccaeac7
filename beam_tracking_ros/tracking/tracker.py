"""The tracker of one drive: reports in, and for each slot a beam and its probes out.

Stamps are ns, and beams are in the filter's order.
"""

import math
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import Steps
from beam_tracking_ros.tracking.blockage.guide import Guide
from beam_tracking_ros.tracking.filter.belief import Belief, Sensed
from beam_tracking_ros.tracking.filter.interface import Timing
from beam_tracking_ros.tracking.lines.lattice import Beliefs, Expectation, Lattice
from beam_tracking_ros.tracking.lines.line import Hearing
from beam_tracking_ros.tracking.lines.probing import Allowance
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.monitor import State
from beam_tracking_ros.tracking.policy import Policy, allowed_feedback
from beam_tracking_ros.tracking.reports import is_sweep
from beam_tracking_ros.tracking.timing.radio_record import RadioRecord
from beam_tracking_ros.tracking.timing.slots import LATE_REPORTS, Slot, SlotHistory


class Verdict(NamedTuple):
    probabilities: np.ndarray  # (horizons, beams)
    losses: np.ndarray  # (horizons, beams) dB, expected
    beam: int
    probes: np.ndarray  # (beams,) bool
    power: float  # dB expected of `beam`


class Tracker:
    def __init__(
        self, lattice: Lattice, policy: Policy, radio: RadioRecord, stamp: int, sensed: Sensed
    ) -> None:
        self.lattice, self.policy, self._radio = lattice, policy, radio
        self._unasked = np.zeros(lattice.size, bool)
        self._history = SlotHistory(Slot(stamp - 2 * SECOND, sensed, self._unasked, beliefs=lattice.start()))
        self.newest_report: int | None = None  # when it was measured
        self.answered = stamp  # when the last usable report arrived
        self.probes_per_slot = 0.0  # a running mean
        self._credit = 0.0  # probes saved against the budget
        self._opened, self._strays, self._slots = False, 0, 0
        self._guide: Guide | None = None
        radio.clock.begin_drive()

    @property
    def belief(self) -> Belief:
        """Of the array that serves."""
        return self._history.newest_taken.beliefs[self.lattice.leading]

    def decide(
        self,
        stamp: int,
        sensed: Sensed,
        reports: list[Report],
        step: float,
        wanted: np.ndarray,
        guide: Guide | None = None,
    ) -> Steps[Verdict]:
        """One slot. `reports` have arrived since the last; `step` is the seconds between horizons.

        The beams `wanted` are probed too, where the radio serves its strongest probe at once.
        """
        radio, lattice, policy = self._radio, self.lattice, self.policy
        radio.slots.note(stamp)
        guide = guide if policy.mode == "adaptive" else None  # it must be free to choose probes
        if guide and guide is not self._guide:
            guide.begin_drive()
        self._guide = guide
        self._file(reports, stamp, sensed)
        slot = self._slot_at(stamp, sensed)

        beliefs, since = yield from self._beliefs_at(stamp, sensed)
        ahead = [step * horizon for horizon in range(HORIZONS)] + [policy.lead_time] * bool(policy.lead_time)
        leads = (max(stamp - since, 0) + np.array(ahead) * SECOND) / radio.period
        outlooks = yield from lattice.outlooks(beliefs, leads, sensed)

        at_use = -1 if policy.lead_time else 0
        expected = [outlook.losses[at_use] for outlook in outlooks]
        lattice.serve(beliefs, expected, stamp, sensed, radio, policy.tolerated_loss)
        if guide:
            due = stamp + round(policy.lead_time * SECOND)
            if (beam := guide.beam(stamp, due, lattice.beam, self._delay)) != lattice.beam:
                lattice.keep(beam)
        slot.asked = yield from self._choose_probes(stamp, beliefs, outlooks, wanted)

        slot.aim = lattice.aim(outlooks)
        self._note_probes(stamp, slot.asked)
        self._history.trim()
        probabilities, losses = lattice.joined(outlooks)
        return Verdict(probabilities[:HORIZONS], losses[:HORIZONS], lattice.beam, slot.asked, self._power())

    def revise(self, stamp: int, sensed: Sensed, reports: list[Report]) -> Steps[tuple[int, float]]:
        """The beam and its power for the slot at `stamp`, now that more reports have arrived within it."""
        self._file(reports, stamp, sensed)
        beliefs, since = yield from self._beliefs_at(stamp, sensed)
        estimate, slot = beliefs[self.lattice.leading].scalars, self._history.nearest(stamp)
        exact = not estimate.stepped and estimate.noise < settings.EXACT_NOISE
        readings = slot.readings if slot and exact and not self.policy.lead_time else None
        if readings is not None and np.isfinite(readings).any():
            self.lattice.keep(beam := int(np.nanargmax(readings)))
            return beam, float(readings[beam])
        lead = (max(stamp - since, 0) + self.policy.lead_time * SECOND) / self._radio.period
        outlooks = yield from self.lattice.outlooks(beliefs, np.array([lead]), sensed)
        self.lattice.revise(beliefs, [each.losses[0] for each in outlooks], self._radio.slots.period / SECOND)
        return self.lattice.beam, self._power()

    def state(self, stamp: int) -> State:
        expects_reports = self.policy.mode != "none"
        if expects_reports and stamp - self.answered > settings.SILENCE * SECOND:
            return State.NO_REPORTS
        return self.lattice.monitor.state(expects_reports)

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
            self.answered = now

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

    def _beliefs_at(self, now: int, sensed: Sensed) -> Steps[tuple[Beliefs, int]]:
        """Take in the slots that have a report or will get none. Gives the beliefs, and their time."""
        period, last = self._radio.period, self._history.newest_taken
        delay = settings.SILENCE * SECOND if self._radio.delay is None else self._radio.delay
        overdue = now - (0 if self.policy.mode == "none" else delay + 2.5 * period)
        for slot in self._history.untaken():
            if slot.reports or last.stamp + 0.75 * period < slot.stamp <= overdue:
                slot.beliefs, last = (yield from self._after(last, slot)), slot
        if last.beliefs[0].scalars.width:
            return last.beliefs, last.measured_at
        return (yield from self._after(last, Slot(now, sensed, self._unasked))), now  # only priors are known

    def _after(self, last: Slot, slot: Slot) -> Steps[Beliefs]:
        period, begun = self._radio.period, last.beliefs[0].scalars.width
        reported = np.full(len(slot.asked), np.nan, np.float32) if slot.readings is None else slot.readings
        (readings,), (is_label,) = allowed_feedback(self.policy, reported[None])
        heard = np.isfinite(readings)
        # Beams that were asked for and left out are weak, provided that the radio answered this decision.
        answers = bool(slot.reports) and not is_label and not (heard & ~slot.asked).any()
        elapsed = min(max((slot.measured_at - last.measured_at) / period, 0.01), 30) if begun else 1.0
        timing = Timing(*np.array([elapsed, period / SECOND, is_label, 0], np.float32)[:, None, None])
        asked = slot.asked if answers else self._unasked
        hearing = Hearing(slot.stamp, readings, asked, None, timing, slot.sensed, not slot.learnt)
        beliefs = yield from self.lattice.after(last.beliefs, hearing, slot.aim, self.policy)
        if heard.any():
            if self._guide:
                self._guide.hear(slot.stamp, readings, beliefs[0].scalars)
            slot.learnt = True
            self._opened = self._opened or bool(asked.all() or is_label or is_sweep(reported))
        return beliefs

    def _choose_probes(
        self, stamp: int, beliefs: Beliefs, outlooks: list[Expectation], wanted: np.ndarray
    ) -> Steps[np.ndarray]:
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
        instant = prompt and not beliefs[self.lattice.leading].scalars.stepped
        allowance = Allowance(*(np.array([[term]]) for term in (fewest, most, price, instant)))
        probes = yield from self.lattice.probes(beliefs, outlooks, allowance, pending)
        if policy.mode == "adaptive" and self._credit >= 0:  # in debt, the lobe needs what is left
            probes[self.lattice.looks(beliefs, self._radio, price)] = True
        if self._guide and (advised := self._guide.probes(stamp, probes, self._delay)).sum() <= most:
            probes = advised
        if instant:
            probes |= wanted
        if self.lattice.monitor.doubts_signal and probes.any() and not probes[beam := self.lattice.beam]:
            # Probes on a lobe's two flanks read alike, as noise does. Its peak tells the two apart.
            probes[np.flatnonzero(probes)[0]], probes[beam] = probes.sum() < most, True
        if policy.probe_budget:
            self._credit = min(self._credit + policy.probe_budget - probes.sum(), size)
        return probes

    def _note_probes(self, stamp: int, probes: np.ndarray) -> None:
        self._radio.clock.note_decision(stamp, probes)
        if self._slots:  # the opening sweep does not count
            change = np.count_nonzero(probes) - self.probes_per_slot
            self.probes_per_slot += change / min(self._slots, settings.TRUST_WINDOW)
        self._slots += 1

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

    @property
    def _delay(self) -> float:
        """s from a probe until a decision can rest on it."""
        return max(self._radio.delay or 0, self._radio.period) / SECOND

    def _power(self) -> float:
        return math.nan if self.policy.mode in ("none", "best") else self.lattice.power
