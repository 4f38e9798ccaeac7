"""Everything that the sensors say of a frame, whatever the radio measured. Frames are independent here,
so that a live link passes one at a time and training passes thousands.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.background import Background
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam, link_place, path_ahead
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections
from beam_tracking_ros.tracking.site.radio_map import MapEntries, RadioMap

Arrays = dict[str, np.ndarray]
Network = Callable[[Arrays], Arrays]  # named arrays in and out, each with the batch first


@dataclass(frozen=True, eq=False)
class Features:
    """Of n frames, with beams in rank order. NaN means unknown."""

    place: np.ndarray  # (n, 7), see `Place`
    direct: np.ndarray  # (n, horizons) the fractional rank of the beam on the direct path
    mapped: MapEntries
    encoded: np.ndarray  # (n,) 1 where the encoder had any input
    encoding: Arrays  # the encoder's outputs, such as "evidence" (n, beams), its logits


@dataclass
class FeatureExtractor:
    """One model at one site."""

    step: float
    codebook: Codebook
    array_yaw: float | None = None
    array_on_vehicle: bool = False
    radio_map: RadioMap | None = None
    encoder: Network | None = None
    trained_here: bool = False  # elsewhere a position means nothing to the encoder
    background: Background = field(default_factory=Background)
    directions: BeamDirections | None = None  # for encoders that see a direction
    horizons: int = HORIZONS

    def __post_init__(self) -> None:
        self._direct = DirectBeam(self.codebook)

    def place(self, motion: np.ndarray) -> np.ndarray:
        return link_place(motion, self.array_yaw or 0.0, self.array_on_vehicle)

    def __call__(self, motion: np.ndarray, views: Arrays) -> Features:
        """`motion` is (n, 7), see `Motion`; `views` holds each view (n, ...) and `has_<view>` (n,)."""
        place = self.place(motion)
        # Without the array's broadside, a position tells nothing of the far end's bearing.
        oriented = place if self.array_yaw is not None else place * np.nan
        path = path_ahead(place, self.step)[:, : self.horizons]
        mapped = MapEntries.blank(len(place), self.horizons, self.codebook.size)
        if self.radio_map and (placed := np.isfinite(place[:, 0])).any():
            mapped.put(placed, self.radio_map.look_up(place[placed], path[placed]))
        encoded, encoding = np.zeros(len(place), np.float32), {}
        if self.encoder is not None:
            inputs = {
                "place": place if self.trained_here else place * np.nan,
                **self.background.removed(views),
            }
            encoding = self.encoder(inputs | (self.directions.inputs(oriented) if self.directions else {}))
            encoded = encoding.pop("encoded")
        if self.encoder is not None and self.directions and self.directions.radio_map:
            sightings = encoding["sighting"]
            if (unmapped := np.isnan(mapped.distances[:, 0]) & (sightings[:, 1] > 0)).any():
                mapped.put(unmapped, self.directions.look_up(sightings[unmapped]))
        return Features(place, self._direct(path, oriented[:, 2]), mapped, encoded, encoding)
