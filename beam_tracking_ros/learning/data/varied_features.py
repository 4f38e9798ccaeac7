"""The senses of every training frame for an encoder that sees a direction. Each drive is sensed as if at a
site in another state: long known, just adapted or unknown, and with all of its sensors or not.
"""

import numpy as np

from beam_tracking_ros.adaptation.adapting import sightings_of
from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.drives.spill import disk_array
from beam_tracking_ros.learning.data.features import support_frames
from beam_tracking_ros.tracking.inputs.features import Arrays, FeatureExtractor, Network
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections
from beam_tracking_ros.tracking.site.radio_map import RadioMap, pack_losses

STRETCH = 128  # frames that share a state, at most
# Shares of the stretches.
UNKNOWN_SITE = 0.12
FEW_SUPPORTS = 0.4
UNPLACED = 0.25
CUT_SENSOR = 0.25


def varied_senses(corpus: Corpus, encoder: Network, pointing: np.ndarray, max_supports: int) -> Arrays:
    """A frame's supports never hold its own episode, or the core would learn to trust them blindly."""
    random = np.random.default_rng(0)
    senses: Arrays = {}
    for site, background in enumerate(corpus.backgrounds):
        supports = support_frames(corpus, site, max_supports, corpus.fitted_count, placed=False)
        sightings = sightings_of(corpus, supports, background, encoder, pointing)
        codes = pack_losses(corpus.losses[supports])
        for frames in _stretches(corpus, site):
            yaw = float(corpus.yaws[frames[0]])
            extractor = FeatureExtractor(
                corpus.step, corpus.ranked, yaw if np.isfinite(yaw) else None, corpus.on_vehicle,
                encoder=encoder, sight=BeamDirections(pointing),
            )  # fmt: skip
            if random.random() >= UNKNOWN_SITE:
                kept = np.flatnonzero(corpus.episode_of[supports] != corpus.episode_of[frames[0]])
                if random.random() < FEW_SUPPORTS:  # a few drives in a row
                    count = int(random.uniform(1.5, 6) * corpus.codebook.beams)
                    kept = np.roll(kept, random.integers(len(supports) + 1))[:count]
                else:
                    extractor.trained_here = len(corpus.sites) == 1
                extractor.background = background
                extractor.site_map = RadioMap(corpus.places[supports[kept]], codes[kept])
                extractor.sight = BeamDirections.fitted(pointing, sightings[kept], codes[kept])
            motion, views = corpus.motion[frames], corpus.views(frames)
            if random.random() < UNPLACED:
                motion[:] = np.nan
            if random.random() < CUT_SENSOR:
                cut = random.choice(list(corpus.view_shapes))
                views[f"has_{cut}"][random.integers(len(frames) // 2 + 1) :] = 0
            for name, values in extractor(motion, np.full(len(frames), corpus.step), views).items():
                if name not in senses:
                    senses[name] = disk_array((len(corpus), *values.shape[1:]), np.float32)
                senses[name][frames] = values
    return senses


def _stretches(corpus: Corpus, site: int) -> list[np.ndarray]:
    return [
        part
        for start, length in zip(corpus.starts, corpus.lengths, strict=True)
        if corpus.site_of[start] == site
        for part in np.array_split(np.arange(start, start + length), length // STRETCH + 1)
    ]
