"""Everything that the sensors say of a frame, whatever the radio measured. Frames are independent here,
so that a live link passes one at a time and training passes thousands.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.inputs.background import Background
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE, DirectBeam, link_place, path_ahead
from beam_tracking_ros.tracking.model.card import HORIZONS
from beam_tracking_ros.tracking.site.beam_directions import BeamDirections
from beam_tracking_ros.tracking.site.radio_map import RadioMap

Arrays = dict[str, np.ndarray]
Network = Callable[[Arrays], Arrays]  # named arrays in and out, each with the batch first

# The columns of the "cues" array. NaN means unknown.
PLACE = slice(0, PLACE_SIZE)  # see `link_place`
DIRECT = slice(PLACE.stop, PLACE.stop + HORIZONS)  # the direct path's rank at each horizon
MAP_DISTANCES = slice(DIRECT.stop, DIRECT.stop + 2)  # m; see `RadioMap.look_up`
ELAPSED = MAP_DISTANCES.stop  # steps since the previous frame
TRAINED_HERE = ELAPSED + 1  # 1 where the networks learnt this very site
SAME_CODEBOOK = ELAPSED + 2  # 1 where they learnt this codebook
WRAPS = ELAPSED + 3
ENCODED = ELAPSED + 4  # 1 where the encoder had any input
CUE_SIZE = ELAPSED + 5


@dataclass
class FeatureExtractor:
    """One model at one site."""

    step: float
    codebook: Codebook
    array_yaw: float | None = None
    array_on_vehicle: bool = False
    site_map: RadioMap | None = None
    encoder: Network | None = None
    trained_here: bool = False
    same_codebook: bool = True
    background: Background = field(default_factory=Background)
    sight: BeamDirections | None = None  # for encoders that see a direction

    def __post_init__(self) -> None:
        self._direct = DirectBeam(self.codebook)
        self._blank = np.full(CUE_SIZE, np.nan, np.float32)
        self._blank[TRAINED_HERE:] = self.trained_here, self.same_codebook, self.codebook.wraps, 0

    def place(self, motion: np.ndarray) -> np.ndarray:
        return link_place(motion, self.array_yaw or 0.0, self.array_on_vehicle)

    def __call__(self, motion: np.ndarray, elapsed: np.ndarray, views: Arrays) -> Arrays:
        """`motion` (n, 7); `elapsed` (n,) s; `views` holds each view (n, ...) and `has_<view>` (n,).

        Gives "cues", "map" (n, horizons, 2, beams) and the encoder's outputs, with beams in rank order.
        """
        place = self.place(motion)
        path = path_ahead(place, self.step)
        cues = np.empty((len(motion), CUE_SIZE), np.float32)
        cues[:] = self._blank
        cues[:, PLACE], cues[:, ELAPSED] = place, elapsed / self.step
        if self.array_yaw is not None:
            cues[:, DIRECT] = self._direct(path, place[:, 2])
        senses = {"cues": cues, "map": np.zeros((len(cues), HORIZONS, 2, self.codebook.size), np.float32)}
        placed = place[:, 0] == place[:, 0]
        if self.site_map and (count := np.count_nonzero(placed)):
            rows = slice(None) if count == len(placed) else placed  # a slice is cheaper than a mask
            senses["map"][rows], cues[rows, MAP_DISTANCES] = self.site_map.look_up(place[rows], path[rows])
        if self.encoder is None:
            return senses
        inputs = {"place": place if self.trained_here else place * np.nan, **self.background.removed(views)}
        if self.sight is not None:
            inputs |= self.sight.inputs(place if self.array_yaw is not None else place * np.nan)
        senses |= self.encoder(inputs)
        cues[:, ENCODED] = senses.pop("encoded")
        if self.sight is not None:
            sightings = senses.pop("sighting")
            unmapped = np.isnan(cues[:, MAP_DISTANCES.start]) & (sightings[:, 1] > 0)
            if self.sight.supports and unmapped.any():
                senses["map"][unmapped], cues[unmapped, MAP_DISTANCES] = self.sight.look_up(
                    sightings[unmapped]
                )
        return senses
