"""Follows boxes across one view, by a Kalman filter on each one's left and right edge.

An edge that lies far from where it should counts little. So a car is followed by its other edge while one is
hidden, is cut off by the view's border, or is that of another car with which it has merged.
"""

from itertools import count

import numpy as np

from beam_tracking_ros.sensing.objects import settings

MOST_TRACKS = 32  # it bounds the cost; the largest boxes are followed
_NARROWEST = 0.01  # of the view
_EDGES = np.array([[1, 0, -0.5], [1, 0, 0.5]])  # from a state
_BORDER = 0.005  # of the view; a box that comes this close to its border is cut off
_OUTLIER = 2.0  # standard deviations
_IDS = count()  # no two tracks of a process share one


class Tracks:
    """Each array has a row for each track, the oldest first. Lengths are shares of the view."""

    def __init__(self, jitter: float, are_whole: bool) -> None:
        """`are_whole` says that a box never holds two things or a part of one, as with a detector's."""
        self._jitter, self._are_whole = jitter, are_whole
        self.ids = np.zeros(0, np.int64)
        self.states = np.zeros((0, 3))  # the centre, its speed a second, and the width
        self.covariances = np.zeros((0, 3, 3))
        self.boxes = np.zeros((0, 4))  # as last seen
        self._jumps = np.zeros(0)  # the last that no vehicle could make, as it fades

    @property
    def errors(self) -> np.ndarray:
        """The standard deviation of each centre."""
        mismatch = settings.MISMATCH * (self.states[:, 2] - self.boxes[:, 2])
        return np.sqrt(self.covariances[:, 0, 0] + np.square(mismatch) + np.square(self._jumps))

    def add(self, boxes: np.ndarray, seconds: float) -> None:
        """`boxes` (n, 4) are a detector's, `seconds` after the last."""
        # Ties go by place, so that the detector's order changes nothing.
        boxes = boxes[np.lexsort((boxes[:, 0], -boxes[:, 2] * boxes[:, 3]))[:MOST_TRACKS]]
        self._predict(seconds)
        if len(boxes) and len(self.ids):
            tracks, own = self._match(boxes)
            self._correct(tracks, boxes[own], seconds)
            boxes = np.delete(boxes, own, axis=0)
        widths = np.maximum(np.maximum(self.states[:, 2], self.boxes[:, 2]), _NARROWEST)
        in_view = np.abs(self.states[:, 0] - 0.5) < 0.5 + widths / 2
        self._keep(
            in_view & (self.covariances[:, 0, 0] < np.square(settings.LOST * widths)) & ~self._twins(widths)
        )
        if len(born := boxes[: MOST_TRACKS - len(self.ids)]):
            self._begin(born)

    def _predict(self, seconds: float) -> None:
        step = np.array([[1, seconds, 0], [0, 1, 0], [0, 0, 1]])
        wander = np.diag([0, 0, settings.GROWTH**2 * seconds])
        wander[:2, :2] = (
            settings.SWERVE**2 * seconds * np.array([[seconds**2 / 3, seconds / 2], [seconds / 2, 1]])
        )
        widths = np.maximum(self.states[:, 2, None, None], _NARROWEST)
        self.states, self._jumps = self.states @ step.T, self._jumps * np.exp(-seconds / settings.JUMP_LIFE)
        self.covariances = step @ self.covariances @ step.T + wander * np.square(widths)

    def _match(self, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tracks and the boxes that overlap, and fit each other best."""
        own = np.column_stack([self.states[:, 0], self.boxes[:, 1], self.states[:, 2], self.boxes[:, 3]])[
            :, None
        ]
        apart, reach = np.abs(own - boxes), (own + boxes)[..., 2:] / 2 + 1e-6
        reach[..., 0] += 2 * np.sqrt(self.covariances[:, :1, 0])
        misfits = ((apart[..., :2] + apart[..., 2:] / 2) / reach).sum(axis=2)
        misfits[(apart[..., :2] > reach).any(axis=2)] = np.inf
        if not self._are_whole:  # a track that began on a part of its thing gives way to one of the whole
            misfits[boxes[:, 2] > settings.OUTGROWN * own[..., 2]] = np.inf
        rows, nearest = np.arange(len(misfits)), misfits.argmin(axis=1)
        paired = np.isfinite(misfits[rows, nearest]) & (misfits.argmin(axis=0)[nearest] == rows)
        return rows[paired], nearest[paired]

    def _correct(self, tracks: np.ndarray, boxes: np.ndarray, seconds: float) -> None:
        states, covariances = self.states[tracks], self.covariances[tracks]
        noise = np.square(self._jitter * np.maximum(states[:, 2], _NARROWEST))
        # Where both edges are off alike, the thing itself has jumped or swerved.
        jump = np.maximum(np.abs(boxes[:, 0] - states[:, 0]) - np.abs(boxes[:, 2] - states[:, 2]), 0)
        excess = np.maximum(np.square(jump) - _OUTLIER**2 * (covariances[:, 0, 0] + noise), 0)
        # Where most of them jump, the sensor may have been turned, which only the radio can tell.
        if np.count_nonzero(np.sqrt(excess) > settings.LOST * states[:, 2]) > len(tracks) / 2:
            self._jumps[tracks] += jump
        rate = 0.3 / seconds
        covariances[:, :2, :2] += excess[:, None, None] * np.array([[1, rate], [rate, 2 * rate**2]])
        for edge in _EDGES:
            seen, link = boxes[:, :3] @ edge, covariances @ edge
            surprise, variance = seen - states @ edge, link @ edge + noise
            gain = link / variance[:, None]
            if not self._are_whole:
                belief = np.maximum(np.square(surprise / _OUTLIER) / variance, 1) ** -2
                gain *= (belief * (np.abs(seen - 0.5) < 0.5 - _BORDER))[:, None]
            states = states + gain * surprise[:, None]
            covariances = covariances - gain[:, :, None] * link[:, None]
        self.states[tracks], self.covariances[tracks], self.boxes[tracks] = states, covariances, boxes

    def _twins(self, widths: np.ndarray) -> np.ndarray:
        """Whether each has come to follow the same thing as an older track."""
        apart = np.abs(self.states[:, None] - self.states) * (1, 0.25, 0.5)
        same = (apart.max(axis=2, initial=0) < 0.2 * widths) & (
            np.abs(self.boxes[:, 1:2] - self.boxes[:, 1]) < self.boxes[:, 3] / 2
        )
        return np.tril(same, -1).any(axis=1)

    def _keep(self, kept: np.ndarray) -> None:
        self._jumps = self._jumps[kept]
        self.ids, self.states, self.covariances, self.boxes = (
            each[kept] for each in (self.ids, self.states, self.covariances, self.boxes)
        )

    def _begin(self, boxes: np.ndarray) -> None:
        doubts = np.diag(np.square([self._jitter, settings.FIRST_SPEED, 2 * self._jitter]))
        widths = np.maximum(boxes[:, 2, None, None], _NARROWEST)
        self._jumps = np.pad(self._jumps, (0, len(boxes)))
        self.ids = np.append(self.ids, [next(_IDS) for _ in boxes])
        self.states = np.concatenate([self.states, boxes[:, :3] * (1, 0, 1)])
        self.covariances = np.concatenate([self.covariances, doubts * np.square(widths)])
        self.boxes = np.concatenate([self.boxes, boxes])
