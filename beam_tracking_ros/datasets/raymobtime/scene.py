"""Raymobtime's scene frame and arrays in our terms."""

import math
from dataclasses import dataclass

import numpy as np
import pymap3d

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import Fix
from beam_tracking_ros.sensing.site import Grid, Site, Vector

ROSSLYN_BASE_STATION = (746.0, 560.0, 4.0)  # m in the scene frame, for s008 to s010
GRID_ORIGIN, GRID_STEP, GRID_SHAPE = (744.0, 429.0, 0.0), (1.15, 1.25, 1.0), (20, 200, 10)
PAIRS = Codebook(kind="dft", beams=32, receive_beams=8)
TRACKING_BEAMS = Codebook(kind="dft", beams=64)
# The array lies along +x and its sine is cos(azimuth), which is sin(azimuth - yaw) at this yaw.
ARRAY_YAW = -math.pi / 2
_PLACE_ON_EARTH = (38.8955, -77.0715)  # in Rosslyn, Virginia; the scenes have no geodetic frame
NOTE = "the base station's position on Earth and the stamps are made up"


@dataclass(frozen=True)
class SceneFrame:
    """The scene frame is the site frame, shifted by the base station's position."""

    base_station: Vector

    @property
    def geodetic_origin(self) -> Vector:
        """Its altitude is its height, so that a vehicle's altitude is its z in the scene."""
        return (*_PLACE_ON_EARTH, self.base_station[2])

    def to_site(self, points: np.ndarray) -> np.ndarray:
        return points - np.array(self.base_station)

    def fix(self, stamp: int, position: np.ndarray) -> Fix:
        latitude, longitude, altitude = pymap3d.enu2geodetic(*self.to_site(position), *self.geodetic_origin)
        return Fix(stamp, float(latitude), float(longitude), float(altitude))

    def grid(self) -> Grid:
        x, y, z = self.to_site(np.array(GRID_ORIGIN)).tolist()
        return Grid(origin=(x, y, z), step=GRID_STEP, shape=GRID_SHAPE)

    def site(self, name: str, codebook: Codebook) -> Site:
        return Site(
            name=name,
            simulated=True,
            note=NOTE,
            base_station=self.geodetic_origin,
            array_yaw=ARRAY_YAW,
            codebook=codebook,
        )
