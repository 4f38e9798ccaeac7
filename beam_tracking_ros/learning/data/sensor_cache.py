"""The camera, bird's-eye and radar views of a whole corpus, without their backgrounds."""

from collections.abc import Iterable

import numpy as np

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.drives.spill import disk_array
from beam_tracking_ros.tracking.inputs.features import Arrays

CHUNK = 128  # frames


def cleared_views(corpus: Corpus, names: Iterable[str]) -> Arrays:
    """Each view (frames, ...) and `has_<view>` (frames,). The system may page them out."""
    views = {}
    for name in names:
        views[name] = disk_array((len(corpus), *corpus.view_shapes[name]), np.uint8)
        views[f"has_{name}"] = np.zeros(len(corpus), np.float32)
    for site, background in enumerate(corpus.backgrounds):
        own = np.flatnonzero(corpus.site_of == site)
        for frames in np.array_split(own, len(own) // CHUNK + 1):
            cleared = background.removed(corpus.views(frames))
            for name, array in views.items():
                array[frames] = cleared[name]
    return views


def rows_of(views: Arrays, frames: np.ndarray) -> Arrays:
    return {name: array[frames] for name, array in views.items()}
