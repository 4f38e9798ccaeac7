"""Finds which way the array faces, from positions and best beams."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam, link_place

MOST_FRAMES = 2000
WIDE_DRIVE = np.radians(30)  # a drive whose beams span less cannot tell a GNSS error from a turned array
SLIDE_COST = 0.05  # keeps a good receiver's positions where they are


def fit_array_yaw(
    motion: np.ndarray, best: np.ndarray, drives: np.ndarray, codebook: Codebook, on_vehicle: bool
) -> float | None:
    """The broadside direction that best explains the best beams (n,); None if the data cannot tell.

    A receiver that lags by a second is ten metres off, which would look like a turned array. So each of the
    `drives` (n,) may slide along its track.
    """
    direct, angles = DirectBeam(codebook), codebook.beam_angles
    usable = np.flatnonzero(np.isfinite(link_place(motion, 0.0, on_vehicle)[:, 0]) & (best >= 0))
    if angles is None or not direct.known or len(usable) < 5:
        return None
    usable = usable[:: len(usable) // MOST_FRAMES + 1]
    motion, best, drives = motion[usable], best[usable], drives[usable]
    ranks, angles = codebook.ranks[best], angles[best // codebook.receive_beams]
    wide = [] if on_vehicle else _wide_drives(angles, drives)

    def misfit(yaw: float) -> float:
        place = link_place(motion, yaw, on_vehicle)
        slides = _slide_onto_beams(place, angles, wide)
        error = codebook.rank_difference(direct(place[:, None, :2], place[:, 2])[:, 0], ranks)
        # The logarithms keep reflections from pulling the fit; the far end is more likely in front.
        costs = np.log1p(np.square(error / 2)) + SLIDE_COST * np.log1p(np.abs(slides))
        return float(costs.mean() + 0.05 * (place[:, 0] < 0).mean())

    coarse = min(np.radians(np.arange(-180, 180, 3)), key=misfit)
    return float(min(coarse + np.radians(np.arange(-3, 3, 0.1)), key=misfit))


def _wide_drives(angles: np.ndarray, drives: np.ndarray) -> list[np.ndarray]:
    """The rows of each drive that crosses much of the sector."""
    numbers, counts = np.unique(drives, return_counts=True)
    rows = (np.flatnonzero(drives == number) for number in numbers[counts >= 8])
    return [each for each in rows if np.ptp(np.percentile(angles[each], [20, 80])) > 0.6 * WIDE_DRIVE]


def _slide_onto_beams(place: np.ndarray, angles: np.ndarray, drives: list[np.ndarray]) -> np.ndarray:
    """Move each drive's places along their velocities, by one distance for all. Gives the metres (n,)."""
    position, course = place[:, :2], place[:, 3:5] / (np.hypot(place[:, 3], place[:, 4])[:, None] + 0.01)
    across = np.c_[-np.sin(angles), np.cos(angles)]
    needed = -(across * position).sum(axis=1) / ((across * course).sum(axis=1) + 1e-9)
    slides = np.zeros(len(place))
    for rows in drives:
        slides[rows] = np.partition(needed[rows], len(rows) // 2)[len(rows) // 2]
    position += course * slides[:, None].clip(-100, 100)
    return slides
