"""How one kind of advice has fared against the filter's own choice. Stamps are ns."""

from collections import deque

import numpy as np

WINDOW = 32  # disagreements over which the record is kept
DECISIVE = 3.0  # dB between the two beams that count as a whole win or miss


class TrackRecord:
    """Where the two differ, both beams are probed, whichever is served. So lost trust can be won back."""

    def __init__(self, wins: float) -> None:
        self._wins = wins  # a running mean, from -1 to 1
        self._open: deque[tuple[int, int, int]] = deque(maxlen=WINDOW)  # when due, advised beam, filter's
        self._asked: deque[tuple[int, int, int]] = deque(maxlen=WINDOW)  # the same, with the probes' slot

    @property
    def is_good(self) -> bool:
        return self._wins > 0

    def begin_drive(self) -> None:
        self._open.clear()
        self._asked.clear()

    def choose(self, due: int, advised: int, own: int) -> int:
        """The beam to serve from `due` on."""
        if advised != own:
            self._open.append((due, advised, own))
        return advised if self.is_good else own

    def probes(self, stamp: int) -> list[int]:
        beams: list[int] = []
        while self._open and self._open[0][0] <= stamp:
            _, advised, own = self._open.popleft()
            self._asked.append((stamp, advised, own))
            beams += advised, own
        return beams

    def hear(self, stamp: int, readings: np.ndarray) -> None:
        while self._asked and self._asked[0][0] <= stamp:
            asked, advised, own = self._asked.popleft()
            pair = readings[[advised, own]]
            if asked == stamp and np.isfinite(pair).any():  # a radio may leave the weaker one out
                gain = np.subtract(*np.nan_to_num(pair, nan=-np.inf, neginf=-np.inf).clip(-1e3)) / DECISIVE
                self.note(min(max(float(gain), -1), 1))

    def note(self, win: float) -> None:
        self._wins += (win - self._wins) / WINDOW
