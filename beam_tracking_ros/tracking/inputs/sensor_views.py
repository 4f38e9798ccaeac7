"""The camera, bird's-eye and radar views of a frame, each (channels, rows, columns) uint8.

They hold the whole scene. A `Background` takes the static part out, so that the same views serve any model
and a site's background can be learnt again from them.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.maps import birds_eye, camera, radar
from beam_tracking_ros.sensing.maps.sector import COLUMNS, ROWS, column_azimuths, pose_at_array
from beam_tracking_ros.sensing.readings import Cloud, Picture, RadarCube, RadarPoints
from beam_tracking_ros.sensing.site import Chirp

PICTURE_ROWS = 48
SQUARE_SIDES = (32, 64, 128, 256)  # the few-shot paper's inputs are 256 a side
VIEW_OF_SENSOR = {"camera": "camera", "lidar": "birds_eye", "radar": "radar"}
_SHARED = 4  # links that share the roadside sensors get the same readings, and so share the work


def view_name(sensor: str, side: int | None = None) -> str:
    return VIEW_OF_SENSOR[sensor] if side is None else f"{VIEW_OF_SENSOR[sensor]}_{side}"


@lru_cache(_SHARED)
def _picture(picture: Picture, side: int | None) -> np.ndarray:
    return camera.enhanced(camera.shrunk(picture.image, side or PICTURE_ROWS, side or COLUMNS))


@lru_cache(_SHARED)
def _heights(cloud: Cloud, pose: bytes, ground_z: float | None, side: int | None) -> np.ndarray:
    returns = birds_eye.above_ground(cloud.points, np.frombuffer(pose).reshape(4, 4), ground_z)
    return birds_eye.square_map(returns, side, side) if side else birds_eye.polar_map(returns, ROWS, COLUMNS)


@lru_cache(_SHARED)
def _echoes(reading: RadarCube | RadarPoints, chirp: Chirp, yaw: float, side: int | None) -> np.ndarray:
    rows, columns = side or ROWS, side or COLUMNS
    if isinstance(reading, RadarCube):
        echoes = radar.cube_echoes(reading.iq, chirp, rows, columns)
    else:
        echoes = radar.point_echoes(reading, rows, columns)
    return echoes.maps(column_azimuths(columns) - yaw, sharpen=side is None)


def _camera_view(frame: Frame, side: int | None) -> np.ndarray | None:
    picture = frame.reading(Picture)
    return None if picture is None else _picture(picture, side)


def _birds_eye_view(frame: Frame, side: int | None) -> np.ndarray | None:
    cloud, pose = frame.reading(Cloud), pose_at_array(frame, "lidar")
    if cloud is None or pose is None:
        return None
    ground_z = frame.site.ground_z
    if ground_z is not None and frame.site.array_on_vehicle:
        ground_z = 0.0  # the vehicle's frame rests on the road
    return _heights(cloud, pose.tobytes(), ground_z, side)


def _radar_view(frame: Frame, side: int | None) -> np.ndarray | None:
    reading, pose = frame.reading(RadarCube) or frame.reading(RadarPoints), pose_at_array(frame, "radar")
    if reading is None:
        return None
    yaw = 0.0 if pose is None else math.atan2(pose[1, 0], pose[0, 0])
    return _echoes(reading, frame.site.chirp or Chirp(), yaw, side)


_MAKERS = {"camera": _camera_view, "lidar": _birds_eye_view, "radar": _radar_view}


def _view(sensor: str, side: int | None, frame: Frame) -> np.ndarray | None:
    """A damaged reading costs the frame one sensor, not its forecast."""
    try:
        return _MAKERS[sensor](frame, side)
    except InputError as error:
        if (problem := f"{sensor}: {error}") not in frame.problems:
            frame.problems.append(problem)
        return None


SENSOR_VIEWS: dict[str, tuple[str, Callable[[Frame], np.ndarray | None]]] = {
    view_name(sensor, side): (sensor, partial(_view, sensor, side))
    for sensor in VIEW_OF_SENSOR
    for side in (None, *SQUARE_SIDES)
}
