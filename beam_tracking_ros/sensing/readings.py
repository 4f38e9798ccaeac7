"""What the topics carry, free of ROS types. Stamps are integer nanoseconds."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.sensing.site import Site

SECOND = 1_000_000_000
CANDIDATE_VIEWS = ("boxes", "camera", "lidar", "radar")  # a detector's, and the sensors that are searched


@dataclass(frozen=True, eq=False)
class Stamped:
    sensor: ClassVar[str]
    stamp: int


@dataclass(frozen=True, eq=False)
class Cloud(Stamped):
    sensor = "lidar"
    frame_id: str
    points: np.ndarray  # (n, 3) float32, often a strided view; NaN and (0, 0, 0) mean no return


@dataclass(frozen=True, eq=False)
class Fix(Stamped):
    sensor = "gnss"
    latitude: float  # degrees; NaN without a fix
    longitude: float
    altitude: float  # m above the WGS 84 ellipsoid; NaN if unknown
    frame_id: str = "gnss"


@dataclass(frozen=True, eq=False)
class Heading(Stamped):
    sensor = "heading"
    yaw: float  # rad anticlockwise, of the frame's x axis; NaN if the message holds no orientation
    frame_id: str = "base_link"  # what is oriented
    orientation: tuple[float, float, float, float] | None = None  # x, y, z, w; None if it is level
    odometry: bool = False
    arbitrary_zero: bool = False  # whether the source makes no claim that zero is east
    speed: float = math.nan  # m/s forwards, from odometry

    @property
    def quaternion(self) -> tuple[float, float, float, float]:
        return self.orientation or (0.0, 0.0, math.sin(self.yaw / 2), math.cos(self.yaw / 2))


@dataclass(frozen=True, eq=False)
class Boxes(Stamped):
    sensor = "objects"
    frame_id: str
    centres: np.ndarray  # (n, 3) m
    sizes: np.ndarray  # (n, 3) length, width, height
    yaws: np.ndarray  # (n,) rad


@dataclass(frozen=True, eq=False)
class Picture(Stamped):
    sensor = "camera"
    frame_id: str
    image: np.ndarray | bytes  # (rows, columns, 3) uint8 BGR, or JPEG or PNG left packed until needed


@dataclass(frozen=True, eq=False)
class Detections(Stamped):
    sensor = "detections"
    frame_id: str
    boxes: np.ndarray  # (n, 4) pixels: centre x, centre y, width, height


@dataclass(frozen=True, eq=False)
class Candidates(Stamped):
    """The things in one view that might be the link. A place is a share of the view, from left to right."""

    sensor = "candidates"
    view: str  # one of CANDIDATE_VIEWS
    ids: np.ndarray  # (n,) rising; a thing keeps its own from reading to reading
    places: np.ndarray  # (n,)
    speeds: np.ndarray  # (n,) places a second
    errors: np.ndarray  # (n,) standard deviation of the place
    ranges: np.ndarray  # (n,) m; NaN in a picture
    # rad from the array's broadside at even steps across the view, by the stated mount; else empty
    azimuths: np.ndarray


@dataclass(frozen=True, eq=False)
class OwnPrior(Stamped):
    """What the user's own model expects."""

    sensor = "prior"
    probabilities: np.ndarray  # (beams,) float32, in the order of a report; all 0 if it has no opinion

    @classmethod
    def of(cls, stamp: int, weights: np.ndarray) -> "OwnPrior":
        """NaN counts as 0. A sum under 1 is kept, as a sign of doubt, and a larger one is scaled to 1."""
        if (weights < 0).any() or np.isinf(weights).any():
            raise InputError(
                "a prior holds probabilities, not logits or dB: none may be negative or infinite"
            )
        known = np.nan_to_num(weights.astype(float))
        return cls(stamp, (known / max(known.sum(), 1)).astype(np.float32))


@dataclass(frozen=True, eq=False)
class RadarCube(Stamped):
    sensor = "radar"
    frame_id: str
    iq: np.ndarray  # (antennas * chirps, samples) complex64; row = antenna * chirps + chirp


@dataclass(frozen=True, eq=False)
class RadarPoints(Stamped):
    sensor = "radar"
    frame_id: str
    points: np.ndarray  # (n, 3) m, x forward
    speeds: np.ndarray  # (n,) m/s, positive moving away; NaN if unknown
    strengths: np.ndarray  # (n,) dB; NaN if unknown


@dataclass(frozen=True, eq=False)
class Report(Stamped):
    sensor = "radio"
    powers: np.ndarray  # (beams,) float32, dB once through Fusion; NaN where not measured, never infinite


@dataclass(frozen=True, eq=False)
class VoxelMatrix(Stamped):
    sensor = "voxels"
    cells: np.ndarray  # (x, y, z) int8


@dataclass(frozen=True, eq=False)
class CoordinateMatrix(Stamped):
    sensor = "coordinates"
    cells: np.ndarray  # (x, y, 1) int8


@dataclass(frozen=True)
class BaseStationFix:
    latitude: float
    longitude: float
    altitude: float


@dataclass(frozen=True)
class PictureSize:
    width: int  # pixels; 0 if unknown
    height: int
    focal_length: float = 0.0  # shares of the width; 0 if unknown
    axis: float = 0.5  # the column of the optical axis, as such a share


@dataclass(frozen=True)
class DriveNumber:
    number: int


@dataclass(frozen=True)
class Transform:
    """The pose of `child` in `parent`."""

    parent: str
    child: str
    xyz: tuple[float, float, float]
    quaternion: tuple[float, float, float, float]  # x, y, z, w


@dataclass(frozen=True)
class StaticTransforms:
    transforms: tuple[Transform, ...]


Reading = Stamped | BaseStationFix | PictureSize | DriveNumber | StaticTransforms | Site
