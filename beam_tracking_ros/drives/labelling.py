"""Gives a live stream's frames their reports, once a late one can no longer come."""

from collections import deque
from typing import Generic, TypeVar

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.reports import MAX_REPORTS, merged_powers, nearest_frame

ONE_MOMENT = SECOND // 10  # a frame's reports are at most so much further from it than its nearest one
F = TypeVar("F")


class Labeller(Generic[F]):
    """One link's. A frame waits for `late_frames` more, and then comes out with its powers, if it has any."""

    def __init__(self, late_frames: int) -> None:
        self._late_frames = late_frames
        self._frames: deque[tuple[int, F]] = deque()
        self._reports: deque[Report] = deque(maxlen=MAX_REPORTS)
        self._before: list[int] = []  # the stamp of the frame that left last, if it is of this drive

    def add_report(self, report: Report) -> None:
        self._reports.append(report)

    def add_frame(self, stamp: int, frame: F, starts_drive: bool) -> list[tuple[F, np.ndarray]]:
        ended = self.end_drive(stamp) if starts_drive else []
        self._frames.append((stamp, frame))
        return ended + self._settle(self._late_frames, None)

    def end_drive(self, next_stamp: int | None = None) -> list[tuple[F, np.ndarray]]:
        """Reports that are nearer to the next drive's first frame, at `next_stamp`, are kept for it."""
        labelled = self._settle(0, next_stamp)
        self._before = []
        return labelled

    def _settle(self, kept: int, next_stamp: int | None) -> list[tuple[F, np.ndarray]]:
        labelled = []
        while len(self._frames) > kept:
            stamp, frame = self._frames.popleft()
            if own := self._take_reports(stamp, self._frames[0][0] if self._frames else next_stamp):
                # Between the frames of a slow sensor the radio has many turns, and the best beam moves on.
                nearest = min(abs(report.stamp - stamp) for report in own)
                own = [report for report in own if abs(report.stamp - stamp) <= nearest + ONE_MOMENT]
                size = len(own[-1].powers)
                fitting = [report for report in own if len(report.powers) == size]
                labelled.append((frame, merged_powers(fitting, stamp, size)))
        return labelled

    def _take_reports(self, stamp: int, following: int | None) -> list[Report]:
        """The reports of the frame at `stamp`. Those of earlier frames have come too late, and go."""
        after = [following] if following is not None and following > stamp else []
        stamps, place = [*self._before, stamp, *after], len(self._before)
        own = [each for each in self._reports if nearest_frame(stamps, each.stamp) == place]
        later = [each for each in self._reports if each.stamp > stamp and each not in own]
        self._reports, self._before = deque(later, MAX_REPORTS), [stamp]
        return own
