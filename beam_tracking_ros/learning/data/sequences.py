"""Random stretches of drives, disturbed in the ways that real rigs and new sites disturb them."""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.tracking.inputs import features as cue
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.model.card import HORIZONS

CROP_FRAMES = 32
# Shares of the crops.
RETIMED = 0.6  # driven at another speed or backwards, where senses for that are given
JOINED_LATE = 0.45  # in those small sets too, or the core learns that every pass begins at an edge
MIRRORED = 0.3
UNPLACED = 0.1  # without any sensor
UNMAPPED = 0.1  # as at an unknown site
MISLED = 0.03  # with another crop's sensors
UNENCODED = 0.1
# Shares of the frames.
SKIPPED_FRAMES = 0.03
GAPS = 0.004  # a recorder stalled and its stamps hide it, so only the sensors tell how far the vehicle went
LONGEST_GAP = 12  # frames
# Deviations. Without them the core knows each drive by its GNSS error, and learns its future by heart.
POSITION_JITTER = 1.5  # m
SPEED_JITTER = 0.08  # a share
MIRRORED_PLACE = np.array([1, -1, 1, 1, -1, 1, 1], np.float32)  # see `link_place`


@dataclass
class Crops:
    senses: Arrays  # each (n, frames, ...)
    powers: np.ndarray  # (n, frames, beams) what the radio would measure
    losses: np.ndarray  # (n, frames, horizons, beams)
    scored: np.ndarray  # (n, frames, horizons)


def draw_crops(
    corpus: Corpus,
    senses: dict[float, Arrays],
    drives: np.ndarray,
    count: int,
    random: np.random.Generator,
    disturb: bool,
) -> Crops:
    """`senses` holds the corpus's senses by speed: 1 as it was driven, -1 backwards, and so on."""
    lengths = corpus.lengths[drives]
    length = int(min(CROP_FRAMES, lengths.max()))
    chosen = random.choice(drives, count, p=lengths / lengths.sum())

    def share(fraction: float) -> np.ndarray:
        return random.random(count) < fraction * disturb

    speeds = np.where(share(RETIMED), random.choice(list(senses), count), 1.0)
    strides = 1 + (random.random((count, length)) < SKIPPED_FRAMES * disturb)
    gaps = (random.random(strides.shape) < GAPS * disturb) * random.integers(1, LONGEST_GAP, strides.shape)
    joined = share(JOINED_LATE) if len(senses) > 1 else np.zeros(count, bool)
    by_speed = {speed: speeds == speed for speed in np.unique(speeds)}
    parts = [
        _cut(corpus, senses[speed], chosen[rows], speed, strides[rows], gaps[rows], joined[rows], random)
        for speed, rows in by_speed.items()
    ]
    drawn = {name: np.concatenate([part.senses[name] for part in parts]) for name in parts[0].senses}
    arrays = (
        np.concatenate([getattr(part, name) for part in parts]) for name in ("powers", "losses", "scored")
    )
    crops, cues = Crops(drawn, *arrays), drawn["cues"]

    elapsed, misled = cues[..., cue.ELAPSED].copy(), np.flatnonzero(share(MISLED))
    for array in drawn.values():
        array[misled] = array[misled - 1]
    cues[..., cue.ELAPSED] = elapsed
    # An encoder's outputs cannot be mirrored, so most crops that have them are left as they are.
    mirrored = share(MIRRORED * (length > 1) * (0.3 if "evidence" in drawn else 1))
    unplaced = share(UNPLACED * (length > 1))
    unmapped = unplaced | share(UNMAPPED)
    cues[unplaced, :, cue.PLACE] = np.nan
    cues[unplaced | (unmapped & share(0.4)), :, cue.DIRECT] = np.nan
    cues[unmapped, :, cue.MAP_DISTANCES], drawn["map"][unmapped] = np.nan, 0
    cues[(unmapped & share(0.7)) | mirrored, :, cue.TRAINED_HERE] = 0
    cues[unmapped | mirrored | share(UNENCODED), :, cue.ENCODED] = 0
    if disturb:
        _jitter(cues[..., cue.PLACE], random)
    _mirror(crops, mirrored, corpus.codebook.beams)
    return crops


