"""Thinning labelled frames so that rare best beams keep their share."""

import numpy as np


def balanced_sample(best: np.ndarray, limit: int) -> np.ndarray:
    """Indices of at most `limit` frames. Common best beams are thinned first, evenly over time."""
    if len(best) <= limit:
        return np.arange(len(best))
    counts = np.bincount(best)
    quota = np.searchsorted(
        [np.minimum(counts, each).sum() for each in range(1, counts.max() + 1)], limit, "right"
    )
    kept = shots_of_each(best, max(int(quota), 1))
    return kept[np.linspace(0, len(kept) - 1, min(limit, len(kept))).astype(int)]


def shots_of_each(best: np.ndarray, shots: int) -> np.ndarray:
    """Indices of at most `shots` frames for each best beam, spread evenly over time."""
    kept = [np.zeros(0, int)]
    for beam in np.unique(best):
        frames = np.flatnonzero(best == beam)
        kept.append(frames[np.linspace(0, len(frames) - 1, min(shots, len(frames))).astype(int)])
    return np.sort(np.concatenate(kept))
