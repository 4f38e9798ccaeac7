"""The sources of priors for one link: the direct path, the site's radio map and the sensors' encoder."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP
from beam_tracking_ros.tracking.batches import Call, Steps
from beam_tracking_ros.tracking.blockage.guide import Guide
from beam_tracking_ros.tracking.blockage.skyline import SKYLINE
from beam_tracking_ros.tracking.filter.belief import Sensed
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.filter.order import filter_order, rank_order
from beam_tracking_ros.tracking.filter.priors import LIVE_SOURCES, priors_of
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE, Course
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.model.frame_core import FrameCore
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.policy import Policy


class Sources:
    def __init__(self, model: Model, site: Site, codebook: Codebook, is_tuned: bool) -> None:
        """`is_tuned` says that the filter was trained on this site's priors."""
        self._model, self._codebook, self._is_tuned = model, codebook, is_tuned
        self._extractor = model.extractor(site, codebook)
        self.array_yaw = self._extractor.array_yaw
        self._from_ranks = np.argsort(rank_order(codebook))[filter_order(codebook)]
        predictor = model.frame_predictor(site, codebook)
        self._core = predictor and FrameCore(predictor, filter_order(codebook), model.card.step)
        self._core_probes = model.core_probes(site, codebook)
        self.wanted = np.zeros(codebook.size, bool)  # probes that a core of format 1 asks for in this slot
        self.guide: Guide | None = None  # from the first skyline on
        self._can_guide = self.array_yaw is not None and Guide.suits(codebook)
        self._kind = id(model), site.model_dump_json(), codebook.model_dump_json()
        self._observation: Observation | None = None
        self._place = np.full((1, PLACE_SIZE), np.nan, np.float32)
        self._silent = np.zeros((1, LIVE_SOURCES, codebook.size), np.float32)
        self._priors: np.ndarray | None = None  # (horizons, sources, beams) of the newest frame

    def at(
        self, stamp: int, observation: Observation | None, reports: list[Report], policy: Policy
    ) -> Steps[tuple[Sensed, np.ndarray | None]]:
        """What the newest frame says of the slot at `stamp`, and any forecast to replace the filter's.

        That is the forecast (horizons, beams) of a network that steps by frames, while nothing is probed,
        or of the site's priors, while nothing is reported.
        """
        if self._core:
            self.wanted = np.zeros_like(self.wanted)
            self._core.hear(reports)
        if observation is None or self._model.card.preset == UNTRAINED:
            return Sensed(Course.of(self._place * np.nan), self._silent), None
        if observation is not self._observation:
            yield from self._take(observation, policy)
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
        if policy.mode == "none" and own is None and not self._is_tuned:
            own = self._site_forecast(self._priors, horizon)
        return Sensed(Course.of(place), self._priors[None, horizon]), own

    def _site_forecast(self, priors: np.ndarray, horizon: int) -> np.ndarray | None:
        """The radio map and the encoder alone. Without reports, a filter cannot learn to trust them."""
        known = priors[np.minimum(np.arange(HORIZONS) + horizon, HORIZONS - 1), 1:PRIOR_SOURCES].sum(axis=1)
        known = np.where(known.any(axis=1, keepdims=True), known, known[0])
        return known / known.sum(axis=1, keepdims=True) if known[0].any() else None

    def _take(self, observation: Observation, policy: Policy) -> Steps[None]:
        before, inputs = (
            self._observation,
            (observation.motion[None], self._model.stack_views([observation.views])),
        )
        if self._core:  # it has a state of its own, so links cannot share its call
            follows = before is not None and 0 < observation.stamp - before.stamp <= DRIVE_GAP
            self._core.step(features := self._extractor(*inputs), observation.stamp, follows, policy)
            self._place, self._priors = features.place, np.repeat(self._silent, HORIZONS, axis=0)
            self._priors[:, PRIOR_SOURCES - 1] = self._core.forecast(0)
        else:
            self._place, priors = yield Call(self._kind, self._sense, inputs)
            self._priors = priors[0]
        self._observation = observation
        if self._can_guide and SKYLINE in observation.views:
            self.guide = self.guide or Guide(self._codebook)
            self.guide.see(observation.stamp, self._place[0], observation.views[SKYLINE])

    def _sense(self, motion: np.ndarray, views: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Of n frames: their places, and their priors (n, horizons, sources, beams)."""
        priors = np.zeros((len(motion), HORIZONS, *self._silent.shape[1:]), np.float32)
        if not self._model.trained and self.array_yaw is None:
            return self._extractor.place(motion), priors
        features = self._extractor(motion, views)
        priors[:, :, :PRIOR_SOURCES] = priors_of(features, self._codebook)[..., self._from_ranks]
        return features.place, priors
