"""Against a straight pass worked out by hand, seen through a receiver that lags."""

import numpy as np
import pytest

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.site.array_yaw import fit_array_yaw

CODEBOOK = Codebook(kind="sector", beams=64)
YAW, ROAD, SPEED = 0.7, 15.0, 9.0


def lagging_pass(lag):
    """The fixes' motion, and the true fractional ranks, at 10 Hz."""
    along = np.arange(-14, 14, SPEED / 10)
    position, velocity = (ROAD + 1j * (along - SPEED * lag)) * np.exp(1j * YAW), 1j * SPEED * np.exp(1j * YAW)
    motion = np.zeros((len(along), 7))
    motion[:, 0], motion[:, 1], motion[:, 3:5] = position.real, position.imag, (velocity.real, velocity.imag)
    return motion, (np.arctan2(along, ROAD) / (np.pi / 2) + 0.5) * 63


@pytest.mark.parametrize("lags", [(0, 0, 0), (2, 2, 2), (0.5, 1.5, 3)])
def test_the_orientation_is_found_whatever_the_lag(lags):
    motions, ranks = zip(*map(lagging_pass, lags), strict=True)
    best, drives = np.rint(np.concatenate(ranks)).astype(int), np.repeat(range(3), len(ranks[0]))
    assert fit_array_yaw(np.concatenate(motions), best, drives, CODEBOOK, False) == pytest.approx(
        YAW, abs=0.04
    )
