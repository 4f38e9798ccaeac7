"""What a site's supports add to an encoder that sees the vehicle's direction."""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.site.pointing import fit_pointing
from beam_tracking_ros.tracking.site.radio_map import RadioMap, unpack_losses

CERTAIN = 0.5  # a less certain sighting is no key for the map
METRES_A_SINE = 20.0  # so that distances between directions are of the size of those between positions


def _as_places(sightings: np.ndarray) -> np.ndarray:
    places = np.zeros((len(sightings), PLACE_SIZE), np.float32)
    places[:, 1] = METRES_A_SINE * sightings[:, 0]
    return places


@dataclass(frozen=True, eq=False)
class BeamDirections:
    """A sighting is the encoder's direction sine, and its certainty from 0 (saw nothing) to 1."""

    pointing: np.ndarray  # (beams,), see `fit_pointing`
    supports: RadioMap | None = None  # by direction, for frames without a position

    @classmethod
    def fitted(cls, usual: np.ndarray, sightings: np.ndarray, codes: np.ndarray) -> "BeamDirections":
        """`codes` (supports, beams) come from `pack_losses`."""
        certain = sightings[:, 1] > CERTAIN
        pointing = fit_pointing(usual, sightings, unpack_losses(codes))
        return cls(pointing, RadioMap(_as_places(sightings[certain]), codes[certain]))

    def inputs(self, place: np.ndarray) -> dict[str, np.ndarray]:
        """The encoder's inputs besides the views. The position tells which visible vehicle is meant."""
        return {"far_end": place[:, :2], "pointing": np.repeat(self.pointing[None], len(place), axis=0)}

    def look_up(self, sightings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `RadioMap.look_up`. One frame shows no motion, so every horizon gets the present."""
        assert self.supports is not None
        places = _as_places(sightings)
        means, distances = self.supports.look_up(places, places[:, None, :2])
        return np.repeat(means, HORIZONS, axis=1), distances
