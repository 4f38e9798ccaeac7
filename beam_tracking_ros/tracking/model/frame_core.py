"""Runs a predictor that steps once a frame, beside a link's slots."""

from collections import deque

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.inputs.features import Features
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.predictor import Feedback, Predictor
from beam_tracking_ros.tracking.policy import Policy, allowed_feedback
from beam_tracking_ros.tracking.reports import MAX_REPORTS, merged_powers, nearest_frame

KEPT_FRAMES = 8  # how far back a late report makes it step again


class FrameCore:
    """Reports and forecasts are in the filter's order, which `order` turns into the radio's numbers."""

    def __init__(self, predictor: Predictor, order: np.ndarray, step: float) -> None:
        """`step` is the model's, in s."""
        self._step, self.has_heard = step, False  # a report in this drive
        self._predictor, self._order, self._by_id = predictor, order, np.argsort(order)
        self._reports: list[Report] = []  # not yet known to belong to a past frame
        self._stamps: deque[int] = deque(maxlen=KEPT_FRAMES)
        self._features: deque[Features] = deque(maxlen=KEPT_FRAMES)
        self._heard: deque[list[Report]] = deque(maxlen=KEPT_FRAMES)
        self._states: deque[np.ndarray] = deque(maxlen=KEPT_FRAMES)  # after each frame's step
        self._probabilities = np.zeros(0)

    def hear(self, reports: list[Report]) -> None:
        self._reports = [*self._reports, *reports][-MAX_REPORTS:]
        self.has_heard |= bool(reports)

    def step(self, features: Features, stamp: int, follows: bool, policy: Policy) -> None:
        """`follows` is false at a drive's first frame."""
        if not follows:
            for past in (self._stamps, self._features, self._heard, self._states):
                past.clear()
            self.has_heard = False
        self._stamps.append(stamp)
        self._features.append(features)
        self._heard.append([])
        self._states.append(self._predictor.start(1))
        first = newest = len(self._stamps) - 1
        reports, self._reports = self._reports, []
        for report in reports:
            if (index := nearest_frame(self._stamps, report.stamp)) == newest:
                self._reports.append(report)
            elif index is not None:
                self._heard[index].append(report)
                first = min(first, index + 1)
        for index in range(first, newest + 1):
            before = max(index - 1, 0)
            reported = merged_powers(
                self._heard[before] if index else [], self._stamps[before], len(self._order)
            )
            elapsed = (self._stamps[index] - self._stamps[before]) / SECOND / self._step if index else 1
            feedback = Feedback(*allowed_feedback(policy, reported[None, self._by_id]), np.array([elapsed]))
            probabilities, self._states[index] = self._predictor.step(
                self._states[before], self._features[index], feedback
            )
        self._probabilities = probabilities[0][:, self._order]

    def forecast(self, horizon: int) -> np.ndarray:
        """(horizons, beams) from so many steps after the newest frame."""
        return self._probabilities[np.minimum(np.arange(HORIZONS) + horizon, HORIZONS - 1)]
