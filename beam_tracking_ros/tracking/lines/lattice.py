"""All the lines of a link through one drive: they share each report, and bid for the same probes.

Beams are in the filter's order. Sequences have an entry for each line, array after array.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import Steps
from beam_tracking_ros.tracking.filter.belief import Belief, BeliefFilter, Sensed
from beam_tracking_ros.tracking.lines.handover import Handover
from beam_tracking_ros.tracking.lines.layout import BeamGrid, Cell
from beam_tracking_ros.tracking.lines.line import Hearing, Line
from beam_tracking_ros.tracking.lines.probing import Allowance, best_probes
from beam_tracking_ros.tracking.lines.reserve import Reserve
from beam_tracking_ros.tracking.lines.scout import Scout
from beam_tracking_ros.tracking.monitor import Monitor
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.timing.radio_record import RadioRecord

Beliefs = tuple[Belief, ...]


class Expectation(NamedTuple):
    probabilities: np.ndarray  # (leads, beams or places) of being the best
    losses: np.ndarray  # dB, expected


class Aim(NamedTuple):
    """What a decision served and expected. The report of its slot is read by that."""

    places: list[int]
    losses: list[np.ndarray]  # (places,) dB
    beam: int
    power: float  # dB, by the filter alone


class _Member(NamedTuple):
    line: Line
    grid: BeamGrid
    array: int
    axis: int


class Lattice:
    def __init__(self, grids: Sequence[BeamGrid], filters: Sequence[BeliefFilter], stamp: int) -> None:
        self._grids, self.size = grids, sum(len(grid.beams) for grid in grids)
        axes = [(grid, array, axis) for array, grid in enumerate(grids) for axis in range(len(grid.axes))]
        self._members = [_Member(Line(each, stamp), *own) for each, own in zip(filters, axes, strict=True)]
        # An array's first line speaks for its level and its state.
        self._first = [index for index, member in enumerate(self._members) if not member.axis]
        self._handover, self._reserve = Handover([grid.beams for grid in grids]), Reserve(self.size)
        self._shortfall = 0.0  # dB by which the served beam has lately read more than the filter expected
        self._scout, self._turn = Scout(grids[0]), 0

    @property
    def leading(self) -> int:
        """The first line of the array that serves."""
        return self._first[self._handover.array]

    @property
    def monitor(self) -> Monitor:
        return self._members[self.leading].line.monitor

    @property
    def beam(self) -> int:
        if self._reserve.beam is not None:
            return self._reserve.beam
        return int(self._grids[self._handover.array].cells[self._cells()[self._handover.array]])

    def use(self, filters: Sequence[BeliefFilter]) -> None:
        for member, filter in zip(self._members, filters, strict=True):
            member.line.filter = filter

    def start(self) -> Beliefs:
        return tuple(member.line.filter.start() for member in self._members)

    def aim(self, outlooks: Sequence[Expectation]) -> Aim:
        return Aim(self._places(), [outlook.losses[0] for outlook in outlooks], self.beam, self._own_power)

    def after(self, beliefs: Beliefs, whole: Hearing, aim: Aim | None, policy: Policy) -> Steps[Beliefs]:
        """Take in one slot. `whole` is of all beams."""
        # Probes that went out before a jump cross at the old path, and would call the other lines back to it.
        aimed = aim.places if aim else self._places()
        served = self._cells(map(Line.still_at, (each.line for each in self._members), beliefs, aimed))
        is_label = bool(whole.timing.is_label.item())
        cells = [grid.crossing(whole.readings, own) for grid, own in zip(self._grids, served, strict=True)]
        after = []
        for index, (member, belief) in enumerate(zip(self._members, beliefs, strict=True)):
            beams = member.grid.line(member.axis, cells[member.array])
            readings = whole.readings[beams]
            timing = whole.timing._replace(
                is_label=whole.timing.is_label * np.isfinite(readings).any(), wraps=member.line.filter.wraps
            )
            own = readings, whole.asked[beams], aim.losses[index] if aim else None, timing
            hearing = Hearing(whole.stamp, *own, self._along(member, whole.sensed), whole.is_news)
            after.append((yield from member.line.after(belief, hearing, policy)))
        if aim and whole.is_news and not is_label:
            error = float(whole.readings[aim.beam]) - aim.power  # NaN where that beam was not probed
            self._shortfall += ((error if abs(error) < settings.BLOCKED_DROP else 0) - self._shortfall) / 6
        if len(self._grids) > 1:
            self._handover.hear(whole.readings, is_label, whole.sensed.priors[0].sum(axis=0))
        elif whole.is_news and policy.mode == "adaptive":  # with several arrays, the others are the reserve
            (line, grid, *_), before = self._members[0], beliefs[0].scalars
            self._reserve.hear(whole.stamp, whole.readings, line.far(before)[grid.places[0]])
            self._scout.hear(whole.readings, served[0], before)
            if line.fallen_to is not None:
                self._reserve.stand_in(line.fallen_to)
                self._scout.note_blockage()
        return tuple(after)

    def outlooks(self, beliefs: Beliefs, leads: np.ndarray, sensed: Sensed) -> Steps[list[Expectation]]:
        """`leads` are in report periods since the last report."""
        outlooks, leads = [], leads[None].astype(np.float32)
        for member, belief in zip(self._members, beliefs, strict=True):
            arguments = belief, leads, self._along(member, sensed)
            probabilities, losses = yield member.line.filter.call("outlook", *arguments)
            outlooks.append(Expectation(probabilities[0], losses[0]))
        return outlooks

    def joined(self, outlooks: Sequence[Expectation]) -> Expectation:
        """Of all beams: along an array's axes, probabilities multiply and losses add."""
        if len(outlooks) == 1:
            return outlooks[0]
        probabilities, losses = np.empty((2, len(outlooks[0].losses), self.size), np.float32)
        for grid, share, deficit in zip(self._grids, *self._handover.standing(), strict=True):
            probabilities[:, grid.beams], losses[:, grid.beams] = share, deficit
        for member, outlook in zip(self._members, outlooks, strict=True):
            places = member.grid.places[member.axis]
            probabilities[:, member.grid.beams] *= outlook.probabilities[:, places]
            losses[:, member.grid.beams] += outlook.losses[:, places]
        return Expectation(probabilities / probabilities.sum(axis=1, keepdims=True), losses)

    def serve(
        self,
        beliefs: Beliefs,
        losses: Sequence[np.ndarray],
        stamp: int,
        sensed: Sensed,
        radio: RadioRecord,
        price: float,
    ) -> None:
        """Choose the beam for a new slot, by each line's expected `losses`. `price` is a probe's, in dB."""
        seconds = radio.slots.period / SECOND
        self._reserve.note_slot(stamp, seconds)
        for member, belief, own in zip(self._members, beliefs, losses, strict=True):
            priors = self._along(member, sensed).priors[0].sum(axis=0) * (not member.axis)
            member.line.serve(own, priors, belief.scalars, seconds, radio.period, price)
        self._hand_over(beliefs, losses, seconds)
        lines = zip(self._members, losses, strict=True)  # a link is lost if it is along any axis
        serving = [own[each.line.served.beam] for each, own in lines if each.array == self._handover.array]
        self.monitor.note_slot(float(max(serving)))

    def revise(self, beliefs: Beliefs, losses: Sequence[np.ndarray], seconds: float) -> None:
        """Choose it again within the slot."""
        for member, own in zip(self._members, losses, strict=True):
            member.line.served.choose(own, seconds)
        self._hand_over(beliefs, losses, 0)

    def keep(self, beam: int) -> None:
        """Serve this beam, which was just measured."""
        self._reserve.beam = None
        for member in self._members:
            if len(found := np.flatnonzero(member.grid.beams == beam)):
                member.line.served.beam = int(member.grid.places[member.axis][found[0]])
                self._handover.array = member.array

    @property
    def power(self) -> float:
        """dB expected of `beam`; NaN before its array has been heard."""
        return self._own_power + self._shortfall if self._reserve.beam is None else self._reserve.power

    @property
    def _own_power(self) -> float:
        power = self._handover.powers[self._handover.array] if self._handover.is_measured else math.nan
        return power if math.isfinite(power) else math.nan

    def probes(
        self, beliefs: Beliefs, outlooks: Sequence[Expectation], allowance: Allowance, pending: np.ndarray
    ) -> Steps[np.ndarray]:
        """(beams,) bool. `pending` (beams,) were asked for and not yet reported."""
        worth, cells, offers = np.zeros(self.size, np.float32), self._cells(), []
        for member, belief, outlook in zip(self._members, beliefs, outlooks, strict=True):
            beams = member.grid.line(member.axis, cells[member.array])
            now = outlook.probabilities[0], outlook.losses[0]
            bids = yield from member.line.bids(belief, *now, allowance, pending[beams])
            own = np.maximum(bids.nearby[0], bids.searching[0])
            worth[beams] = np.maximum(worth[beams], own * self._handover.stakes[member.array])
            offers.append((beams, bids))
        probes, is_adaptive = best_probes(worth[None], allowance)[0], math.isfinite(allowance.price.item())
        for member, (beams, bids) in zip(self._members, offers, strict=True):
            member.line.note_probes(bids, probes[beams])
            # Another path differs along every axis, so a look far along the first takes in the others.
            if not member.axis and len(member.grid.axes) > 1 and is_adaptive:
                probes[member.grid.cells[probes[beams] & (bids.searching[0] > bids.nearby[0])]] = True
        # Flanks tell the direction, but far down a narrow lobe they tell nothing of the level.
        losses, beams = outlooks[self.leading].losses[0], offers[self.leading][0]
        if is_adaptive and probes.any() and not (losses[probes[beams]] < settings.BLOCKED_DROP).any():
            probes[beams[self._members[self.leading].line.served.beam]] = True
        return probes

    def looks(self, beliefs: Beliefs, radio: RadioRecord, price: float) -> np.ndarray:
        """The beams to probe besides, for what no single line can see."""
        cells, self._turn = self._cells(), (self._turn + 1) % len(self._grids)
        if len(self._grids) > 1:  # arrays are compared by their peaks
            return self._grids[self._turn].cells[cells[self._turn]].reshape(1)
        line, lobe = self._members[0].line, beliefs[0].scalars
        seconds, delay = radio.slots.period / SECOND, max(radio.delay or 0, radio.period) / SECOND
        return self._scout.looks(lobe, line.far(lobe), seconds, delay, price)

    def _places(self) -> list[int]:
        return [member.line.served.beam for member in self._members]

    def _cells(self, places: Iterator[int] | None = None) -> list[Cell]:
        """Of each array. By default, those that its lines serve."""
        places = places or iter(self._places())
        return [tuple(islice(places, len(grid.axes))) for grid in self._grids]

    def _hand_over(self, beliefs: Beliefs, losses: Sequence[np.ndarray], seconds: float) -> None:
        powers = []
        for first in self._first:
            estimate, place = beliefs[first].scalars, self._members[first].line.served.beam
            powers.append(estimate.level - float(losses[first][place]) if estimate.started else -math.inf)
        self._handover.choose(powers, seconds)

    def _along(self, member: _Member, sensed: Sensed) -> Sensed:
        """The priors, summed over the grid's other axes."""
        if len(self._members) == 1:
            return sensed
        others = tuple(2 + axis for axis in range(len(member.grid.axes)) if axis != member.axis)
        priors = sensed.priors[:, :, member.grid.cells].sum(axis=others)
        return Sensed(sensed.course, priors / (priors.sum(axis=2, keepdims=True) + np.float32(1e-12)))
