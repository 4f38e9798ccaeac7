"""All the arrays of a link through one drive: they share each report, and bid for the same probes.

Beams are in the filter's order. Sequences have an entry for each line, array after array.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import Steps
from beam_tracking_ros.tracking.filter.belief import Belief, BeliefFilter, Sensed
from beam_tracking_ros.tracking.lines.handover import Handover
from beam_tracking_ros.tracking.lines.layout import BeamGrid
from beam_tracking_ros.tracking.lines.line import Hearing, Line
from beam_tracking_ros.tracking.lines.panel import Panel, PanelAim
from beam_tracking_ros.tracking.lines.probing import Allowance, best_probes
from beam_tracking_ros.tracking.monitor import Monitor
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.timing.radio_record import RadioRecord

Each = TypeVar("Each")
Beliefs = tuple[Belief, ...]


class Expectation(NamedTuple):
    probabilities: np.ndarray  # (leads, beams or places) of being the best
    losses: np.ndarray  # dB, expected


class Aim(NamedTuple):
    """What a decision served and expected. The report of its slot is read by that."""

    panels: list[PanelAim]
    beam: int
    power: float  # dB, by the filter alone


class _Member(NamedTuple):
    line: Line
    panel: Panel
    array: int
    axis: int


class Lattice:
    def __init__(self, grids: Sequence[BeamGrid], filters: Sequence[BeliefFilter], stamp: int) -> None:
        self.size, ends = sum(len(grid.beams) for grid in grids), accumulate(len(each.axes) for each in grids)
        self._spans = [slice(*span) for span in pairwise([0, *ends])]  # of each array's lines
        self._panels = [
            Panel(grid, filters[span], stamp, len(grids) == 1)
            for grid, span in zip(grids, self._spans, strict=True)
        ]
        self._members = [
            _Member(line, panel, array, axis)
            for array, panel in enumerate(self._panels)
            for axis, line in enumerate(panel.lines)
        ]
        self._handover, self._turn = Handover([grid.beams for grid in grids]), 0
        self._shortfall = 0.0  # dB by which the served beam has lately read more than the filter expected

    @property
    def leading(self) -> int:
        """The first line of the array that serves. It speaks for the level and the state."""
        return int(self._spans[self._handover.array].start)

    @property
    def monitor(self) -> Monitor:
        return self._serving.lines[0].monitor

    @property
    def beam(self) -> int:
        return self._serving.beam

    @property
    def power(self) -> float:
        """dB expected of `beam`; NaN before its array has been heard."""
        reserve = self._serving.reserve
        return reserve.power if reserve.serves else self._own_power + self._shortfall

    def use(self, filters: Sequence[BeliefFilter]) -> None:
        for member, filter in zip(self._members, filters, strict=True):
            member.line.filter = filter

    def start(self) -> Beliefs:
        return tuple(member.line.filter.start() for member in self._members)

    def aim(self, outlooks: Sequence[Expectation]) -> Aim:
        panels = [panel.aim([each.losses[0] for each in own]) for panel, own in self._by_panel(outlooks)]
        return Aim(panels, self.beam, self._own_power)

    def after(self, beliefs: Beliefs, whole: Hearing, aim: Aim | None, policy: Policy) -> Steps[Beliefs]:
        """Take in one slot. `whole` is of all beams."""
        after, is_label = [], bool(whole.timing.is_label.item())
        for array, (panel, own) in enumerate(self._by_panel(beliefs)):
            after += yield from panel.after(own, whole, aim.panels[array] if aim else None, policy)
        if aim and whole.is_news and not is_label:
            error = float(whole.readings[aim.beam]) - aim.power  # NaN where that beam was not probed
            self._shortfall += ((error if abs(error) < settings.BLOCKED_DROP else 0) - self._shortfall) / 6
        if len(self._panels) > 1:
            self._handover.hear(whole.readings, is_label, whole.sensed.priors[0].sum(axis=0))
        return tuple(after)

    def outlooks(self, beliefs: Beliefs, leads: np.ndarray, sensed: Sensed) -> Steps[list[Expectation]]:
        """`leads` are in report periods since the last report."""
        outlooks, leads = [], leads[None].astype(np.float32)
        for member, belief in zip(self._members, beliefs, strict=True):
            arguments = belief, leads, member.panel.along(member.axis, sensed)
            probabilities, losses = yield member.line.filter.call("outlook", *arguments)
            outlooks.append(Expectation(probabilities[0], losses[0]))
        return outlooks

    def joined(self, outlooks: Sequence[Expectation]) -> Expectation:
        """Of all beams: along an array's axes, probabilities multiply and losses add."""
        if len(outlooks) == 1 and self._serving.grid.is_plain:
            return outlooks[0]
        probabilities, losses = np.empty((2, len(outlooks[0].losses), self.size), np.float32)
        for (panel, own), share, deficit in zip(
            self._by_panel(outlooks), *self._handover.standing(), strict=True
        ):
            along = list(zip(own, panel.grid.places, strict=True))
            probabilities[:, panel.grid.beams] = math.prod(
                (each.probabilities[:, at] for each, at in along), start=share
            )
            losses[:, panel.grid.beams] = sum((each.losses[:, at] for each, at in along), start=deficit)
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
        self._serving.reserve.note_slot(stamp)
        for member, belief, own in zip(self._members, beliefs, losses, strict=True):
            priors = member.panel.along(member.axis, sensed).priors[0].sum(axis=0) * (not member.axis)
            member.line.serve(own, priors, belief.scalars, seconds, radio.period, price)
        self._hand_over(beliefs, losses, seconds)
        lines = zip(self._serving.cell, losses[self._spans[self._handover.array]], strict=True)
        self.monitor.note_slot(float(max(own[place] for place, own in lines)))  # lost along any axis

    def revise(self, beliefs: Beliefs, losses: Sequence[np.ndarray], seconds: float) -> None:
        """Choose it again within the slot."""
        for member, own in zip(self._members, losses, strict=True):
            member.line.served.choose(own, seconds)
        self._hand_over(beliefs, losses, 0)

    def keep(self, beam: int) -> None:
        """Serve this beam, which was just measured."""
        self._handover.array = next(n for n, panel in enumerate(self._panels) if beam in panel.grid.beams)
        self._serving.keep(beam)

    def probes(
        self, beliefs: Beliefs, outlooks: Sequence[Expectation], allowance: Allowance, pending: np.ndarray
    ) -> Steps[np.ndarray]:
        """(beams,) bool. `pending` (beams,) were asked for and not yet reported."""
        worth, offers = np.zeros(self.size, np.float32), []
        for (line, panel, array, axis), belief, outlook in zip(self._members, beliefs, outlooks, strict=True):
            beams = panel.grid.line(axis, panel.cell)
            now = outlook.probabilities[0], outlook.losses[0]
            bids = yield from line.bids(belief, *now, allowance, pending[beams])
            stake = self._handover.stakes[array]
            # An elevation that hardly changes can wait for one probe's answer before the next.
            if (
                axis == 1
                and panel.grid.sines is not None
                and abs(line.speed) < 1
                and not panel.left.is_hidden
            ):
                stake = stake * ~pending[beams]
            worth[beams] = np.maximum(worth[beams], np.maximum(bids.nearby[0], bids.searching[0]) * stake)
            offers.append((beams, bids))
        probes, is_adaptive = best_probes(worth[None], allowance)[0], math.isfinite(allowance.price.item())
        for (line, panel, _, axis), (beams, bids) in zip(self._members, offers, strict=True):
            line.note_probes(bids, probes[beams])
            # Another path differs along every axis, so a search along the first takes in the others.
            if not axis and len(panel.lines) > 1 and is_adaptive:
                probes[panel.grid.cells[probes[beams] & (bids.searching[0] > bids.nearby[0])]] = True
        # Flanks tell the direction, but far down a narrow lobe they tell nothing of the level. On a grid the
        # peak is on every line, and so always pays.
        losses, beams, serving = outlooks[self.leading].losses[0], offers[self.leading][0], self._serving
        if is_adaptive and len(serving.lines) > 1:
            probes[serving.beam] = True
        elif is_adaptive and probes.any() and not (losses[probes[beams]] < settings.BLOCKED_DROP).any():
            probes[serving.grid.cells[serving.cell]] = True
        return probes

    def looks(self, beliefs: Beliefs, radio: RadioRecord, price: float) -> np.ndarray:
        """The beams to probe besides, for what no single line can see."""
        panels = zip(self._by_panel(beliefs), self._handover.stakes, strict=True)
        looks = [panel.looks(own, radio, price, stake) for (panel, own), stake in panels]
        if len(looks) == 1:
            return looks[0]
        self._turn = (self._turn + 1) % len(self._panels)  # arrays are compared by their peaks
        return np.concatenate([*looks, [self._panels[self._turn].beam]])

    @property
    def _serving(self) -> Panel:
        return self._panels[self._handover.array]

    @property
    def _own_power(self) -> float:
        power = self._handover.powers[self._handover.array] if self._handover.is_measured else math.nan
        return power if math.isfinite(power) else math.nan

    def _by_panel(self, each: Sequence[Each]) -> Iterator[tuple[Panel, Sequence[Each]]]:
        return ((panel, each[span]) for panel, span in zip(self._panels, self._spans, strict=True))

    def _hand_over(self, beliefs: Beliefs, losses: Sequence[np.ndarray], seconds: float) -> None:
        powers = []
        for panel, span in zip(self._panels, self._spans, strict=True):
            estimate, loss = beliefs[span.start].scalars, losses[span.start][panel.lines[0].served.beam]
            powers.append(estimate.level - float(loss) if estimate.started else -math.inf)
        self._handover.choose(powers, seconds, not any(panel.left.is_hidden for panel in self._panels))
