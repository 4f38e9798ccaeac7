"""What the sensors say of training frames, as they would on a drive that the model has never seen."""

from dataclasses import replace

import numpy as np

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.drives.spill import disk_array
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.filter.priors import agreement_of, priors_of
from beam_tracking_ros.tracking.inputs.features import Arrays, FeatureExtractor
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections
from beam_tracking_ros.tracking.site.radio_map import RadioMap, pack_losses, soft_labels

FOLDS = 6
CHUNK = 256  # frames
ENCODER = PRIOR_SOURCES - 1  # its place among the sources of `priors_of`


def folds_of(corpus: Corpus) -> np.ndarray:
    """(frames,) each fitted episode's fold, and FOLDS for the validation drives.

    What a frame is told of its site never comes from its own fold, or the filter would trust that blindly.
    """
    return np.where(np.arange(len(corpus)) < corpus.fitted_count, corpus.episode_of % FOLDS, FOLDS)


def support_frames(corpus: Corpus, site: int, limit: int, count: int, placed: bool = True) -> np.ndarray:
    """A site's share of `limit` labelled (and `placed`) frames among the first `count`, spread evenly."""
    usable = (corpus.site_of == site) & corpus.labelled & (np.isfinite(corpus.places[:, 0]) | (not placed))
    frames = np.flatnonzero(usable[:count])
    share = limit // len(corpus.sites)
    return frames if len(frames) <= share else frames[np.linspace(0, len(frames) - 1, share).astype(int)]


def nearby_labels(corpus: Corpus) -> np.ndarray:
    """(frames, beams) how often each beam was best near each frame's position, in the other folds."""
    labels, folds = disk_array(corpus.losses.shape, np.float32), folds_of(corpus)
    for site in range(len(corpus.sites)):
        supports = support_frames(corpus, site, len(corpus) * len(corpus.sites), corpus.fitted_count)
        placed = (corpus.site_of == site) & np.isfinite(corpus.places[:, 0])
        for fold in np.unique(folds[placed]):
            if len(others := supports[folds[supports] != fold]):
                radio_map = RadioMap(corpus.places[others], pack_losses(corpus.losses[others]))
                for frames in _chunks(np.flatnonzero(placed & (folds == fold))):
                    places = corpus.places[frames]
                    labels[frames] = radio_map.look_up(places, places[:, None, :2]).probabilities[:, 0]
    return labels


class CorpusPriors:
    """The priors (frames, sources, beams in rank order) that a model's sensors offer for a corpus."""

    def __init__(self, corpus: Corpus, model: Model, supports: list[np.ndarray] | None) -> None:
        """`supports` are the frames behind each site's supports in `model`; None if of other drives."""
        self._corpus, self._model, self._supports, self._folds = corpus, model, supports, folds_of(corpus)
        self._others: dict[tuple[int, int], tuple[RadioMap, BeamDirections | None]] = {}
        self._extractors = [self._extractor(drive) for drive in range(len(corpus.drives))]
        # The encoder is too slow to run for every batch. It runs once with positions, and once without.
        self._encoded = disk_array((len(corpus), corpus.codebook.size), np.float32)
        self._unplaced = disk_array((len(corpus), PRIOR_SOURCES, corpus.codebook.size), np.float32)
        for drive, extractor in enumerate(self._extractors if "encoder" in model.graphs else ()):
            for frames in _chunks(corpus.starts[drive] + np.arange(corpus.lengths[drive])):
                motion, views = corpus.motion[frames], corpus.views(frames)
                self._encoded[frames] = self._priors(extractor, motion, views)[:, ENCODER]
                self._unplaced[frames] = self._priors(extractor, motion * np.nan, views)

    def of(self, frames: np.ndarray, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The places and priors of one drive's `frames`, had GNSS given `motion` for them."""
        extractor = replace(self._extractors[self._corpus.drive_of[frames[0]]], encoder=None)
        places, priors = extractor.place(motion), self._priors(extractor, motion, {})
        priors[:, ENCODER] = self._encoded[frames]
        return places, np.where(np.isnan(places[:, :1, None]), self._unplaced[frames], priors)

    def agreement(self, frames: np.ndarray) -> np.ndarray:
        """(sources,) how much better than the worst each foretells the best beams of labelled `frames`."""
        corpus, sums, counts = self._corpus, np.zeros(PRIOR_SOURCES), np.zeros(PRIOR_SOURCES)
        for drive in np.unique(corpus.drive_of[frames]):
            for own in _chunks(frames[corpus.drive_of[frames] == drive]):
                priors = self.of(own, corpus.motion[own])[1]
                spoke = priors.any(axis=2)
                sums += (spoke * agreement_of(priors, soft_labels(corpus.losses[own]))).sum(axis=0)
                counts += spoke.sum(axis=0)
        means = sums / np.maximum(counts, 1)
        return np.where(counts > 0, means - means.min(where=counts > 0, initial=np.inf), 0).astype(np.float32)

    def _priors(self, extractor: FeatureExtractor, motion: np.ndarray, views: Arrays) -> np.ndarray:
        return priors_of(extractor(motion, views), self._corpus.codebook)[:, 0]

    def _extractor(self, drive: int) -> FeatureExtractor:
        corpus, first = self._corpus, self._corpus.starts[drive]
        own = corpus.drives[drive].site
        extractor = replace(self._model.extractor(own, own.codebook or corpus.codebook), horizons=1)
        if self._supports is None:
            return extractor
        site, fold = key = int(corpus.site_of[first]), int(self._folds[first])
        if key not in self._others:
            kept, stored = self._folds[self._supports[site]] != fold, self._model.file.arrays
            arrays = self._model.file.arrays_under(f"sites/{site}/")
            codes, directions = arrays["losses"][kept], None
            if "pointing" in stored:
                directions = BeamDirections.fitted(stored["pointing"], arrays["sightings"][kept], codes)
            self._others[key] = RadioMap(arrays["places"][kept], codes), directions
        radio_map, directions = self._others[key]
        return replace(extractor, radio_map=radio_map, directions=directions)


def _chunks(frames: np.ndarray) -> list[np.ndarray]:
    return np.array_split(frames, len(frames) // CHUNK + 1)
