"""Runs a researcher's own model beside a live link, on the inputs that `evaluate` would give it."""

from collections import deque

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.slots import carried
from beam_tracking_ros.evaluation.custom import CustomModel, Inputs
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP
from beam_tracking_ros.tracking.filter.priors import softmax
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.losses import losses_of
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.model import stack_views
from beam_tracking_ros.tracking.policy import Policy, allowed_feedback
from beam_tracking_ros.tracking.reports import MAX_REPORTS, merged_powers, nearest_frame


class OwnSource:
    def __init__(self, model: CustomModel, policy: Policy) -> None:
        self.views, self._model, self._policy = model.views, model, policy
        self._slots: deque[int] = deque(maxlen=model.history + 1)  # their stamps, the newest last
        self._reports: deque[Report] = deque(maxlen=MAX_REPORTS)
        self._observation: Observation | None = None
        self._shapes: dict[str, tuple[int, ...]] = {}

    def report(self, report: Report) -> None:
        self._reports.append(report)

    def observe(self, observation: Observation) -> None:
        self._observation = observation
        self._shapes |= {name: view.shape for name, view in observation.views.items() if name in self.views}

    def probabilities(self, stamp: int, size: int) -> np.ndarray:
        """(size,) for the slot at `stamp`; all 0 until each of the model's views has been seen once."""
        if self._slots and not 0 <= stamp - self._slots[-1] <= DRIVE_GAP:
            self._slots.clear()
        if stamp not in self._slots:
            self._slots.append(stamp)
        if len(self._shapes) < len(self.views):
            return np.zeros(size, np.float32)
        frame, name = self._observation, self._model.name
        motion, views = np.full((1, 7), np.nan, np.float32), {}
        if frame is not None and abs(stamp - frame.stamp) <= DRIVE_GAP:
            motion[0], views = carried(frame.motion, (stamp - frame.stamp) / SECOND), frame.views
        powers, stacked = -losses_of(self._history(size)[None]), stack_views([views], self._shapes, name)
        logits = np.asarray(
            self._model.forecast(Inputs(powers, motion[:, :3], motion[:, 3:5], stacked)), "f4"
        )
        if logits.shape not in ((1, HORIZONS, size), (1, size)) or not np.isfinite(logits.max(axis=-1)).all():
            raise InputError(f"{name} must give logits (1, {size}) or (1, {HORIZONS}, {size}), without NaN")
        return softmax(logits.reshape(-1, size)[0])

    def _history(self, size: int) -> np.ndarray:
        """(history, size) dB of the slots before the newest, as far as the feedback allows."""
        slots, powers = list(self._slots), np.full((self._model.history, size), np.nan, np.float32)
        oldest = slots[0] - (slots[1] - slots[0]) // 2 if len(slots) > 1 else slots[0]
        kept = [
            each for each in self._reports if oldest <= each.stamp <= slots[-1] and len(each.powers) == size
        ]
        self._reports = deque(kept, MAX_REPORTS)
        for index, slot in enumerate(slots[:-1]):
            own = (each for each in kept if nearest_frame(slots, each.stamp) == index)
            powers[index + 1 - len(slots)] = merged_powers(own, slot, size)
        return allowed_feedback(self._policy, powers)[0]
