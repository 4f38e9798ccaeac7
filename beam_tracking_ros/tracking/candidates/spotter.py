"""Tells which of one sensor's candidates is the link, and turns them into a prior.

Stamps are ns. Places are shares of the view, and directions shares of an array's first line of beams.
"""

from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Candidates
from beam_tracking_ros.tracking.candidates.curve import CENTRES, shortest
from beam_tracking_ros.tracking.candidates.tracks import Tracks
from beam_tracking_ros.tracking.candidates.view_map import ViewMap
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.filter.priors import BUMP_AREA, bump, softmax
from beam_tracking_ros.tracking.lines.layout import BeamGrid

SCORE_WINDOW = 10.0  # tenths of a second over which a candidate's agreement counts; tracks swap as they cross
STRAY = 0.05  # the lift of a candidate that lies elsewhere, so that one bad report does not dismiss the link
BUMP_WIDTH = 0.4  # share of the lobe's width; the filter follows a narrower prior even against its readings
HIT = 3.0  # the lift from which a candidate counts as lying where the link is
FIRST_LOBE = 0.04  # share of the line, for the lobe's width until a report has shown it


class Spotter:
    """Of one link through one drive. `maps` has one for each array, and may be shared with other links."""

    def __init__(self, maps: Sequence[ViewMap], grids: Sequence[BeamGrid]) -> None:
        self._maps, self._grids = maps, grids
        self._array_of = [array for array, grid in enumerate(grids) for _ in grid.axes]  # by line
        self._size = sum(len(grid.beams) for grid in grids)
        self._tracks = Tracks()
        self._heard: int | None = None  # the stamp of the last report that was learnt from
        self._lobe = FIRST_LOBE

    def see(self, candidates: Candidates) -> None:
        self._tracks.add(candidates)

    def prior(self, stamp: int) -> np.ndarray:
        """(beams,) in the filter's order. It fades as the map is doubted, or the link may be out of view."""
        places, prior = self._tracks.places_at(stamp), np.zeros(self._size, np.float32)
        known = np.isfinite(places)
        for array, (grid, view_map) in enumerate(zip(self._grids, self._maps, strict=True)):
            if view_map.trust and known.any():
                size = grid.axes[0].size
                lifts = self._lifts(array, places[known], (np.arange(size) + 0.5) / size)
                along = view_map.trust * self._chances(array, known) @ lifts
                prior[grid.beams] = along[grid.places[0]] / len(grid.beams)
        return prior / max(prior.sum(), 1)

    def learn(self, stamp: int, line: int, estimate: Estimate) -> None:
        """The filter's `estimate` for `line`, the first of the serving array, after the report of `stamp`."""
        before, self._heard = self._heard, stamp
        if stamp == before or not (known := np.isfinite(places := self._tracks.places_at(stamp))).any():
            return
        array, scores = self._array_of[line], self._tracks.scores
        view_map, size = self._maps[array], self._grids[array].axes[0].size
        direction, self._lobe = (estimate.centre + 0.5) / size, estimate.width / size

        # A fast radio's reports are not independent, so evidence is counted by time.
        tenths = 1.0 if before is None else min(abs(stamp - before) * 10 / SECOND, 1)
        everywhere = self._lifts(array, places[known], np.append(direction, CENTRES))
        lifts, hits = everywhere[:, 0], everywhere.max(axis=0) > HIT
        scores[known] += tenths * estimate.certainty * (np.log(STRAY + lifts) - scores[known] / SCORE_WINDOW)

        # What no trusted candidate explains goes to all alike: that is how a new or turned sensor is learnt.
        shares = view_map.trust * self._chances(array, known)
        shares += (1 - shares.sum()) / len(shares)
        way = estimate.certainty * abs(estimate.rate) / size
        view_map.learn(places[known], shares, direction, way, hits[0], hits[1:].mean())

    def _chances(self, array: int, known: np.ndarray) -> np.ndarray:
        """That each of the `known` tracks is the link. What is left of 1 is the chance that none is."""
        in_view = min(max(self._maps[array].record, 0.01), 0.99)
        unseen = np.log(known.sum() * (1 - in_view) / in_view)
        return softmax(np.append(self._tracks.scores[known], unseen))[:-1]

    def _lifts(self, array: int, places: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """(places, directions) how much likelier than chance each place makes each direction."""
        wraps = self._grids[array].axes[0].wraps
        curve = self._maps[array].curve(wraps)
        width = np.hypot(curve.spread, BUMP_WIDTH * self._lobe)
        apart = shortest(directions - np.interp(places, CENTRES, curve.directions)[:, None], wraps)
        return bump(apart / width) / (BUMP_AREA * width)
