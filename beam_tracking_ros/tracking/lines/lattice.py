"""All the lines of a link through one drive: they share each report, and bid for the same probes.

Beams are in the filter's order. Sequences have an entry for each line, array after array.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import Steps
from beam_tracking_ros.tracking.filter.belief import Belief, BeliefFilter, Sensed
from beam_tracking_ros.tracking.lines.handover import Handover
from beam_tracking_ros.tracking.lines.layout import Cell, Grid
from beam_tracking_ros.tracking.lines.line import Hearing, Line
from beam_tracking_ros.tracking.lines.probing import Allowance, best_probes
from beam_tracking_ros.tracking.lines.reserve import Reserve
from beam_tracking_ros.tracking.monitor import Monitor
from beam_tracking_ros.tracking.policy import Policy

Beliefs = tuple[Belief, ...]


class Outlook(NamedTuple):
    probabilities: np.ndarray  # (leads, beams or places) of being the best
    losses: np.ndarray  # dB, expected


class Aim(NamedTuple):
    """What a decision served and expected. The report of its slot is read by that."""

    cells: list[Cell]  # of each array
    losses: list[np.ndarray]  # (places,) dB


class _Member(NamedTuple):
    line: Line
    grid: Grid
    array: int
    axis: int


class Lattice:
    def __init__(self, grids: Sequence[Grid], filters: Sequence[BeliefFilter], stamp: int) -> None:
        self._grids, self.size = grids, sum(len(grid.beams) for grid in grids)
        axes = [(grid, array, axis) for array, grid in enumerate(grids) for axis in range(len(grid.axes))]
        self._members = [_Member(Line(each, stamp), *own) for each, own in zip(filters, axes, strict=True)]
        # An array's first line speaks for its level and its state.
        self._first = [index for index, member in enumerate(self._members) if not member.axis]
        self._handover, self._reserve = Handover(len(grids)), Reserve(self.size)
        self._turn = 0
        self._far = np.zeros(self.size, bool)  # the serving array's beams off the link's lobe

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

    def aim(self, outlooks: Sequence[Outlook]) -> Aim:
        return Aim(self._cells(), [outlook.losses[0] for outlook in outlooks])

    def after(self, beliefs: Beliefs, whole: Hearing, aim: Aim | None, policy: Policy) -> Steps[Beliefs]:
        """Take in one slot. `whole` is of all beams."""
        cells = aim.cells if aim else self._cells()
        cells = [grid.crossing(whole.readings, cell) for grid, cell in zip(self._grids, cells, strict=True)]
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
        if whole.is_news and len(self._grids) == 1:  # else the other arrays are the reserve
            line, grid, *_ = self._members[0]
            self._far[grid.beams] = line.far(beliefs[0].scalars)[grid.places[0]]
            self._reserve.hear(whole.stamp, whole.readings, self._far)
            if line.fallen_to is not None:
                self._reserve.stand_in(line.fallen_to)
        return tuple(after)

    def outlooks(self, beliefs: Beliefs, leads: np.ndarray, sensed: Sensed) -> Steps[list[Outlook]]:
        """`leads` are in report periods since the last report."""
        outlooks, leads = [], leads[None].astype(np.float32)
        for member, belief in zip(self._members, beliefs, strict=True):
            arguments = belief, leads, self._along(member, sensed)
            probabilities, losses = yield member.line.filter.call("outlook", *arguments)
            outlooks.append(Outlook(probabilities[0], losses[0]))
        return outlooks

    def joined(self, outlooks: Sequence[Outlook]) -> Outlook:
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
        return Outlook(probabilities / probabilities.sum(axis=1, keepdims=True), losses)

    def serve(
        self, beliefs: Beliefs, losses: Sequence[np.ndarray], seconds: float, period: int, price: float
    ) -> None:
        """Choose the beam for a new slot of `seconds`, by each line's expected `losses`."""
        for member, belief, own in zip(self._members, beliefs, losses, strict=True):
            member.line.serve(own, belief.scalars, seconds, period, price)
        self._hand_over(beliefs, losses, seconds)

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
        power = self._handover.powers[self._handover.array]
        return power if math.isfinite(power) else math.nan

    def probes(
        self, beliefs: Beliefs, outlooks: Sequence[Outlook], allowance: Allowance, pending: np.ndarray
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
        probes = best_probes(worth[None], allowance)[0]
        for member, (beams, bids) in zip(self._members, offers, strict=True):
            member.line.note_probes(bids, probes[beams])
            # Another path differs along every axis, so a look far along the first takes in the others.
            if not member.axis and len(member.grid.axes) > 1 and math.isfinite(allowance.price.item()):
                probes[member.grid.cells[probes[beams] & (bids.searching[0] > bids.nearby[0])]] = True
        return probes

    def looks(self, beliefs: Beliefs, stamp: int, seconds: float, delay: float, price: float) -> np.ndarray:
        """The beams that keep the reserve fresh, in a slot of `seconds` whose report is `delay` s away."""
        estimate, cells = beliefs[0].scalars, self._grids[0].cells
        self._reserve.note_slot(stamp, seconds)
        self._turn += 1
        if len(self._grids) > 1:  # flanks tell the direction, but only a lobe's peak tells its level
            array = self._turn % len(self._grids)
            return self._grids[array].cells[self._cells()[array]].reshape(1)
        if cells.ndim > 1 and self.monitor.clear_level - estimate.level > settings.BLOCKED_DROP / 2:
            # No line passes through a diagonal neighbour, where the path from before the fall may lie.
            side = (0, -1, 0, 1)[self._turn % 4] * max(round(estimate.width), 1)
            if side:
                return cells[(self._members[0].line.served.beam + side) % len(cells)].ravel()
        return self._reserve.looks(
            cells, self._far, max(1.5 * estimate.width, 1), delay, estimate.depth, price
        )

    def _cells(self) -> list[Cell]:
        places = (member.line.served.beam for member in self._members)
        return [tuple(islice(places, len(grid.axes))) for grid in self._grids]

    def _hand_over(self, beliefs: Beliefs, losses: Sequence[np.ndarray], seconds: float) -> None:
        estimates = [beliefs[first].scalars for first in self._first]
        powers = [estimate.level if estimate.started else -math.inf for estimate in estimates]
        for first, array in zip(self._first, range(len(powers)), strict=True):
            powers[array] -= float(losses[first][self._members[first].line.served.beam])
        self._handover.choose(powers, seconds)

    def _along(self, member: _Member, sensed: Sensed) -> Sensed:
        """The priors, summed over the grid's other axes."""
        if len(self._members) == 1:
            return sensed
        others = tuple(2 + axis for axis in range(len(member.grid.axes)) if axis != member.axis)
        priors = sensed.priors[:, :, member.grid.cells].sum(axis=others)
        return Sensed(sensed.course, priors / (priors.sum(axis=2, keepdims=True) + np.float32(1e-12)))
