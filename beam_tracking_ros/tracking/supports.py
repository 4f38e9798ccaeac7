"""Labelled frames of one site: what a model keeps of it, and what `adapt` gives it."""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.tracking.site_map import pack_losses


def balanced_sample(best: np.ndarray, limit: int) -> np.ndarray:
    """Indices of at most `limit` frames. Common best beams are thinned first, evenly over time."""
    if len(best) <= limit:
        return np.arange(len(best))
    counts = np.bincount(best)
    quota = np.searchsorted(
        [np.minimum(counts, each).sum() for each in range(1, counts.max() + 1)], limit, "right"
    )
    kept = []
    for beam in np.flatnonzero(counts):
        frames = np.flatnonzero(best == beam)
        kept.append(frames[np.linspace(0, len(frames) - 1, min(max(quota, 1), len(frames))).astype(int)])
    return np.sort(np.concatenate(kept)[:limit])


@dataclass(frozen=True)
class Supports:
    """Beams are in rank order."""

    places: np.ndarray  # (frames, 7), see `link_place`
    losses: np.ndarray  # (frames, beams) dB
    loss_table: np.ndarray  # (beams, beams) dB

    def arrays(self, site: int) -> dict[str, np.ndarray]:
        """Their entries in a model file."""
        return {
            f"sites/{site}/places": (np.rint(self.places * 64) / 64).astype(np.float32),  # packs better
            f"sites/{site}/losses": pack_losses(self.losses),
            f"sites/{site}/loss_table": self.loss_table.astype(np.float16),
        }
