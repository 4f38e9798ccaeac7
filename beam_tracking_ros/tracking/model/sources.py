"""The sources of priors for one link: the direct path, the site's radio map and the sensors' encoder."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP
from beam_tracking_ros.tracking.filter.belief import Sensed
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.filter.order import filter_order, rank_order
from beam_tracking_ros.tracking.filter.priors import priors_of
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE, Course
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.frame_core import FrameCore
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.policy import Policy


class Sources:
    def __init__(self, model: Model, site: Site, codebook: Codebook) -> None:
        self._model, self._codebook = model, codebook
        self._extractor = model.extractor(site, codebook)
        self.array_yaw = self._extractor.array_yaw
        self._from_ranks = np.argsort(rank_order(codebook))[filter_order(codebook)]
        predictor = model.frame_predictor(site, codebook)
        self._core = predictor and FrameCore(predictor, filter_order(codebook), model.card.step)
        self._core_probes = model.core_probes(site, codebook)
        self.wanted = np.zeros(codebook.size, bool)  # probes that a core of format 1 asks for in this slot
        self._observation: Observation | None = None
        self._place = np.full((1, PLACE_SIZE), np.nan, np.float32)
        self._silent = np.zeros((1, PRIOR_SOURCES, codebook.size), np.float32)
        self._priors: np.ndarray | None = None  # (horizons, sources, beams) of the newest frame

    def at(
        self, stamp: int, observation: Observation | None, reports: list[Report], policy: Policy
    ) -> tuple[Sensed, np.ndarray | None]:
        """What the newest frame says of the slot at `stamp`, and any forecast to replace the filter's.

        That is the forecast (horizons, beams) of a network that steps by frames, while nothing is probed.
        """
        self.wanted = np.zeros_like(self.wanted)
        if self._core:
            self._core.hear(reports)
        if observation is None or self._model.card.preset == UNTRAINED:
            return Sensed(Course.of(self._place * np.nan), self._silent), None
        if observation is not self._observation:
            self._take(observation, policy)
        age = (stamp - observation.stamp) / SECOND
        place = self._place.copy() if abs(stamp - observation.stamp) <= DRIVE_GAP else self._place * np.nan
        place[:, :2] += place[:, 3:5] * age
        horizon = max(round(age / self._model.card.step), 0)
        if self._priors is None or horizon >= HORIZONS:
            return Sensed(Course.of(place), self._silent), None
        if self._core and self._core_probes and policy.mode == "adaptive" and not policy.probe_budget:
            self.wanted = self._core_probes(self._core.forecast(horizon)[0], policy.tolerated_loss)
        core = None if policy.probing else self._core
        own = (
            core.forecast(horizon) if core and not (core.has_heard and self._model.yields_to_filter) else None
        )
        return Sensed(Course.of(place), self._priors[None, horizon]), own

    def _take(self, observation: Observation, policy: Policy) -> None:
        extractor, motion = self._extractor, observation.motion[None]
        if self._model.trained or self.array_yaw is not None:
            before = self._observation
            follows = before is not None and 0 < observation.stamp - before.stamp <= DRIVE_GAP
            features = extractor(motion, self._model.stack_views([observation.views]))
            self._priors = priors_of(features, self._codebook)[0][..., self._from_ranks]
            if self._core:
                self._core.step(features, observation.stamp, follows, policy)
                self._priors[:, :-1], self._priors[:, -1] = 0, self._core.forecast(0)
        self._observation, self._place = observation, extractor.place(motion)
