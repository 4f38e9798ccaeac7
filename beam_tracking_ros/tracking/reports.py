"""Which frame a radio report belongs to. Live links and recorded drives share these rules."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence

import numpy as np

from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

MAX_REPORTS = 512  # that wait for one slot, or are merged in one
MAX_DECIBELS = 1000.0  # either way; a reading beyond it is a driver's mark for none
SWEEP_SHARE = 0.75  # of the beams; real sweeps have holes


class ReportLengths:
    """How many beams the radio has, by its last reports, so that one bad report decides nothing."""

    def __init__(self) -> None:
        self._lengths: deque[int] = deque(maxlen=5)

    def note(self, length: int) -> None:
        self._lengths.append(length)

    def usual(self, stated: int | None = None) -> int | None:
        """A `stated` number counts as one report more, and wins a tie."""
        lengths = [stated, *self._lengths] if stated else self._lengths
        return max(lengths, key=lengths.count, default=None)


def is_sweep(powers: np.ndarray) -> np.ndarray:
    """Whether enough of each row (..., beams) was measured to know every beam's loss."""
    return np.isfinite(powers).sum(axis=-1) >= max(SWEEP_SHARE * powers.shape[-1], 2)


def nearest_frame(stamps: Sequence[int], stamp: int) -> int | None:
    """The index of the nearest of rising `stamps`, the earlier on a tie; None if all are another drive's."""
    after = bisect_left(stamps, stamp)
    around = range(max(after - 1, 0), min(after + 1, len(stamps)))
    index = min(around, key=lambda each: abs(stamps[each] - stamp), default=None)
    return index if index is not None and abs(stamps[index] - stamp) <= DRIVE_GAP // 2 else None


def merged_powers(reports: Iterable[Report], frame_stamp: int, size: int) -> np.ndarray:
    """(size,) dB. A beam measured several times keeps the value measured nearest to the frame."""
    powers = np.full(size, np.nan, np.float32)
    for report in sorted(reports, key=lambda each: -abs(each.stamp - frame_stamp)):
        np.copyto(powers, report.powers, where=np.isfinite(report.powers))
    return powers
