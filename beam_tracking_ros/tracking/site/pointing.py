"""Where each beam points, as the sensors see it: one direction sine for each beam, in rank order.

It is the beam's prototype, to which the encoder relates a frame. Supports fit it for all beams at once, so a
beam without a support of its own gets its place from its neighbours.
"""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.site.radio_map import soft_labels

BUMPS = 12  # local corrections along the codebook
# Deviations, in sines, of a site from the model: turned, stretched (a mirrored rig is -2), and bent.
TURN, STRETCH, BEND = 0.3, 0.5, 0.004
SCATTER = 0.01  # of a support about its beam
# Supports far off the fit saw another vehicle or a reflection. What counts as far shrinks round by round.
OUTLYING = (0.3, 0.15, 0.08, 0.04, 0.02, 0.02)


def nominal_pointing(ranked: Codebook) -> np.ndarray:
    """(size,) from the codebook's angles; where it states none, an even fan over its span."""
    angles = ranked.beam_angles
    if angles is None:
        angles = np.linspace(-ranked.span / 2, ranked.span / 2, ranked.beams)
    return np.repeat(np.sin(angles), ranked.receive_beams).astype(np.float32)


def fit_pointing(usual: np.ndarray, sightings: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """`usual` (size,) is the model's own. `sightings` (supports, 2) holds the direction sine that the encoder
    saw and its certainty; `losses` (supports, size) what the radio measured then.
    """
    centres, spacing = np.linspace(-1, 1, BUMPS, retstep=True)
    bumps = np.exp(-np.square((usual[:, None] - centres) / spacing))
    basis = np.c_[TURN * np.sqrt(np.maximum(1 - usual**2, 0.1)), STRETCH * usual, BEND * bumps]
    labels = soft_labels(losses)
    design, misses = labels @ basis, sightings[:, 0] - labels @ usual
    weights, correction = sightings[:, 1], np.zeros(basis.shape[1])
    for outlying in OUTLYING:
        weighted = design.T * weights
        correction = np.linalg.solve(
            weighted @ design + SCATTER**2 * np.eye(len(correction)), weighted @ misses
        )
        weights = sightings[:, 1] / np.square(1 + np.square((misses - design @ correction) / outlying))
    return (usual + basis @ correction).astype(np.float32)
