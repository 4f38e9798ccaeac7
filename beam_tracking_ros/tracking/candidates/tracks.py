"""Follows one sensor's candidates from reading to reading. Places are shares of its view, and stamps ns."""

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Candidates

MOST_TRACKS = 64  # it bounds a slot's cost; a sensor lists its likeliest candidates first
TRAIL = 32  # readings that a track keeps: a second of a fast camera, which is as late as a report comes
COASTING = 0.35  # s that a track outlives its last sighting, since detectors miss a frame or two
SLACK = 0.05  # share of the view by which a candidate may lie off its track, as boxes jitter
SWERVE = 0.8  # and so much more a second, as a new track's speed is unknown
SPEED_WINDOW = 0.15  # s over which a speed is averaged: long against jitter, short against braking


class Tracks:
    """Each array has a row for each track."""

    def __init__(self) -> None:
        self.stamp: int | None = None  # of the newest reading
        self.scores = np.zeros(0)  # for the owner to set; a new track has 0
        self._features = np.zeros((0, 0))  # at `stamp`
        self._speeds = np.zeros(0)  # across the view, a second
        self._ages = np.zeros(0)  # s from the first sighting to `stamp`
        self._unseen = np.zeros(0)  # s from the last
        self._trails = np.zeros((0, 0))  # places across the view at `_stamps`; NaN before the track began
        self._stamps = np.zeros(0, np.int64)

    def add(self, candidates: Candidates) -> None:
        """A reading that is no later than the last is left out."""
        if self.stamp is not None and candidates.stamp <= self.stamp:
            return
        seen = candidates.features[:MOST_TRACKS].astype(float)
        seconds = 0.0 if self.stamp is None else (candidates.stamp - self.stamp) / SECOND
        features = self._features.reshape(len(self.scores), seen.shape[1]).copy()
        features[:, 0] += self._speeds * seconds
        ages, unseen, speeds = self._ages + seconds, self._unseen + seconds, self._speeds.copy()

        old, new = _pairs(features, seen, SLACK + SWERVE * np.minimum(unseen, COASTING))
        window = np.maximum(np.minimum(ages[old], SPEED_WINDOW), unseen[old])
        speeds[old] += (seen[new, 0] - features[old, 0]) / window
        features[old], unseen[old] = seen[new], 0

        born = np.delete(seen, new, axis=0)
        kept = np.argsort(unseen, kind="stable")[: MOST_TRACKS - len(born)]
        kept = kept[unseen[kept] <= COASTING]
        self.scores, self._speeds, self._ages, self._unseen = (
            np.concatenate([each[kept], np.zeros(len(born))]) for each in (self.scores, speeds, ages, unseen)
        )
        self._features = np.concatenate([features[kept], born])
        before = np.concatenate([self._trails[kept], np.full((len(born), len(self._stamps)), np.nan)])
        self._trails = np.column_stack([before, self._features[:, 0]])[:, -TRAIL:]
        self.stamp, self._stamps = candidates.stamp, np.append(self._stamps, candidates.stamp)[-TRAIL:]

    def places_at(self, stamp: int) -> np.ndarray:
        """Across the view, in the past or the near future; NaN where that is not known."""
        if self.stamp is None:
            return np.zeros(0)
        nearest = np.abs(self._stamps - stamp).argmin()
        seconds = (stamp - self._stamps[nearest]) / SECOND
        places = self._trails[:, nearest] + self._speeds * seconds
        return np.where(abs(seconds) <= COASTING, places, np.nan)


def _pairs(expected: np.ndarray, seen: np.ndarray, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of both that are each other's nearest, and within the `reach` of the expected one."""
    if not len(expected) or not len(seen):
        return np.zeros(0, int), np.zeros(0, int)
    apart = np.linalg.norm(expected[:, None] - seen, axis=2)
    rows, nearest = np.arange(len(expected)), apart.argmin(axis=1)
    paired = (apart.argmin(axis=0)[nearest] == rows) & (apart[rows, nearest] <= reach)
    return rows[paired], nearest[paired]
