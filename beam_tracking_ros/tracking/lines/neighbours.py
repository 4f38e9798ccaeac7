"""Finds which beams are neighbours, where a codebook says nothing of them, not even their order.

Neighbours are strong in the same sweeps. So in the right order, every sweep is smooth.
"""

import numpy as np

MOST_BEAMS = 256  # ordering more would hold up a slot for over a second
CONTRAST = 4.0  # dB of its peak over its median, under which a sweep may be all noise
FEWEST_SWEEPS = 8  # with different peaks; any order that sorts a few by power would smooth them
ROUGH, SMOOTH = 0.75, 0.6  # of an order that is in doubt, and of one that may replace it; see `_roughness`


class Neighbours:
    """Of one array at one site. It is a part of the site memory."""

    def __init__(self, size: int) -> None:
        self.arrays = {
            "sweeps": np.zeros((1, size, size), np.float32),  # by strongest beam: amplitudes from 0 to 1
            "order": np.arange(size, dtype=np.float32)[None],
        }
        self.forget()

    def forget(self) -> None:
        self.fill({"sweeps": 0 * self.arrays["sweeps"][0], "order": np.sort(self.arrays["order"][0])})

    def fill(self, arrays: dict[str, np.ndarray]) -> None:
        """Raises KeyError or ValueError if these are not whole."""
        sweeps, order = arrays["sweeps"], arrays["order"]
        is_order = np.array_equal(np.sort(order), np.arange(self.arrays["order"].size))
        if not is_order or sweeps.shape != 2 * order.shape or not np.isfinite(sweeps).all():
            raise ValueError("the order of the beams is malformed")
        self.arrays["sweeps"][0], self.arrays["order"][0] = sweeps, order
        self.order = order.astype(int)  # a new array whenever it changes
        self._asked = np.zeros(len(order), bool)
        self._judge()

    def wants_sweep(self, beam: int) -> bool:
        """Once for each beam that serves and whose neighbours no sweep has shown yet."""
        if not self._is_in_doubt or self._asked[beam]:
            return False
        self._asked[beam] = True
        return bool(self.arrays["sweeps"][0, :, beam].max() < 0.75)

    def hear(self, sweep: np.ndarray) -> bool:
        """`sweep` (beams,) is dB, NaN where a beam was too weak to report. Says if the order changed."""
        kept, heard = self.arrays["sweeps"][0], np.isfinite(sweep)
        if heard.sum() < 3 or kept[strongest := np.nanargmax(sweep)].any():
            return False
        amplitudes = np.where(heard, 10 ** ((sweep - sweep[strongest]) / 20), 0)
        if np.median(amplitudes) > 10 ** (-CONTRAST / 20):
            return False
        kept[strongest] = amplitudes
        if len(sweeps := self._judge()) < FEWEST_SWEEPS or not self._is_in_doubt:
            return False
        order = _chained(sweeps)
        if _roughness(sweeps[:, order]) > min(SMOOTH, _roughness(sweeps[:, self.order]) - 0.01):
            return False
        self.order = self.arrays["order"][0] = order.astype(int)
        return True

    def _judge(self) -> np.ndarray:
        """Whether the codebook's own order is in doubt. Gives the sweeps that are kept."""
        kept = self.arrays["sweeps"][0]
        sweeps = kept[kept.any(axis=1)]
        self._is_in_doubt = bool(len(sweeps) and _roughness(sweeps) > ROUGH)
        return sweeps


def _chained(sweeps: np.ndarray) -> np.ndarray:
    """The beams, each beside those whose amplitudes in the `sweeps` (n, beams) are most like its own."""
    from scipy.cluster.hierarchy import leaves_list, linkage  # slow to import, and seldom needed

    chain = leaves_list(linkage(np.sqrt(sweeps.T), "single", optimal_ordering=True))
    # A wide sector's outer beams are alike too. So close the ring, and open it where the link never was.
    together = np.minimum(sweeps[:, chain], sweeps[:, np.roll(chain, 1)]).max(axis=0)
    return np.roll(chain, -together.argmin())


def _roughness(sweeps: np.ndarray) -> float:
    """The mean step between adjacent beams, over that between any two: about 1 in a random order."""
    size = sweeps.shape[1]
    between_any = np.sort(sweeps, axis=1) @ (2 * np.arange(size) - size + 1) * 2 / size
    return float(np.abs(np.diff(sweeps, axis=1)).sum() / between_any.sum())
