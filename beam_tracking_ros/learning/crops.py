"""Random stretches of drives, disturbed in the ways that real rigs and new sites disturb them."""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.recordings.corpus import Corpus
from beam_tracking_ros.tracking import senses as cue
from beam_tracking_ros.tracking.card import HORIZONS
from beam_tracking_ros.tracking.senses import Arrays

CROP_FRAMES = 32
# Shares of the crops.
MIRRORED = 0.25
REPLAYED = 0.15  # backwards or at another speed, which no sensor would agree with: so without sensors
UNMAPPED = 0.1  # as at an unknown site
MISLED = 0.03  # with another crop's sensors
UNENCODED = 0.1
SKIPPED_FRAMES = 0.03


@dataclass
class Crops:
    senses: Arrays  # each (n, frames, ...)
    powers: np.ndarray  # (n, frames, beams) what the radio would measure
    bare: np.ndarray  # (n,) the powers are made up from bare labels
    losses: np.ndarray  # (n, frames, horizons, beams)
    scored: np.ndarray  # (n, frames, horizons)


def draw_crops(
    corpus: Corpus, senses: Arrays, drives: np.ndarray, count: int, random: np.random.Generator, disturb: bool
) -> Crops:
    lengths = corpus.lengths[drives]
    length = int(min(CROP_FRAMES, lengths.max()))
    chosen = random.choice(drives, count, p=lengths / lengths.sum())
    first, size = corpus.starts[chosen][:, None], corpus.lengths[chosen][:, None]

    def share(fraction: float) -> np.ndarray:
        return random.random(count) < fraction * disturb

    replayed = share(REPLAYED * (length > 1))
    speed = np.where(replayed, np.exp(random.uniform(-0.3, 0.4, count)), 1)[:, None]
    strides = speed * (1 + (random.random((count, length)) < SKIPPED_FRAMES * disturb))
    # Starts overhang both ends, so that a drive's first and last frames are drawn as often as the others.
    spare = np.maximum(size - length, 0)
    start = np.clip(
        np.floor(random.uniform(-length / 3, spare + length / 3 + 1)), 0, spare + (length > 1) * size // 8
    )
    places = start + np.cumsum(strides, axis=1) - strides[:, :1]
    wanted = places[..., None] + speed[..., None] * np.arange(HORIZONS)
    inside = wanted <= size[..., None] - 1
    backwards = (replayed & share(0.6))[:, None, None]
    wanted = np.where(backwards, size[..., None] - 1 - wanted, wanted).clip(0, size[..., None] - 1)
    targets = first[..., None] + np.rint(wanted).astype(int)
    frames = targets[..., 0]
    targets = np.where(replayed[:, None, None], targets, corpus.ahead[frames])
    scored = inside[..., :1] & (inside | ~replayed[:, None, None]) & (targets >= 0) & corpus.labelled[targets]

    level = np.fmax.reduce(corpus.powers[frames], axis=2, keepdims=True)
    powers = np.where(
        corpus.labelled[frames][..., None], level - corpus.losses[frames], corpus.powers[frames]
    )
    powers = np.fmin(powers, corpus.powers[frames])  # measured powers stay, also below the losses' ceiling
    drawn = {name: array[frames] for name, array in senses.items()}
    misled = np.flatnonzero(share(MISLED))
    for array in drawn.values():
        array[misled] = array[misled - 1]
    elapsed = np.diff(corpus.seconds[frames], axis=1, prepend=np.nan) / corpus.step
    drawn["cues"][..., cue.ELAPSED] = np.where(replayed[:, None] | ~(elapsed > 0), strides / speed, elapsed)
    crops = Crops(drawn, powers, corpus.bare[frames[:, 0]], corpus.losses[targets], scored)

    mirrored, unmapped = share(MIRRORED * (length > 1)), share(UNMAPPED)
    cues = drawn["cues"]
    cues[replayed, :, : cue.DIRECT.stop] = np.nan
    cues[unmapped & share(0.5), :, cue.DIRECT] = np.nan
    cues[replayed | unmapped, :, cue.MAP_DISTANCES], drawn["map"][replayed | unmapped] = np.nan, 0
    cues[unmapped | mirrored, :, cue.TRAINED_HERE] = 0
    cues[replayed | unmapped | mirrored | share(UNENCODED), :, cue.ENCODED] = 0
    _mirror(crops, mirrored, corpus.codebook.beams)
    return crops


def _mirror(crops: Crops, rows: np.ndarray, beams: int) -> None:
    cues = crops.senses["cues"]
    cues[rows, :, cue.DIRECT] = beams - 1 - cues[rows, :, cue.DIRECT]
    cues[rows, :, cue.SAME_CODEBOOK] = 0
    for array in (crops.powers, crops.losses, crops.senses["map"]):
        array[rows] = array[rows, ..., ::-1]
