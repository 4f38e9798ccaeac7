"""Rays from Raymobtime's HDF5 files, and the power that they give each beam."""

import math
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit, require
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.datasets.raymobtime.scene import ARRAY_YAW
from beam_tracking_ros.radio.arrays import direction_sine
from beam_tracking_ros.radio.channel import beam_powers
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.array_files import reading_file

# Fields of a ray. Power is in dBm and angles in degrees; the last two are not in every dataset.
POWER, DEPARTURE_AZIMUTH, ARRIVAL_AZIMUTH, PHASE, HEADING = 0, 3, 5, 7, 8
_FIELDS = range(7, 10)


def read_episode_rays(path: Path) -> np.ndarray:
    """(scene, receiver, ray, field); unused rays are NaN."""
    h5py = require("h5py", "datasets")
    with reading_file(path), path.open("rb") as file, h5py.File(file, "r") as contents:
        rays = contents.get("allEpisodeData")
        if not isinstance(rays, h5py.Dataset) or rays.ndim != 4 or rays.shape[3] not in _FIELDS:
            raise InputError("it has no allEpisodeData of shape (scene, receiver, ray, 7 to 9 fields)")
        check_limit("bytes of rays", math.prod(rays.shape) * 8, MAX_MESSAGE_BYTES)
        return rays[()].astype(float)


def ray_powers(rays: np.ndarray, codebook: Codebook, seed: int) -> np.ndarray:
    """Linear power of every beam from (ray, field), with the challenge's conventions: the zenith is ignored,
    the receiver's array turns with its vehicle, and missing phases are drawn at random."""
    rays = rays[np.isfinite(rays[:, [POWER, DEPARTURE_AZIMUTH, ARRIVAL_AZIMUTH]]).all(axis=1)]
    if not len(rays):
        raise InputError("the receiver has no rays")
    rays = np.pad(rays, ((0, 0), (0, HEADING + 1 - rays.shape[1])), constant_values=np.nan)
    drawn = np.random.default_rng(seed).uniform(0, 360, len(rays))
    phases = np.radians(np.where(np.isfinite(rays[:, PHASE]), rays[:, PHASE], drawn))
    turns = np.where(np.isfinite(rays[:, HEADING]), rays[:, HEADING] + 90, 0)
    return beam_powers(
        codebook,
        10 ** (rays[:, POWER] / 20) * np.exp(-1j * phases),
        direction_sine(np.radians(rays[:, DEPARTURE_AZIMUTH]), ARRAY_YAW),
        direction_sine(np.radians(rays[:, ARRIVAL_AZIMUTH] - turns), ARRAY_YAW),
    )
