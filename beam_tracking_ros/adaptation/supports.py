"""Labelled frames of one site: what a model keeps of it, and what `adapt` gives it."""

from dataclasses import dataclass, field

import numpy as np

from beam_tracking_ros.tracking.inputs.background import Background
from beam_tracking_ros.tracking.site.radio_map import pack_losses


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
