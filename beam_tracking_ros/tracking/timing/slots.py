"""The recent slots of one drive, and which report belongs to which. Stamps are ns."""

from bisect import bisect_left
from dataclasses import dataclass, field
from operator import attrgetter

import numpy as np

from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.filter.belief import Sensed
from beam_tracking_ros.tracking.lines.lattice import Aim, Beliefs
from beam_tracking_ros.tracking.reports import MAX_REPORTS, merged_powers
from beam_tracking_ros.tracking.timing.radio_clock import REACH

LATE_REPORTS = 8  # later reports that one may arrive behind; a belief is kept for each


@dataclass(eq=False)
class Slot:
    """One turn of the radio. Beams are in the filter's order."""

    stamp: int
    sensed: Sensed
    asked: np.ndarray  # (beams,) bool
    aim: Aim | None = None  # None where no decision began it
    reports: list[Report] = field(default_factory=list)
    readings: np.ndarray | None = None  # (beams,) the reports merged; None until one arrives
    beliefs: Beliefs = ()  # once the filter has taken the slot in
    learnt: bool = False  # the site memory has seen it, and must not count it twice

    @property
    def measured_at(self) -> int:
        return self.reports[0].stamp if self.reports else self.stamp


class SlotHistory:
    """The first slot holds the oldest belief that a late report can start again from."""

    def __init__(self, first: Slot) -> None:
        self.slots = [first]

    @property
    def newest_taken(self) -> Slot:
        return next(slot for slot in reversed(self.slots) if slot.beliefs)

    def nearest(self, stamp: int) -> Slot | None:
        """Of the slots that can still take a report; the earlier on a tie."""
        after = bisect_left(self.slots, stamp, lo=1, key=attrgetter("stamp"))
        return min(
            self.slots[max(after - 1, 1) : after + 1], key=lambda slot: abs(slot.stamp - stamp), default=None
        )

    def add(self, slot: Slot) -> None:
        self.slots.insert(bisect_left(self.slots, slot.stamp, lo=1, key=attrgetter("stamp")), slot)

    def file(self, report: Report, slot: Slot) -> None:
        """The filter must then take in this slot, and those after it, again."""
        slot.reports = [*slot.reports[1 - MAX_REPORTS :], report]
        slot.readings = merged_powers(slot.reports, slot.stamp, len(slot.asked))
        for later in self.slots[self.slots.index(slot) :]:
            later.beliefs = ()

    def untaken(self) -> list[Slot]:
        return self.slots[self.slots.index(self.newest_taken) + 1 :]

    def trim(self) -> None:
        taken = [index for index, slot in enumerate(self.slots) if slot.beliefs]
        del self.slots[: taken[max(len(taken) - 1 - LATE_REPORTS, 0)]]
        del self.slots[1 : max(len(self.slots) - 2 * REACH, 1)]
