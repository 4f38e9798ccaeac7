"""What is the same for every network: the episodes, their split, and the grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.sensing.site import Grid

SMALLEST_SIDE = 16  # cells that the paper's four poolings need
TEST_EPISODES = 20  # with fewer, an interval over episodes says little


@dataclass(frozen=True)
class Size:
    """The defaults are what one core trains in well under an hour."""

    episodes: int = 170  # of each simulated scene
    cells: int = 32  # along a grid's longer side, at most
    grid: tuple[int, int] | None = None  # cells along x and y, in place of `cells`
    epochs: int = 4  # of the paper's networks
    steps: int | None = None  # of each stage of every training, in place of its own

    @property
    def label(self) -> str:
        """For file names: models of another size are not used again."""
        cells = "x".join(map(str, self.grid)) if self.grid else self.cells
        return f"{cells}cells-{f'{self.steps}steps' if self.steps else f'{self.epochs}epochs'}"

    def cells_over(self, grid: Grid | None) -> Grid | None:
        """The same volume, divided anew."""
        if grid is None or (self.grid is None and max(grid.shape[:2]) <= self.cells):
            return grid
        factor = self.cells / max(grid.shape[:2])
        rows, columns = self.grid or (max(round(side * factor), SMALLEST_SIDE) for side in grid.shape[:2])
        (x, y, z), (old_x, old_y, height) = grid.origin, grid.step
        new_x, new_y = old_x * grid.shape[0] / rows, old_y * grid.shape[1] / columns
        return Grid(
            origin=(x + (new_x - old_x) / 2, y + (new_y - old_y) / 2, z),
            step=(new_x, new_y, height),
            shape=(rows, columns, grid.shape[2]),
        )


QUICK = Size(episodes=10, steps=32)


def episodes_of(drives: Sequence[Drive]) -> list[int]:
    return sorted({drive.episode for drive in drives})


def paper_split(drives: Sequence[Drive]) -> list[list[Drive]]:
    """The first 70% of the episodes train, the next 20% validate and the last 10% test.

    Where a tenth is under 20 episodes, the test takes up to half of what does not train.
    """
    episodes = episodes_of(drives)
    if (count := len(episodes)) < 10:
        raise InputError(f"{drives[0].bag} has {count} episodes: the 70/20/10 split needs at least 10")
    trained = count * 7 // 10
    tested = max(math.ceil(count / 10), min(TEST_EPISODES, (count - trained) // 2))
    first, second = episodes[trained], episodes[-tested]
    bounds = ((-math.inf, first), (first, second), (second, math.inf))
    return [[drive for drive in drives if low <= drive.episode < high] for low, high in bounds]


def first_share(drives: Sequence[Drive], share: float) -> list[Drive]:
    episodes = episodes_of(drives)
    last = episodes[math.ceil(share * len(episodes)) - 1]
    return [drive for drive in drives if drive.episode <= last]
