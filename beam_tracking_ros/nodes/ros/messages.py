"""The output topics, and their messages as CDR bytes."""

import struct
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode, encode, point_cloud_bytes
from beam_tracking_ros.recordings.codecs.cdr import build, deserialize, serialize, stamp_of
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Fix, Report
from beam_tracking_ros.tracking.forecast import Forecast

BEAM = "beam"
FORECAST = "beam_forecast"
LINK_STATE = "link_state"
MARKERS = "markers"
FRAME = "fusion/frame"
SCENE = "tracker/state"
DIAGNOSTICS = "/diagnostics"
CUE = "player/cue"
RECEIPT = "player/receipt"

BYTES_TYPE = "std_msgs/msg/UInt8MultiArray"
RESULT_TYPES = {BEAM: topics.INT32_TYPE, FORECAST: topics.POINT_CLOUD_TYPE}

FORECAST_POINT = np.dtype(
    [(name, "<f4") for name in ("x", "y", "z", "probability", "ahead")]
    + [(name, "<i4") for name in ("beam", "horizon", "probe")]
)
ARRAYS_POINT = np.dtype([*FORECAST_POINT.descr, ("array", "<i4")])  # where a link has several arrays
_POINT_TYPES = {kind.names: kind for kind in (FORECAST_POINT, ARRAYS_POINT)}

_LITTLE_ENDIAN = b"\0\1\0\0"  # how a CDR message begins
_LARGE = (topics.LIDAR, topics.CAMERA, topics.RADAR_CUBE, topics.VOXELS, topics.COORDINATES)
SHORTEST_QUEUE = 8


def compile_codecs() -> None:
    """rosbags compiles a type's codec at its first use, which would cost a drive its first slots."""
    cloud = Cloud(1, "", np.zeros((1, 3), np.float32))  # a forecast has this type too
    for reading in (Report(1, np.zeros(2, np.float32)), Fix(1, 0.0, 0.0, 0.0), cloud):
        decode(*encode(reading))


def queue_depth(topic: str) -> int:
    """Small messages may pile up during a stall; old clouds are worth no memory."""
    return SHORTEST_QUEUE if topic in _LARGE else 1024 if topic == FRAME else 128


class ForecastMessage(NamedTuple):
    stamp: int
    points: np.ndarray  # FORECAST_POINT or ARRAYS_POINT; beams have the radio's own ids

    @property
    def probes(self) -> np.ndarray:
        return self.points["beam"][self.points["probe"] == 1]

    @property
    def slot(self) -> int:
        """The stamp of the slot that it is for, to a microsecond."""
        return self.stamp + round(float(np.nan_to_num(self.points["ahead"][0], posinf=0, neginf=0)) * SECOND)

    def beams(self, horizon: int = 0) -> np.ndarray:
        return self.points["beam"][self.points["horizon"] == horizon]


def forecast_bytes(forecast: Forecast, frame_id: str, stamp: int) -> bytes:
    """Each horizon's top ten, best first. Horizon 0 goes on with the probes that are not among them.

    `stamp` is that of the frame or report that began the slot.
    """
    top, probabilities, codebook = forecast.beams, forecast.probabilities, forecast.codebook
    first, probes = top[0].tolist(), np.flatnonzero(forecast.probes).tolist()
    extra = sorted((beam for beam in probes if beam not in first), key=lambda beam: -probabilities[0, beam])
    beams = np.concatenate([first + extra, *top[1:]])
    horizons = _horizons(*top.shape, len(extra))
    points = _points_of(id(codebook), codebook).take(beams)
    points["probability"], points["horizon"] = probabilities[horizons, beams], horizons
    points["ahead"] = (forecast.stamp - stamp) / SECOND + horizons * forecast.step
    points["probe"][: len(first) + len(extra)] = forecast.probes[beams[: len(first) + len(extra)]]
    before, after = _cloud_around(frame_id, len(points), points.dtype)
    return b"".join([_LITTLE_ENDIAN, _stamp_bytes(stamp), before, points.tobytes(), after])


@lru_cache(maxsize=64)
def _horizons(count: int, beams: int, extra: int) -> np.ndarray:
    return np.repeat(np.arange(count), [beams + extra] + [beams] * (count - 1))


@lru_cache(maxsize=256)
def _points_of(identity: int, codebook: Codebook) -> np.ndarray:
    """A point for each beam, with the fields that never change. `identity` spares comparing two codebooks."""
    points = np.zeros(codebook.size, FORECAST_POINT if len(codebook.parts) == 1 else ARRAYS_POINT)
    if points.dtype == ARRAYS_POINT:
        points["array"] = codebook.array_of
    points["x"], points["y"], points["z"] = codebook.directions.T
    points["beam"] = codebook.beam_ids
    return points


@lru_cache(maxsize=64)
def _cloud_around(frame_id: str, count: int, point: np.dtype) -> tuple[bytes, bytes]:
    """The bytes between the stamp and the points, and after them. Serialising them anew costs the most."""
    raw = point_cloud_bytes(0, frame_id, np.zeros(count, point))
    return raw[12 : -1 - count * point.itemsize], raw[-1:]


def _stamp_bytes(stamp: int) -> bytes:
    seconds, nanoseconds = divmod(stamp, SECOND)
    return struct.pack("<II", seconds % 2**32, nanoseconds)  # a damaged stamp may lie outside an int32


def read_forecast(raw: bytes) -> ForecastMessage:
    message = deserialize(topics.POINT_CLOUD_TYPE, raw)
    point = _POINT_TYPES.get(tuple(field.name for field in message.fields))
    if point is None or not message.width or len(message.data) != message.width * point.itemsize:
        raise InputError(f"{FORECAST}: this cloud is not a forecast")
    return ForecastMessage(stamp_of(message), np.frombuffer(message.data, point))


def beam_bytes(beam: int) -> bytes:
    return _LITTLE_ENDIAN + struct.pack("<i", beam)


def read_beam(raw: bytes) -> int:
    return deserialize(topics.INT32_TYPE, raw).data


def wrapped(payload: bytes) -> bytes:
    """The UInt8MultiArray that carries an internal message."""
    layout = build("std_msgs/msg/MultiArrayLayout", [], 0)
    return serialize(build(BYTES_TYPE, layout, np.frombuffer(payload, np.uint8)))


def unwrapped(raw: bytes) -> bytes:
    return deserialize(BYTES_TYPE, raw).data.tobytes()
