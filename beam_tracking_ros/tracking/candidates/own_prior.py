"""Lets the user's own prior through once it has agreed with the reports.

Pooling outvotes a source only where there are others, and the filter needs many reports to doubt a lone one.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.candidates import settings
from beam_tracking_ros.tracking.candidates.curve import shortest
from beam_tracking_ros.tracking.candidates.spotter import TRAIL
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.lines.layout import BeamGrid


class PriorGate:
    """Stamps are ns, and beams are in the filter's order."""

    def __init__(self, grids: Sequence[BeamGrid]) -> None:
        self._grid_of = [grid for grid in grids for _ in grid.axes]  # by line
        self._trail: deque[tuple[int, np.ndarray]] = deque(maxlen=TRAIL)
        self._score = 0.0  # a running sum of log(how much likelier than chance it made the link's lobe)
        self._heard = 0

    def see(self, stamp: int, probabilities: np.ndarray) -> None:
        self._trail.append((stamp, probabilities))

    def prior(self, stamp: int, on_trust: bool) -> np.ndarray | None:
        """It is taken `on_trust` where no report will come to judge it by."""
        return self._at(stamp) if on_trust or self._score > 0 else None

    def learn(self, stamp: int, line: int, estimate: Estimate) -> None:
        """As `Spotter.learn`."""
        if (prior := self._at(stamp)) is None or not prior.any():
            return
        share, self._heard = min(abs(stamp - self._heard) / SECOND, 0.1) / settings.SCORE_WINDOW, stamp
        grid = self._grid_of[line]
        size, wraps = grid.axes[0].size, grid.axes[0].wraps
        lobe = grid.beams[
            np.abs(shortest((grid.places[0] - estimate.centre) / size, wraps)) * size < estimate.width + 1
        ]
        lift = prior[lobe].sum() / prior.sum() * len(prior) / max(len(lobe), 1)
        self._score += share * estimate.certainty * (math.log(settings.STRAY + lift) - self._score)

    def _at(self, stamp: int) -> np.ndarray | None:
        """The nearest in time; of equals, the last to arrive."""
        nearest = min(reversed(self._trail), key=lambda each: abs(each[0] - stamp), default=None)
        return nearest[1] if nearest and abs(nearest[0] - stamp) <= settings.LIFE * SECOND else None
