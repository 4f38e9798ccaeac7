"""One array through one drive: its lines, which cross at the served beam, and its other paths.

Sequences have an entry for each line. Beams are in the filter's order.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.batches import Steps
from beam_tracking_ros.tracking.filter.belief import Belief, BeliefFilter, Sensed
from beam_tracking_ros.tracking.inputs.geometry import Course
from beam_tracking_ros.tracking.lines.layout import BeamGrid, Cell
from beam_tracking_ros.tracking.lines.line import Hearing, Line, replaced
from beam_tracking_ros.tracking.paths.challenger import Challenger
from beam_tracking_ros.tracking.paths.left_path import LeftPath
from beam_tracking_ros.tracking.paths.main_lobe import MainLobe
from beam_tracking_ros.tracking.paths.reserve import SLACK, Reserve
from beam_tracking_ros.tracking.paths.scout import Scout
from beam_tracking_ros.tracking.policy import Policy
from beam_tracking_ros.tracking.timing.radio_record import RadioRecord


class PanelAim(NamedTuple):
    cell: Cell
    losses: Sequence[np.ndarray]  # (places,) dB, expected
    jumps: int  # made until then


class Panel:
    def __init__(self, grid: BeamGrid, filters: Sequence[BeliefFilter], stamp: int, is_alone: bool) -> None:
        """With several arrays, the others are each one's reserve."""
        self.grid, self.lines, self._is_alone = grid, [Line(each, stamp) for each in filters], is_alone
        self.reserve, self.left = Reserve(len(grid.beams)), LeftPath()
        self._challenger, self._scout = Challenger(), Scout(len(grid.beams))
        self._jumps, self._swept = 0, math.inf  # s since a sweep was asked for, to find neighbours
        self._omits = False  # the radio leaves weak readings out, so lobes are deeper than they seem
        grid.relist()

    @property
    def cell(self) -> Cell:
        """Where the lines cross."""
        return tuple(line.served.beam for line in self.lines)

    @property
    def beam(self) -> int:
        return int(self.grid.beams[self.reserve.beam] if self.reserve.serves else self.grid.cells[self.cell])

    def aim(self, losses: Sequence[np.ndarray]) -> PanelAim:
        return PanelAim(self.cell, losses, self._jumps)

    def keep(self, beam: int) -> None:
        self.reserve.serves = False
        for line, place in zip(self.lines, self.grid.cell_of(self.grid.index_of(beam)), strict=True):
            line.served.beam = place

    def along(self, axis: int, sensed: Sensed) -> Sensed:
        """The course from this array, and the priors summed over its other axes."""
        if self._is_alone and self.grid.is_plain:
            return sensed
        others = tuple(2 + each for each in range(len(self.lines)) if each != axis)
        priors = sensed.priors[:, :, self.grid.cells].sum(axis=others)
        priors /= priors.sum(axis=2, keepdims=True) + np.float32(1e-12)
        if axis and self.left.is_hidden:  # the site memory would call this line back to the blocked path
            return Sensed(Course(*(each * False for each in sensed.course)), priors)
        return Sensed(sensed.course.seen_from(self.grid.position), priors)

    def after(
        self, beliefs: Sequence[Belief], whole: Hearing, aim: PanelAim | None, policy: Policy
    ) -> Steps[list[Belief]]:
        """Take in one slot. `whole` is of all the link's beams."""
        grid, readings = self.grid, whole.readings[self.grid.beams]
        if grid.neighbours and whole.is_news and whole.asked[grid.beams].all() and self._relist(readings):
            beliefs = [line.filter.start() for line in self.lines]
        before = MainLobe(grid, [each.scalars for each in beliefs], whole.timing.elapsed.item())
        # Probes that went out before a jump cross at the old path, and would call the lines back to it.
        aim = aim if aim and aim.jumps == self._jumps else None
        served = tuple(map(Line.still_at, self.lines, before.estimates, aim.cell)) if aim else before.cell
        cell, jumps = self._crossing(readings, before, served, bool(whole.timing.is_label.item()))
        if jumps:
            beliefs, aim = self._jump(beliefs, before, cell, whole), None
        after = []
        for axis, (line, belief) in enumerate(zip(self.lines, beliefs, strict=True)):
            own = whole.readings[beams := grid.line(axis, cell)]
            is_label = whole.timing.is_label * np.isfinite(own).any()
            timing = whole.timing._replace(is_label=is_label, wraps=line.filter.wraps)
            if axis and not jumps and before.first.started:  # a line that misses the peak misjudges it
                belief = replaced(belief, level=before.first.level)
            parts = own, whole.asked[beams], aim.losses[axis] if aim else None, timing
            hearing = Hearing(whole.stamp, *parts, self.along(axis, whole.sensed), whole.is_news)
            after.append((yield from line.after(belief, hearing, policy, before.estimates[axis])))
        if whole.is_news and policy.mode == "adaptive" and after[0].scalars.started:
            self._watch(whole, readings, before, MainLobe(grid, [each.scalars for each in after]), policy)
        return after

    def looks(self, beliefs: Sequence[Belief], radio: RadioRecord, price: float, stake: float) -> np.ndarray:
        """The beams to probe besides the lines' own. `stake` is how much this array matters, up to 1."""
        seconds, delay = radio.slots.period / SECOND, max(radio.delay or 0, radio.period) / SECOND
        self._swept += seconds
        neighbours = self.grid.neighbours
        # In a learnt order, a fall may mean that the link has gone on to beams that are misplaced.
        may_be_astray = self.left.is_hidden and not self.grid.is_plain and self._swept > 5 * delay
        if (
            neighbours
            and self._swept > delay
            and (may_be_astray or neighbours.wants_sweep(self.grid.index_of(self.beam)))
        ):
            self._swept = 0.0
            return self.grid.beams
        lobe = MainLobe(self.grid, [each.scalars for each in beliefs], delay * SECOND / radio.period)
        if not lobe.first.started:
            return self.grid.beams[:0]
        stake *= lobe.hides_paths or self._omits
        looks = self._scout.looks_aside(lobe, self.cell) + self._scout.looks_back(lobe, self.left, stake)
        if self._is_alone:
            looks += self._scout.looks_ahead(lobe, self.reserve, seconds, delay, price)
        return self.grid.beams[looks]

    def _relist(self, sweep: np.ndarray) -> bool:
        """Whether the line now has its beams in another order, by this sweep or by another link's."""
        if self.grid.neighbours and self.grid.neighbours.hear(sweep):
            self.lines[0].filter.memory.forget()
        if is_new := self.grid.relist():
            self._jumps, self.left = self._jumps + 1, LeftPath()
        return is_new

    def _crossing(
        self, readings: np.ndarray, lobe: MainLobe, served: Cell, is_label: bool
    ) -> tuple[Cell, bool]:
        """Where the lines that hear a report cross, and whether the link jumps there."""
        if not lobe.hides_paths:
            return served, False
        strongest = int(np.fmax(readings, -np.inf).argmax())
        if np.isnan(readings[strongest]):
            return served, False
        cell = self.grid.cell_of(strongest)
        if is_label or not lobe.first.started:
            return cell, False
        # In a blockage anything may outdo the lobe, but only the best path is worth the jump.
        is_best = readings[strongest] >= self.reserve.power - SLACK
        if is_best and self._challenger.has_won(strongest, readings, lobe, served):
            return cell, True
        if len(cell) == 1 or cell == served or lobe.apart(1, 1)[strongest] > 1.5:
            return served, False
        # A line can judge the strongest reading only if it has another beside it.
        lines = (self.grid.line(axis, cell) for axis in range(1, len(cell)))
        heard = min(np.isfinite(readings[np.searchsorted(self.grid.beams, each)]).sum() for each in lines)
        return cell if heard > 1 or np.isfinite(readings).sum() == 1 else served, False

    def _jump(self, beliefs: Sequence[Belief], lobe: MainLobe, cell: Cell, whole: Hearing) -> list[Belief]:
        """The beliefs, carried to `cell`. The filter would take a slow way there, and call it motion."""
        self._jumps += 1
        self.reserve.serves = False
        self.lines[0].monitor.note_jump()
        level, period = float(whole.readings[self.grid.cells[cell]]), whole.timing.period.item()
        moved, is_far = [], lobe.apart(2, 0.5)[self.grid.index_of(self.grid.cells[cell])] > 1
        for axis, (belief, own, place) in enumerate(zip(beliefs, lobe.estimates, cell, strict=True)):
            rate, by = own.rate, place - round(own.centre)
            if is_far:  # a reflection's way is longer, so it turns more slowly
                rate = self.left.speeds[axis] * period if self.left.is_hidden else rate / 3
            belief = replaced(belief, centre=place if by or is_far else own.centre, rate=rate, level=level)
            moved.append(belief._replace(per_beam=np.roll(belief.per_beam, by, axis=1)))
        return moved

    def _watch(
        self, whole: Hearing, readings: np.ndarray, before: MainLobe, lobe: MainLobe, policy: Policy
    ) -> None:
        """Follow the other paths, and answer a fall of the level."""
        line, seconds = self.lines[0], whole.timing.elapsed.item() * whole.timing.period.item()
        self._omits = self._omits or bool(np.isnan(readings[whole.asked[self.grid.beams]]).any())
        course = whole.sensed.course.seen_from(self.grid.position)
        turn = course.turn.item() if course.known.item() else None
        self.left.follow(lobe, [each.speed for each in self.lines], turn, seconds)
        # One line may pass through a null while another still hears the link.
        level = max(line.implied, float(np.fmax.reduce(readings))) if len(self.lines) > 1 else line.implied
        has_collapsed = line.has_collapsed and not level > line.monitor.clear_level - settings.BLOCKED_DROP
        if self._is_alone and (lobe.hides_paths or self.reserve.serves):
            self.reserve.hear(whole.stamp, readings, lobe, self.left.level, seconds)
            if has_collapsed or before.first.level - level > settings.BLOCKED_DROP:
                # Under a narrow lobe a fall may be the step to the next beam, which the filter then hears.
                self.reserve.stand_in(float(np.fmax.reduce(readings, initial=lobe.first.level)))
        if has_collapsed:
            self._scout.note_blockage()
            line.doubt_all(policy.tolerated_loss)
