"""The order in which the filter sees a codebook's beams: by angle, so that neighbours are side by side."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.filter.interface import KNOTS


def rank_order(codebook: Codebook) -> np.ndarray:
    """Beam ids sorted by angle. Encoders and supports see beams in this order."""
    return np.argsort(codebook.ranks, kind="stable")


def filter_order(codebook: Codebook) -> np.ndarray:
    """As `rank_order`, but pairs come by receive beam, each with all its transmit beams."""
    return np.lexsort((codebook.ranks, np.arange(codebook.size) % codebook.receive_beams))


def beams_a_radian(angles: np.ndarray | None) -> np.ndarray:
    """(KNOTS,) how closely beams at these angles stand along their line; 0 where they are unknown."""
    if angles is None or len(angles) < 2:
        return np.zeros(KNOTS, np.float32)
    angles = np.sort(angles)
    gaps = np.convolve(np.pad(np.gradient(angles), 1, "edge"), np.ones(3) / 3, "valid")
    slopes = 1 / np.maximum(gaps, np.ptp(angles) / len(angles) / 4 + 1e-6)
    return np.interp(np.linspace(0, len(slopes) - 1, KNOTS), np.arange(len(slopes)), slopes).astype("f4")
