"""Fills a site memory by playing recorded reports through the filter, as a live link would hear them."""

from collections.abc import Mapping

import numpy as np

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.tracking.filter.belief import BeliefFilter, Sensed
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES, Timing
from beam_tracking_ros.tracking.filter.memory import SiteMemory
from beam_tracking_ros.tracking.filter.order import beams_a_radian, filter_order
from beam_tracking_ros.tracking.inputs.features import Arrays, Network
from beam_tracking_ros.tracking.inputs.geometry import Course

MOST_FRAMES = 3000  # the memory's running means have forgotten what came before so many
STRETCH = 200  # frames; where there are too many, whole stretches are left out, so that motion still shows


def filled_memories(
    corpus: Corpus, frames: np.ndarray, graphs: Mapping[str, Network], heard: np.ndarray | None = None
) -> list[Arrays]:
    """The memory that one site's rising `frames` leave, with the filter of `graphs`.

    With `heard` (memories, frames of the corpus), several are filled at once, each from its own frames.
    """
    heard = np.ones((1, len(corpus)), bool) if heard is None else heard
    count, codebook, order = len(heard), corpus.ranked, filter_order(corpus.ranked)
    ones, silent = (
        np.ones((count, 1), np.float32),
        np.zeros((count, PRIOR_SOURCES, codebook.size), np.float32),
    )
    memory, slopes = SiteMemory(count, codebook.size), ones * beams_a_radian(codebook.beam_angles)
    filter = BeliefFilter(graphs["update"], graphs["outlook"], memory, slopes, ones * codebook.wraps > 0)
    for stretch in _stretches(corpus, frames):
        belief = filter.start()
        for frame, elapsed in zip(stretch, corpus.periods_between(stretch), strict=True):
            powers = corpus.powers[frame, order] * (0 if corpus.bare[frame] else 1)
            readings = np.where(heard[:, frame, None], powers, np.float32("nan"))
            timing = Timing(ones * elapsed, ones * corpus.period, ones * corpus.bare[frame], filter.wraps)
            sensed = Sensed(Course.of(corpus.places[[frame] * count]), silent)
            belief = filter.update(
                belief, readings, np.isfinite(readings) & ~corpus.bare[frame], timing, sensed
            )
    return [{name: array[row] for name, array in memory.arrays.items()} for row in range(count)]


def memory_arrays(corpus: Corpus, site: int, frames: np.ndarray, graphs: Mapping[str, Network]) -> Arrays:
    """The memory's entries in a model file."""
    [memory] = filled_memories(corpus, frames, graphs)
    # Four digits are plenty for running means, and the far tails of beliefs then pack as zeros.
    return {f"sites/{site}/memory/{name}": array.round(4) for name, array in memory.items()}


def _stretches(corpus: Corpus, frames: np.ndarray) -> list[np.ndarray]:
    drives = np.split(frames, np.flatnonzero(np.diff(corpus.drive_of[frames])) + 1)
    parts = [part for own in drives if len(own) for part in np.array_split(own, len(own) // STRETCH + 1)]
    kept = min(len(parts), len(parts) * MOST_FRAMES // max(len(frames), 1))
    return [parts[index] for index in np.linspace(0, len(parts) - 1, kept).astype(int)]
