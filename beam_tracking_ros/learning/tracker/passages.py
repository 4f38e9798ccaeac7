"""A site's recorded drives as passages for the closed loop, varied as other days would vary them."""

from collections.abc import Iterator, Mapping

import numpy as np

from beam_tracking_ros.adaptation.site_memory import filled_memories
from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.features import ENCODER, CorpusPriors, folds_of
from beam_tracking_ros.learning.tracker.closed_loop import Passage, Rig
from beam_tracking_ros.tracking.filter.order import beams_a_radian, filter_order
from beam_tracking_ros.tracking.inputs.features import Network
from beam_tracking_ros.tracking.inputs.geometry import Motion

LONGEST = 150  # slots
# Shares of the passages.
JOINED_LATE = 0.45  # or the filter learns that every pass begins at an edge
RETIMED = 0.6
UNPLACED = 0.08  # GNSS fails at some point
UNENCODED = 0.1  # the other sensors do
# Without these the filter knows each drive by its speed and its GNSS error, and learns its future by heart.
SPEEDS = (0.7, 1.35)
POSITION_JITTER = 0.3  # m
SPEED_JITTER = 0.05  # a share


class SitePassages:
    def __init__(self, corpus: Corpus, priors: CorpusPriors, graphs: Mapping[str, Network]) -> None:
        """`graphs` are those of the filter that fills the sites' memories."""
        self._corpus, self._priors, self._order = corpus, priors, filter_order(corpus.ranked)
        self._folds, self._rigs = folds_of(corpus), {}
        self.agreements = []  # of each site
        fitted = np.arange(len(corpus)) < corpus.fitted_count
        for site in range(len(corpus.sites)):
            here = corpus.site_of == site
            # The encoder knows the fitted frames by heart, so only the others show what it is worth.
            self.agreements.append(priors.agreement(np.flatnonzero(here & ~fitted & corpus.labelled)))
            folds = np.unique(self._folds[here])
            memories = filled_memories(
                corpus, np.flatnonzero(here & fitted), graphs, self._folds != folds[:, None]
            )
            rig = Rig(
                corpus.period, corpus.ranked.wraps, beams_a_radian(corpus.ranked.beam_angles), 0.0, True
            )
            for fold, memory in zip(folds, memories, strict=True):
                self._rigs[site, fold] = rig._replace(memory=memory, agreement=self.agreements[site])

    def endless(self, drives: np.ndarray, random: np.random.Generator, varied: bool) -> Iterator[Passage]:
        """Stretches of `drives`, so that every frame comes about as often. Each has a radio of its own."""
        lengths = self._corpus.lengths[drives]
        shares = np.maximum(lengths, LONGEST)
        while True:
            yield self._passage(int(random.choice(drives, p=shares / shares.sum())), random, varied)

    def _passage(self, drive: int, random: np.random.Generator, varied: bool) -> Passage:
        def sometimes(share: float) -> bool:
            return varied and random.random() < share

        corpus, length = self._corpus, int(self._corpus.lengths[drive])
        start = int(random.uniform(0, 0.7 * length)) if sometimes(JOINED_LATE) else 0
        if length > LONGEST:
            start = int(np.clip(random.integers(-LONGEST // 2, length), 0, length - LONGEST // 3))
        speed = np.exp(random.uniform(*np.log(SPEEDS))) if sometimes(RETIMED) else 1.0
        # At another speed the slots fall between frames, which are interpolated.
        at = corpus.starts[drive] + np.arange(start, length - 1 + 1e-6, speed)[:LONGEST]
        before, after = np.floor(at).astype(int), np.ceil(at - 1e-6).astype(int)
        nearest, fraction = np.rint(at).astype(int), (at - before).astype(np.float32)[:, None]

        def between(earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
            return earlier + (later - earlier) * fraction

        vehicle = Motion(*between(corpus.motion[before], corpus.motion[after]).T)
        pace, (east, north) = speed * (1 + varied * SPEED_JITTER * random.normal()), random.normal(size=2)
        motion = np.column_stack(
            vehicle._replace(
                east=vehicle.east + varied * POSITION_JITTER * east,
                north=vehicle.north + varied * POSITION_JITTER * north,
                east_speed=pace * vehicle.east_speed,
                north_speed=pace * vehicle.north_speed,
                heading=Motion(*corpus.motion[nearest].T).heading,  # an angle may wrap between two frames
                turn_rate=pace * vehicle.turn_rate,
            )
        )
        if sometimes(UNPLACED):
            motion[random.integers(2) * random.integers(len(at)) :] = np.nan
        places, priors = self._priors.of(nearest, motion)
        if sometimes(UNENCODED):
            priors[random.integers(2) * random.integers(len(at)) :, ENCODER] = 0

        seconds = between(corpus.seconds[before, None], corpus.seconds[after, None])[:, 0]
        elapsed = np.r_[1, np.diff(seconds) / corpus.period / speed].clip(0.01, 30)
        scored = corpus.labelled[before] & corpus.labelled[after]
        powers = between(self._powers(before), self._powers(after))
        # The loop sets a radio's floor by the first slots' level, so unscored slots get a usual one.
        powers[~scored] = np.median(powers[scored].max(axis=1)) if scored.any() else 0
        order, rig = self._order, self._rigs[corpus.site_of[before[0]], self._folds[before[0]]]
        return Passage(rig, True, powers[:, order], scored, elapsed, places, priors[..., order])

    def _powers(self, frames: np.ndarray) -> np.ndarray:
        """dB. A beam that was not recorded gets the power that the loss table expects of it."""
        recorded = self._corpus.powers[frames]
        level = np.nan_to_num(np.fmax.reduce(recorded, axis=1, keepdims=True))
        return np.where(np.isnan(recorded), level - self._corpus.losses[frames], recorded)