def _cut(
    corpus: Corpus,
    senses: Arrays,
    drives: np.ndarray,
    speed: float,
    strides: np.ndarray,
    gaps: np.ndarray,
    joined: np.ndarray,
    random: np.random.Generator,
) -> Crops:
    """One crop of each drive. At another speed than 1 it falls between frames, which are interpolated."""
    first, last = corpus.starts[drives][:, None], corpus.lengths[drives][:, None] - 1
    length = strides.shape[1] * abs(speed)
    # Starts overhang both ends, so that a drive's first and last frames are drawn as often as the others.
    spare = np.maximum(last + 1 - length, 0)
    start = np.floor(np.clip(random.uniform(-length / 3, spare + length / 3 + 1), 0, spare + last // 8))
    if joined.any():
        start = np.where(joined[:, None], np.floor(random.uniform(0, 0.7 * last + 1)), start)
    now = start + (np.cumsum(strides + gaps, axis=1) - (strides + gaps)[:, :1]) * abs(speed)
    ahead = now[..., None] + abs(speed) * np.arange(HORIZONS)
    scored = ahead <= last[..., None]
    ahead = first[..., None] + (ahead if speed > 0 else last[..., None] - ahead).clip(0, last[..., None])
    now = ahead[..., 0]
    if speed == 1:  # real steps are uneven, and only the stamps tell which frame a horizon falls on
        ahead = corpus.ahead[now.astype(int)]
        scored = scored[..., :1] & (ahead >= 0)
    scored &= corpus.labelled[np.floor(ahead).astype(int)] & corpus.labelled[np.ceil(ahead).astype(int)]

    losses = _between(corpus.losses, ahead)
    losses -= losses.min(axis=-1, keepdims=True)
    # Beams that were not recorded get the power that the loss table expects of them.
    recorded = _between(corpus.powers, now)
    expected = np.fmax.reduce(recorded, axis=2, keepdims=True) - losses[:, :, 0]
    powers = np.where(np.isnan(recorded) & scored[..., :1], expected, recorded)
    drawn = {name: _between(array, now) for name, array in senses.items()}
    elapsed = np.diff(_between(corpus.seconds, now), axis=1, prepend=np.nan) / corpus.step / speed
    drawn["cues"][..., cue.ELAPSED] = np.where((elapsed > 0) & (gaps == 0), elapsed, 1)
    return Crops(drawn, powers, losses, scored)


def _between(array: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Rows at fractional indices."""
    below = np.floor(frames).astype(int)
    rows, fraction = array[below], (frames - below).astype(np.float32)
    if fraction.any():
        rows += (array[np.ceil(frames).astype(int)] - rows) * fraction.reshape(
            *frames.shape, *[1] * (array.ndim - 1)
        )
    return rows


def _jitter(places: np.ndarray, random: np.random.Generator) -> None:
    count, length, _ = places.shape
    places[..., :2] += random.normal(0, POSITION_JITTER, (count, 1, 2))
    lasting, fleeting = random.normal(0, 1, (count, 1, 1)), random.normal(0, 0.5, (count, length, 1))
    places[..., 3:5] *= 1 + SPEED_JITTER * (lasting + fleeting)


def _mirror(crops: Crops, rows: np.ndarray, beams: int) -> None:
    cues = crops.senses["cues"]
    cues[rows, :, cue.DIRECT] = beams - 1 - cues[rows, :, cue.DIRECT]
    cues[rows, :, cue.SAME_CODEBOOK] = 0
    cues[rows, :, cue.PLACE] *= MIRRORED_PLACE
    for array in (crops.powers, crops.losses, crops.senses["map"]):
        array[rows] = array[rows, ..., ::-1]
