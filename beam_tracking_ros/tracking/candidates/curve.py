"""Finds the one smooth curve in a histogram of places against directions. Both are shares, from 0 to 1."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from beam_tracking_ros.tracking.candidates import settings

BINS = 64  # along each side of the histogram
CENTRES = (np.arange(BINS) + 0.5) / BINS
# Sectors across one view: from a narrow camera beside a ring of beams, to a wide one beside a narrow sector.
_SLOPES = np.outer([1, -1], np.geomspace(0.15, 5, 28)).ravel()
_NARROWING = (3.0, 2.5, 2.0, 1.5, 1.5)  # bins to either side that count, in each round of the fit
_TERMS = chebvander(2 * CENTRES - 1, 5)
# In columns of evidence. The curve stays straight where nothing was seen, and bends as a lens does elsewhere.
_STIFFNESS = np.diag([1e-3, 1e-3, 0.1, 0.1, 0.5, 0.5])
_STATED_STIFFNESS = _STIFFNESS + np.diag([0, 0.3, 0, 0, 0, 0])  # a mount may be off, but hardly a lens
# A stated curve begins with so many columns' votes, and they count for more the less it must be shifted.
_STATED_VOTES, _SHIFTS = 3.0, np.linspace(-1, 1, 2 * BINS + 1)
_FAVOUR = 1 + np.exp(-np.square(_SHIFTS / settings.MOUNT_ERROR) / 8) / 2


class Curve(NamedTuple):
    directions: np.ndarray  # (BINS,) at `CENTRES`; beyond 0 to 1 where the view is wider than the sector
    spread: float  # standard deviation about it

    def at(self, places: np.ndarray) -> np.ndarray:
        return np.interp(places, CENTRES, self.directions)


def shortest(apart: np.ndarray, wraps: bool) -> np.ndarray:
    return apart - np.rint(apart) if wraps else apart


def curve_through(evidence: np.ndarray, wraps: bool, stated: np.ndarray | None) -> Curve:
    """`evidence` (places, directions) sums to at most 1 for each place. `stated` is a mount's own curve.

    A Hough transform finds the best straight line, or the best shift of the stated curve. Robust least
    squares then bends that.
    """
    # Without the haze, or in heavy traffic a line would gain by keeping to the directions that are most used.
    excess = evidence - np.outer(evidence.sum(axis=1), evidence.sum(axis=0)) / (evidence.sum() + 1e-9)
    blurred = excess @ _near(shortest(CENTRES[:, None] - CENTRES, wraps), _NARROWING[0])
    padded = np.append(blurred.reshape(BINS // 2, 2, BINS).sum(axis=1), 0)
    cells, lines = _lines(wraps)
    votes = padded[cells].sum(axis=1)
    start, stiffness = lines[votes.argmax()], _STIFFNESS
    if stated is not None:
        shifted = stated + _SHIFTS[:, None]
        own = (padded[_cells(shifted, wraps)].sum(axis=1) + _STATED_VOTES) * _FAVOUR
        if own.max() > votes.max():
            start, stiffness = shifted[own.argmax()], _STATED_STIFFNESS
    terms = np.zeros(_TERMS.shape[1])
    for reach in _NARROWING:
        apart = shortest(CENTRES - (start + _TERMS @ terms)[:, None], wraps)
        weights = np.maximum(excess, 0) * _near(apart, reach)
        normal = _TERMS.T * weights.sum(axis=1) @ _TERMS + stiffness
        terms += np.linalg.solve(normal, _TERMS.T @ (weights * apart).sum(axis=1) - stiffness @ terms)
    # Until the link has gone some way, one vehicle's own offset may pass for the mount's error.
    unproven = settings.MOUNT_ERROR**2 * np.exp(-weights.sum() / (BINS / 8))
    variance = (weights * apart**2).sum() / (weights.sum() + 1e-9) + unproven
    return Curve(start + _TERMS @ terms, float(np.sqrt(variance)))


def _near(apart: np.ndarray, bins: float) -> np.ndarray:
    return np.exp(-np.minimum(np.square(apart * (BINS / bins)) / 2, 30))


def _cells(curves: np.ndarray, wraps: bool) -> np.ndarray:
    """(n, BINS / 2) those that each of `curves` (n, BINS) meets, with the places in pairs; -1 for none."""
    rows = np.floor((curves[:, ::2] + curves[:, 1::2]) * (BINS / 2)).astype(int)
    inside = wraps | ((rows >= 0) & (rows < BINS))
    return np.where(inside, np.arange(BINS // 2) * BINS + rows % BINS, -1)


@cache
def _lines(wraps: bool) -> tuple[np.ndarray, np.ndarray]:
    """The cells and the directions of the straight lines of which a good part lies in the histogram."""
    lines = np.array(
        [
            middle + slope * (CENTRES - 0.5)
            for slope in _SLOPES
            for middle in 0.5 + np.linspace(-0.5, 0.5, 49) * max(1.5, abs(slope))
        ]
    )
    return _cells(lines, wraps), lines
