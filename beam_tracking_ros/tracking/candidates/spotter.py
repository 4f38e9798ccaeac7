"""Tells which of one view's candidates is the link, and turns them into a prior.

Stamps are ns. Places are shares of the view, and directions shares of an array's first line of beams.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Candidates
from beam_tracking_ros.tracking.candidates import settings
from beam_tracking_ros.tracking.candidates.claims import Claim
from beam_tracking_ros.tracking.candidates.curve import CENTRES, Curve, shortest
from beam_tracking_ros.tracking.candidates.view_map import ViewMap
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.filter.priors import BUMP_AREA, bump, softmax
from beam_tracking_ros.tracking.lines.layout import BeamGrid

TRAIL = 32  # readings that are kept: a second of a fast camera, which is as late as a report comes
_NARROWEST = 0.3  # beams; the filter was trained on no narrower prior
_STEP = 0.1  # s; reports that come faster are not independent, so evidence is counted by time


class Sighting(NamedTuple):
    view: str
    place: float  # a share of the view, from left to right
    range: float | None  # m; None in a picture
    array: int
    direction: float | None  # a share of that array's azimuths, as they rise; None until the map is trusted
    is_link: bool


class _Seen(NamedTuple):
    """The candidates at one time."""

    rows: np.ndarray  # in the newest reading
    places: np.ndarray
    speeds: np.ndarray
    errors: np.ndarray


class Spotter:
    """Of one link through one drive. `maps` has one for each array, and may be shared with other links.

    No antenna sits at the middle of its box, and no map is exact. So each candidate has an offset from the
    map, which a Kalman filter learns from the reports.
    """

    def __init__(self, maps: Sequence[ViewMap], grids: Sequence[BeamGrid]) -> None:
        self._maps, self._grids, self._claims = maps, grids, maps[0].claims
        self._array_of = [array for array, grid in enumerate(grids) for _ in grid.axes]  # by line
        self._size = sum(len(grid.beams) for grid in grids)
        self._trail: deque[Candidates] = deque(maxlen=TRAIL)
        self._ids = np.zeros(0, np.int64)  # of the newest reading
        # For each: its score, its offset, the share of that offset's variance which the reports have taken
        # away, and the variance of its last misses beyond what was expected.
        self._states = np.zeros((4, 0))
        self._array = 0  # that serves
        self._curve: Curve | None = None  # its curve, from which the offsets count
        self._claim: Claim | None = None
        self._heard: int | None = None  # the stamp of the last report that was learnt from
        self._noise = 0.0  # the variance of the filter's direction

    def see(self, candidates: Candidates) -> None:
        """A reading that is no later than the last is left out."""
        if self._trail and candidates.stamp <= self._trail[-1].stamp:
            return
        self._trail.append(candidates)
        same = self._ids[:, None] == candidates.ids
        self._states, self._ids = self._states @ same, candidates.ids
        if self._heard is not None:  # the filter knows better than a newcomer, until that has agreed with it
            self._states[0, ~same.any(axis=0)] = settings.NEWCOMER

    def prior(self, stamp: int) -> np.ndarray:
        """(beams,) in the filter's order. It fades as the map is doubted, or the link may be out of view."""
        prior, seen = np.zeros(self._size, np.float32), self._at(stamp)
        for array, (grid, view_map) in enumerate(zip(self._grids, self._maps, strict=True)):
            if view_map.trust and seen:
                size, misfits = grid.axes[0].size, self._states[3, seen.rows]
                directions, unknown, errors = self._expected(array, seen)
                spread = view_map.curve(grid.axes[0].wraps).spread
                least = max(self._noise, (_NARROWEST / size) ** 2, (settings.OFFSET_SHARE * spread) ** 2)
                widths = np.sqrt(unknown + errors + 2 * misfits + least)
                lifts = self._lifts(array, directions, widths, (np.arange(size) + 0.5) / size)
                # The filter leans on any prior, so a candidate that is less sure than the filter is left out.
                is_sure = errors + misfits <= settings.WORST_VARIANCE * least
                along = view_map.trust * (is_sure * self._chances(array, seen.rows, stamp)) @ lifts
                prior[grid.beams] = along[grid.places[0]] / len(grid.beams)
        if not seen or not self._maps[self._array].trust:
            self._claim = None
        return prior / max(prior.sum(), 1) * (prior.sum() > settings.FAINT)

    def sightings(self, stamp: int) -> list[Sighting]:
        if (seen := self._at(stamp)) is None:
            return []
        newest, array = self._trail[-1], self._array
        chosen = self._claim.candidate if self._claim and self._claims.holds(self._claim) else None
        is_trusted, directions = self._maps[array].trust > 0, self._expected(array, seen)[0]
        table = np.column_stack([seen.places, newest.ranges[seen.rows], directions]).tolist()
        return [
            Sighting(
                newest.view, place, None if math.isnan(far) else far, array,
                direction if is_trusted else None, candidate == chosen,
            )
            for candidate, (place, far, direction) in zip(self._ids[seen.rows].tolist(), table, strict=True)
        ]  # fmt: skip

    def learn(self, stamp: int, line: int, estimate: Estimate) -> None:
        """The filter's `estimate` for `line`, the first of the serving array, after the report of `stamp`."""
        before, self._heard = self._heard, stamp
        if stamp == before or (seen := self._at(stamp)) is None:
            return
        array = self._array_of[line]
        view_map, size = self._maps[array], self._grids[array].axes[0].size
        direction, lobe = (estimate.centre + 0.5) / size, max(estimate.width, _NARROWEST) / size
        self._noise = (settings.REPORT_ERROR * lobe * max(estimate.noise, 0.5)) ** 2
        seconds = _STEP if before is None else min(abs(stamp - before) / SECOND, _STEP)
        curve = self._follow_map(array, seen, seconds)
        self._weigh(seen, curve, direction, lobe, seconds * estimate.certainty)

        # What no trusted candidate explains goes to all alike: that is how a new or turned sensor is learnt.
        shares = view_map.trust * self._chances(array, seen.rows, stamp)
        shares += (1 - shares.sum()) / len(shares)
        widths = np.full(len(shares), math.hypot(curve.spread, settings.REPORT_ERROR * lobe))
        lifts = self._lifts(array, curve.at(seen.places), widths, np.append(direction, CENTRES))
        hits, way = lifts.max(axis=0) > settings.HIT, estimate.certainty * abs(estimate.rate) / size
        view_map.learn(seen.places, shares, direction, way, hits[0], hits[1:].mean())

    def _at(self, stamp: int) -> _Seen | None:
        then = min(self._trail, key=lambda each: abs(each.stamp - stamp), default=None)
        if then is None or abs(seconds := (stamp - then.stamp) / SECOND) > settings.LIFE:
            return None
        rows, own = np.nonzero(self._ids[:, None] == then.ids)
        speeds = then.speeds[own]
        return (
            _Seen(rows, then.places[own] + speeds * seconds, speeds, then.errors[own]) if len(rows) else None
        )

    def _follow_map(self, array: int, seen: _Seen, seconds: float) -> Curve:
        """Bring the offsets up to now. They fade along the way, and a new fit must not move what is known."""
        curve = self._maps[array].curve(self._grids[array].axes[0].wraps)
        if array != self._array:
            self._states[1:] = 0
        (offsets, known), now = self._states[1:3, seen.rows], curve.at(seen.places)
        if self._curve is not None and curve is not self._curve:
            moved = now - self._curve.at(seen.places)
            known *= np.abs(moved) < curve.spread
            offsets = (offsets - known * moved) * (known > 0)
        kept = np.exp(-np.abs(curve.at(seen.places + seen.speeds * seconds) - now) / settings.OFFSET_WAY)
        self._states[1:3, seen.rows] = offsets * kept, known * np.square(kept)
        self._array, self._curve = array, curve
        return curve

    def _weigh(self, seen: _Seen, curve: Curve, direction: float, lobe: float, seconds: float) -> None:
        """Hold each candidate against the link's `direction`, which counts for so many `seconds`."""
        scores, offsets, known, misfits = self._states[:, seen.rows]
        directions, unknown, errors = self._expected(self._array, seen)
        misses, noise = (
            shortest(direction - directions, self._grids[self._array].axes[0].wraps),
            errors + self._noise,
        )
        widths = np.sqrt(unknown + noise + misfits)
        lifts = bump(misses / widths) / (BUMP_AREA * widths)
        scores += seconds * (np.log(settings.STRAY + lifts) / _STEP - scores / settings.SCORE_WINDOW)
        excess = np.minimum(np.square(misses), lobe**2) - unknown - noise
        misfits = np.maximum(misfits + seconds / settings.MISFIT_WINDOW * (excess - misfits), 0)
        # A candidate that lies off the lobe is another vehicle, and must not be drawn to the link.
        unknown, most = (unknown + misfits) * seconds / _STEP, lobe + 2 * curve.spread
        gains = unknown / (unknown + noise) / (1 + (misses / lobe) ** 4)
        offsets = (offsets + gains * misses).clip(-most, most)
        self._states[:, seen.rows] = scores, offsets, known + gains * (1 - known), misfits

    def _expected(self, array: int, seen: _Seen) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The candidates' directions, and two parts of their variances: the offset's and the track's."""
        if array == self._array and self._curve is not None:
            curve, (offsets, known) = self._curve, self._states[1:3, seen.rows]
        else:
            curve, offsets, known = self._maps[array].curve(self._grids[array].axes[0].wraps), 0, 0
        directions = curve.at(seen.places)
        unknown = (1 - known) * np.full(len(directions), (settings.OFFSET_SHARE * curve.spread) ** 2)
        return directions + offsets, unknown, np.square(curve.at(seen.places + seen.errors) - directions)

    def _chances(self, array: int, rows: np.ndarray, stamp: int) -> np.ndarray:
        """That each candidate is the link; what is left of 1 is that none is. It claims a likely one."""
        view_map, ids, scores = self._maps[array], self._ids[rows], self._states[0, rows]
        in_view = min(max(view_map.record, 0.01), 0.99)
        unseen = math.log(len(rows) * (1 - in_view) / in_view)
        is_free = scores > self._claims.to_beat(ids, stamp, self._claim)
        chances = softmax(np.append(np.where(is_free, scores, -np.inf), unseen))[:-1]
        if array == self._array:
            best = int(chances.argmax())
            is_sure = chances[best] > 0.5 and view_map.trust > 0
            self._claim = self._claims.grant(Claim(stamp, int(ids[best]), scores[best])) if is_sure else None
        return chances

    def _lifts(
        self, array: int, centres: np.ndarray, widths: np.ndarray, directions: np.ndarray
    ) -> np.ndarray:
        """(centres, directions) how much likelier than chance each candidate makes each direction."""
        apart = shortest(directions - centres[:, None], self._grids[array].axes[0].wraps)
        return bump(apart / widths[:, None]) / (BUMP_AREA * widths[:, None])
