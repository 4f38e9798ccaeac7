"""Where each beam points, as the sensors see it: the sine of its direction, with beams in rank order.

The few-shot encoder reports a *sighting*: the sine of the vehicle's direction, and a certainty from 0 (it saw
nothing) to 1. It compares that with the beams' sines. A site's supports fit those for all beams at once, so a
beam without a support of its own gets its place from its neighbours. Model files call the sines "pointing".
"""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE
from beam_tracking_ros.tracking.site.radio_map import MapEntries, RadioMap, soft_labels, unpack_losses

# A file stores sightings, not fitted sines. So these say what its supports mean, and belong to the format.
_BUMPS = 12  # local corrections along the codebook
_TURN, _STRETCH, _BEND = (
    0.3,
    0.5,
    0.004,
)  # standard deviations of a site from the model; a mirror stretches by -2
_SCATTER = 0.01  # standard deviation of a sighting about its beam
_METRES_A_SINE = 20.0  # so that distances between directions are of the size of those between positions


def nominal_sines(ranked: Codebook) -> np.ndarray:
    """(size,) from the codebook's angles; where it states none, an even fan over its span."""
    angles = ranked.beam_angles
    if angles is None:
        angles = np.linspace(-ranked.span / 2, ranked.span / 2, ranked.beams)
    return np.repeat(np.sin(angles), ranked.receive_beams).astype(np.float32)


def fit_sines(usual: np.ndarray, sightings: np.ndarray, losses: np.ndarray) -> np.ndarray:
    """Corrects the model's `usual` sines (size,) by robust ridge regression on the supports.

    `sightings` (supports, 2) are what the encoder saw, and `losses` (supports, size) what the radio measured.
    """
    centres, spacing = np.linspace(-1, 1, _BUMPS, retstep=True)
    bumps = np.exp(-np.square((usual[:, None] - centres) / spacing))
    basis = np.c_[_TURN * np.sqrt(np.maximum(1 - usual**2, 0.1)), _STRETCH * usual, _BEND * bumps]
    labels, (seen, certainty) = soft_labels(losses), sightings.T
    design, misses = labels @ basis, seen - labels @ usual
    weights, correction = certainty, np.zeros(basis.shape[1])
    # Supports far off the fit saw another vehicle or a reflection. What counts as far halves round by round.
    for far in np.maximum(_TURN / 2.0 ** np.arange(6), 2 * _SCATTER):
        weighted = design.T * weights
        correction = np.linalg.solve(
            weighted @ design + _SCATTER**2 * np.eye(len(correction)), weighted @ misses
        )
        weights = certainty / np.square(1 + np.square((misses - design @ correction) / far))
    return (usual + basis @ correction).astype(np.float32)


def position_inputs(place: np.ndarray) -> dict[str, np.ndarray]:
    """What the encoder takes of rows of `Place`."""
    return {"far_end": place[:, :2], "velocity": place[:, 3:5]}


@dataclass(frozen=True, eq=False)
class BeamDirections:
    sines: np.ndarray  # (beams,)
    radio_map: RadioMap | None = None  # by sighted direction, for frames without a position

    @classmethod
    def fitted(cls, usual: np.ndarray, sightings: np.ndarray, codes: np.ndarray) -> "BeamDirections":
        """`codes` (supports, beams) come from `pack_losses`."""
        sightings = sightings.astype(np.float32)
        likely = sightings[:, 1] > 0.5  # more likely the vehicle than not
        sines = fit_sines(usual, sightings, unpack_losses(codes))
        return cls(sines, RadioMap(_as_places(sightings[likely]), codes[likely]))

    def inputs(self, place: np.ndarray) -> dict[str, np.ndarray]:
        """The encoder's inputs besides the views. The position tells which visible vehicle is meant."""
        return position_inputs(place) | {"pointing": np.repeat(self.sines[None], len(place), axis=0)}

    def look_up(self, sightings: np.ndarray) -> MapEntries:
        """One frame shows no motion, so it gives one horizon, which stands for all."""
        assert self.radio_map is not None
        places = _as_places(sightings)
        return self.radio_map.look_up(places, places[:, None, :2])


def _as_places(sightings: np.ndarray) -> np.ndarray:
    places = np.zeros((len(sightings), PLACE_SIZE), np.float32)
    places[:, 1] = _METRES_A_SINE * sightings[:, 0]
    return places
