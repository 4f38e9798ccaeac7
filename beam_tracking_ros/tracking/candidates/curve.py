"""Finds the one smooth curve in a histogram of places against directions. Both are shares, from 0 to 1."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial.chebyshev import chebvander

BINS = 64  # along each side of the histogram
CENTRES = (np.arange(BINS) + 0.5) / BINS
# Sectors across one view: from a narrow camera beside a ring of beams, to a wide one beside a narrow sector.
_SLOPES = np.outer([1, -1], np.geomspace(0.15, 3, 24)).ravel()
_NARROWING = (3.0, 2.5, 2.0, 1.5, 1.5)  # bins to either side that count, in each round of the fit
_TERMS = chebvander(2 * CENTRES - 1, 5)
# In columns of evidence. The curve stays straight where nothing was seen, and bends as a lens does elsewhere.
_STIFFNESS = np.diag([1e-3, 1e-3, 0.1, 0.1, 0.5, 0.5])


class Curve(NamedTuple):
    directions: np.ndarray  # (BINS,) at `CENTRES`; beyond 0 to 1 where the view is wider than the sector
    spread: float  # standard deviation about it


def shortest(apart: np.ndarray, wraps: bool) -> np.ndarray:
    return apart - np.rint(apart) if wraps else apart


def curve_through(evidence: np.ndarray, wraps: bool) -> Curve:
    """`evidence` (places, directions) sums to at most 1 for each place.

    The best straight line is found by a Hough transform, and then bent by robust least squares.
    """
    cells, lines = _lines(wraps)
    # Without the haze, or in heavy traffic a line would gain by keeping to the directions that are most used.
    excess = evidence - np.outer(evidence.sum(axis=1), evidence.sum(axis=0)) / (evidence.sum() + 1e-9)
    blurred = excess @ _near(shortest(CENTRES[:, None] - CENTRES, wraps), _NARROWING[0])
    padded = np.append(blurred.reshape(BINS // 2, 2, BINS).sum(axis=1), 0)
    middle, slope = lines[padded[cells].sum(axis=1).argmax()]
    terms = np.r_[middle, slope / 2, np.zeros(_TERMS.shape[1] - 2)]
    for reach in _NARROWING:
        apart = shortest(CENTRES - (_TERMS @ terms)[:, None], wraps)
        weights = np.maximum(excess, 0) * _near(apart, reach)
        normal = _TERMS.T * weights.sum(axis=1) @ _TERMS + _STIFFNESS
        pull = _TERMS.T @ (weights * apart).sum(axis=1) - _STIFFNESS @ np.r_[0, 0, terms[2:]]
        terms += np.linalg.solve(normal, pull)
    return Curve(_TERMS @ terms, float(np.sqrt((weights * apart**2).sum() / (weights.sum() + 1e-9))))


def _near(apart: np.ndarray, bins: float) -> np.ndarray:
    return np.exp(-np.minimum(np.square(apart * (BINS / bins)) / 2, 30))


@cache
def _lines(wraps: bool) -> tuple[np.ndarray, np.ndarray]:
    """Each line's cells, with the places taken in pairs and -1 for none; and its middle and slope."""
    lines = np.stack(np.meshgrid(np.linspace(-0.25, 1.25, 49), _SLOPES), axis=2).reshape(-1, 2)
    places = CENTRES.reshape(-1, 2).mean(axis=1)
    rows = np.floor((lines[:, :1] + lines[:, 1:] * (places - 0.5)) * BINS).astype(int)
    inside = wraps | ((rows >= 0) & (rows < BINS))
    return np.where(inside, np.arange(len(places)) * BINS + rows % BINS, -1), lines
