"""Chooses the probes that look for an array's other paths. Beams count as in its grid's `beams`."""

import math

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.lines.layout import Cell
from beam_tracking_ros.tracking.paths.left_path import LeftPath
from beam_tracking_ros.tracking.paths.main_lobe import MainLobe
from beam_tracking_ros.tracking.paths.reserve import Reserve, promise

# How the looks ahead are shared out.
ANYWHERE, BESIDE_THE_LOBE, AT_HAUNTS, AT_THE_RESERVE = 0.3, 0.1, 0.4, 0.5


class Round:
    """Goes round the beams, and visits each as often as its weight says."""

    def __init__(self, size: int) -> None:
        self._due = np.arange(size) * 0.618 % 1 / size  # ties are broken all over the grid
        self._credit = 0.0

    def afford(self, looks: float) -> int:
        """Save up a slot's share, and give the whole looks that it pays for."""
        count, self._credit = divmod(self._credit + looks, 1)
        return int(count)

    def visit(self, count: int, weights: np.ndarray, lobe: MainLobe) -> list[int]:
        self._due += weights
        beams = []
        for _ in range(count):
            beams.append(int(self._due.argmax()))
            self._due *= lobe.apart(0.8, 0.1, lobe.grid.cell_of(beams[-1])) > 1  # a look covers a lobe
        return beams


class Scout:
    def __init__(self, size: int) -> None:
        self._size, self._ahead, self._back = size, Round(size), Round(size)
        self._blockages = 1.0  # in about the last HABIT_WINDOW; a new drive expects one
        self._slots = 0

    def note_blockage(self) -> None:
        self._blockages += 1

    def looks_back(self, lobe: MainLobe, left: LeftPath, stake: float) -> list[int]:
        """For the end of a blockage. `stake`, from 0 to 1, is how much this array matters."""
        count = self._back.afford(settings.LOOKS_BACK * stake * left.urgency(lobe))
        if not count or (len(lobe.estimates) == 1 and left.is_at(lobe)):  # a single line hears it anyway
            return []
        return self._back.visit(count, left.doubt(lobe) * (lobe.apart(1, 0.1) > 1), lobe)

    def looks_ahead(
        self, lobe: MainLobe, reserve: Reserve, seconds: float, delay: float, price: float
    ) -> list[int]:
        """For a reserve, in a slot of `seconds`.

        Not knowing one costs the search's `delay` (s) times the lobe's depth, less what a reflection is
        weaker, at both ends of a blockage. So much is spent on probes at their `price` (dB).
        """
        self._blockages *= math.exp(-seconds / settings.HABIT_WINDOW)
        rate = 2 * self._blockages / settings.HABIT_WINDOW
        saving = rate * delay * max(lobe.first.depth - settings.SEARCH_DROP, 0)
        lobes = self._size / math.prod(max(1.5 * each.width, 1) for each in lobe.estimates)
        looks = min(saving / price, self._size / 64) * max(lobes / 50, 1)  # more places take more looks
        if not (count := self._ahead.afford(looks)):
            return []
        weights = ANYWHERE / self._size + reserve.haunts * (AT_HAUNTS / (reserve.haunts.sum() + 1))
        off = lobe.apart(1, 0.5) > 1
        weights += _around(lobe.apart(2, 0.5), off, BESIDE_THE_LOBE)
        if share := AT_THE_RESERVE * float(promise(reserve.power - lobe.first.level)):
            weights += _around(lobe.apart(1, 0.3, lobe.grid.cell_of(reserve.beam)), off, share)
        return self._ahead.visit(count, weights * off * count, lobe)

    def looks_aside(self, lobe: MainLobe, served: Cell) -> list[int]:
        """For the link in the rows above and below, where it lies off the served beam's column."""
        grid, self._slots = lobe.grid, self._slots + 1
        if grid.sines is None:
            return []
        row, looks = served[1], []
        sine = np.interp(lobe.centres[0], np.arange(len(grid.sines)), grid.sines[:, row])
        nearer = 1 if lobe.centres[1] > row else -1
        for other, every in ((row + nearer, 2), (row - nearer, 6)):
            if 0 <= other < grid.axes[1].size and not self._slots % every:
                column = int(np.abs(grid.sines[:, other] - sine).argmin())
                if column != served[0]:
                    looks.append(grid.index_of(grid.cells[(column, other, *served[2:])]))
        return looks


def _around(apart: np.ndarray, allowed: np.ndarray, total: float) -> np.ndarray:
    weights = allowed / np.square(1 + apart)
    return weights * (total / (weights.sum() + 1e-9))
