"""Labelled frames of one site: what a model keeps of it, and what `adapt` gives it."""

from dataclasses import dataclass, field

import numpy as np

from beam_tracking_ros.tracking.background import Background
from beam_tracking_ros.tracking.site_map import pack_losses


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


@dataclass(frozen=True)
class Supports:
    """Beams are in rank order."""

    places: np.ndarray  # (frames, 7), see `link_place`
    losses: np.ndarray  # (frames, beams) dB
    loss_table: np.ndarray  # (beams, beams) dB
    background: Background = field(default_factory=Background)
    encoded: dict[str, np.ndarray] = field(default_factory=dict)  # (frames, ...) "sightings" or "features"

    def arrays(self, site: int) -> dict[str, np.ndarray]:
        """Their entries in a model file."""
        return {
            f"sites/{site}/places": (np.rint(self.places * 64) / 64).astype(np.float32),  # packs better
            f"sites/{site}/losses": pack_losses(self.losses),
            f"sites/{site}/loss_table": self.loss_table.astype(np.float16),
            **{f"sites/{site}/background/{view}": scene for view, scene in self.background.scenes.items()},
            **{f"sites/{site}/{name}": values.astype(np.float16) for name, values in self.encoded.items()},
        }
