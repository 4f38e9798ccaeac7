"""The lobe in which one array's lines cross. Arrays have a value for each of its grid's `beams`."""

from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.interface import Estimate
from beam_tracking_ros.tracking.lines.layout import BeamGrid, Cell

DB_A_WIDTH = 4.343  # lost one width from the peak; the loss grows with the square


class MainLobe:
    def __init__(self, grid: BeamGrid, estimates: Sequence[Estimate], ahead: float = 0.0) -> None:
        """`estimates` are of the grid's axes. The lobe is moved on by `ahead` report periods."""
        self.grid, self.estimates, self.first = grid, estimates, estimates[0]
        self.centres = [each.centre + each.rate * ahead for each in estimates]
        self._squares: list[np.ndarray] = []

    @property
    def hides_paths(self) -> bool:
        """A single line of shallow lobes hears any other path in its own probes."""
        return len(self.estimates) > 1 or self.first.depth > settings.SEARCH_DROP

    @property
    def cell(self) -> Cell:
        return tuple(
            round(at) % axis.size
            for at, axis in zip(self.grid.within(self.centres), self.grid.axes, strict=True)
        )

    def apart(self, widths: float, beams: float, centres: Sequence[float] = ()) -> np.ndarray:
        """Squared distances from its peak, or from `centres`, in units of so many `widths` plus `beams`."""
        squares = self.grid.squares(centres) if centres else self._squares
        if not squares:
            squares = self._squares = self.grid.squares(self.centres)
        first, *rest = (
            own / (widths * each.width + beams) ** 2
            for own, each in zip(squares, self.estimates, strict=True)
        )
        return sum(rest, first)

    def most(self) -> np.ndarray:
        """dB that it may give each beam, given that its peak is not known exactly."""
        slack = 0.3 if len(self.estimates) == 1 else 1.0  # on a grid the lobe may lie askew
        return self.first.level - np.minimum(DB_A_WIDTH * self.apart(1, slack), self.first.depth)
