"""Training on single frames, in shuffled batches: the encoder's stage, and the tracking paper's presets."""

from collections.abc import Callable, Iterator

import numpy as np
from torch import Tensor, nn

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.loop import Stage
from beam_tracking_ros.learning.workers import Workers

VALIDATION_BATCHES = 40


def own_drives(corpus: Corpus, workers: Workers) -> np.ndarray:
    """The training drives of this worker; all of them where there are too few to share out."""
    drives = np.unique(corpus.drive_of[: corpus.fitted_count][corpus.labelled[: corpus.fitted_count]])
    return drives[workers.rank :: workers.count] if len(drives) >= workers.count else drives


def frame_stage(
    name: str,
    network: nn.Module,
    loss: Callable[[np.ndarray, np.random.Generator | None], Tensor],
    corpus: Corpus,
    workers: Workers,
    batch: int,
    steps: int,
    learning_rate: float,
) -> Stage:
    """`loss(frames, random)` is a mean over frames; it gets no generator when it validates."""
    frames = np.flatnonzero(corpus.labelled)
    own = frames[np.isin(corpus.drive_of[frames], own_drives(corpus, workers))]
    held_out = frames[frames >= corpus.fitted_count]
    held_out = held_out[:: len(held_out) // (VALIDATION_BATCHES * batch) + 1]
    share = max(batch // workers.count, 2)

    def batches(random: np.random.Generator) -> Iterator[tuple[np.ndarray, np.random.Generator]]:
        while True:
            order = np.resize(random.permutation(own), max(len(own), share))
            for start in range(0, len(order) - share + 1, share):
                yield order[start : start + share], random

    def validate() -> float:
        parts = np.array_split(held_out, len(held_out) // batch + 1)
        return sum(float(loss(part, None)) * len(part) for part in parts) / len(held_out)

    return Stage(name, network, batches, lambda drawn: loss(*drawn), validate, steps, learning_rate)
