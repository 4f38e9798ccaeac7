"""The senses of every training frame, as the tracker would get them on a drive that it has never seen."""

import numpy as np

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.drives.spill import disk_array
from beam_tracking_ros.tracking.inputs.features import Arrays, FeatureExtractor, Network
from beam_tracking_ros.tracking.site.radio_map import RadioMap, pack_losses

MAP_FOLDS = 10
CHUNK = 256  # frames


def support_frames(corpus: Corpus, site: int, limit: int, count: int, placed: bool = True) -> np.ndarray:
    """A site's share of `limit` labelled (and `placed`) frames among the first `count`, spread evenly."""
    usable = (corpus.site_of == site) & corpus.labelled & (np.isfinite(corpus.places[:, 0]) | (not placed))
    frames = np.flatnonzero(usable[:count])
    share = limit // len(corpus.sites)
    return frames if len(frames) <= share else frames[np.linspace(0, len(frames) - 1, share).astype(int)]


def corpus_senses(corpus: Corpus, encoder: Network | None, max_supports: int) -> Arrays:
    """A frame's map never holds its own episode, or the core would learn to trust the map blindly."""
    folds = np.where(np.arange(len(corpus)) < corpus.fitted_count, corpus.episode_of % MAP_FOLDS, -1)
    senses: Arrays = {}
    for site in range(len(corpus.sites)):
        supports = support_frames(corpus, site, max_supports, corpus.fitted_count)
        for fold in np.unique(folds[corpus.site_of == site]):
            others = supports[folds[supports] != fold]
            site_map = RadioMap(corpus.places[others], pack_losses(corpus.losses[others]))
            group = np.flatnonzero((corpus.site_of == site) & (folds == fold))
            yaws = np.nan_to_num(corpus.yaws[group], nan=np.inf)
            for yaw in np.unique(yaws):
                extractor = FeatureExtractor(
                    corpus.step, corpus.ranked, float(yaw) if np.isfinite(yaw) else None, corpus.on_vehicle,
                    site_map, encoder, trained_here=len(corpus.sites) == 1,
                )  # fmt: skip
                same = group[yaws == yaw]
                for frames in np.array_split(same, len(same) // CHUNK + 1):
                    made = extractor(
                        corpus.motion[frames], np.full(len(frames), corpus.step), corpus.views(frames)
                    )
                    for name, values in made.items():
                        if name not in senses:
                            senses[name] = disk_array((len(corpus), *values.shape[1:]), np.float32)
                        senses[name][frames] = values
    return senses
