"""How one sensor's view maps to one array's directions. It is a part of the site memory.

It is a histogram of fixed size, in which the link's own candidates build a ridge and other things only a
haze. Places are shares of the view, and directions shares of the array's line of beams.
"""

import numpy as np

from beam_tracking_ros.tracking.candidates import settings
from beam_tracking_ros.tracking.candidates.claims import Claims
from beam_tracking_ros.tracking.candidates.curve import BINS, CENTRES, Curve, curve_through
from beam_tracking_ros.tracking.inputs.features import Arrays

MOST_LUCK = 0.8  # in a view full of candidates, one miss must not wipe out the record


class ViewMap:
    def __init__(self) -> None:
        self._counts, self._record = np.zeros((BINS, BINS), np.float32), np.zeros(1, np.float32)
        self.arrays = {"view": self._counts[None], "record": self._record[None]}  # as a `SiteMemory`'s
        self._curve: Curve | None = None
        self._stated: np.ndarray | None = None
        self._unfitted = 0.0  # crossings
        self.claims = Claims()  # of the links that share it

    @property
    def record(self) -> float:
        """The share of the link's recent way on which a candidate lay where the curve foretold, less luck."""
        return self._record.item()

    @property
    def trust(self) -> float:
        """From 0 to 1."""
        return min(
            max((self.record - settings.CHANCE_RECORD) / (settings.GOOD_RECORD - settings.CHANCE_RECORD), 0),
            1,
        )

    def forget(self) -> None:
        self._counts[:], self._record[:], self._curve = 0, 0, None

    def fill(self, arrays: Arrays) -> None:
        """Raises KeyError or ValueError if that is not a whole map."""
        for name, own in self.arrays.items():
            if (
                arrays[name].shape != own.shape[1:]
                or not (np.abs(arrays[name] - settings.WINDOW) <= settings.WINDOW).all()
            ):
                raise ValueError(f"the site memory's {name} is malformed")
        self._counts[:], self._record[:], self._curve = arrays["view"], arrays["record"], None

    def start_from(self, stated: np.ndarray) -> None:
        """The directions (BINS,) at CENTRES by the sensor's stated mount. A blank map is believed on that."""
        if self._stated is None or not np.allclose(stated, self._stated):
            self._stated, self._curve = stated, None
        if not self._counts.any():
            self._record[:] = settings.STATED_RECORD

    def curve(self, wraps: bool) -> Curve:
        if self._curve is None or self._unfitted > settings.LONGEST_STEP:
            evidence = self._counts / (self._counts.sum(axis=1, keepdims=True) + settings.DOUBT)
            self._curve, self._unfitted = curve_through(evidence, wraps, self._stated), 0.0
        return self._curve

    def learn(
        self, places: np.ndarray, chances: np.ndarray, direction: float, way: float, hit: bool, luck: float
    ) -> None:
        """The link has gone `way` crossings to `direction`, and was at each of `places` by its chance.

        `hit` says that some candidate foretold that direction, and `luck` is the share of all that they did.
        """
        way = min(way, settings.LONGEST_STEP)
        self._counts += np.outer(BINS * way * chances @ _split(places), _split(np.array([direction]))[0])
        self._counts /= np.maximum(self._counts.sum(axis=1, keepdims=True) / settings.WINDOW, 1)
        skill = (float(hit) - luck) / max(1 - luck, 1 - MOST_LUCK)
        self._record[:] = max(self.record + way / settings.RECORD_WINDOW * (skill - self.record), 0)
        self._unfitted += way


def _split(shares: np.ndarray) -> np.ndarray:
    """(n, BINS) each between its two nearest bins, which keeps its mean."""
    return np.maximum(1 - BINS * np.abs(shares[:, None] - CENTRES), 0)
