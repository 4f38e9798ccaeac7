"""The fusion node's matrices, and what RViz can draw of a frame. Each is made only for a subscriber."""

from collections.abc import Callable
from functools import partial

import numpy as np

from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import image_bytes, point_cloud_bytes
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.navigation.poses import placed_points
from beam_tracking_ros.sensing.readings import Cloud
from beam_tracking_ros.sensing.site import Grid
from beam_tracking_ros.tracking.inputs.views import VIEWS
from beam_tracking_ros.tracking.model.model import Model

PICTURES = ("camera", "birds_eye", "radar")
MOST_POINTS = 100_000  # a denser cloud is thinned for display
_POINT = [(name, "<f4") for name in ("x", "y", "z", "value")]

Maker = Callable[[Frame, str], bytes | None]  # given the site frame's name


def _matrix(name: str, frame: Frame, frame_id: str) -> bytes | None:
    cells = getattr(frame, name)
    return None if cells is None else image_bytes(frame.stamp, frame_id, cells)


def _points(frame: Frame, frame_id: str, points: np.ndarray, values: np.ndarray) -> bytes:
    table = np.column_stack([points, values]).astype("<f4", order="C")
    return point_cloud_bytes(frame.stamp, frame_id, table.reshape(-1).view(_POINT))


def _placed_cloud(frame: Frame, frame_id: str) -> bytes | None:
    """In the site frame, so that RViz needs no transform."""
    cloud, pose = frame.reading(Cloud), frame.poses.get("lidar")
    if cloud is None or pose is None:
        return None
    points = placed_points(cloud.points, pose, MOST_POINTS)
    return _points(frame, frame_id, points, points[:, 2])


def _cell_centres(cells: np.ndarray | None, grid: Grid | None) -> tuple[np.ndarray, np.ndarray] | None:
    if cells is None or grid is None:
        return None
    filled = np.flatnonzero(cells)
    indices = np.column_stack(np.unravel_index(filled, cells.shape))
    return grid.origin + indices * grid.step, cells.ravel()[filled]


def _voxel_points(frame: Frame, frame_id: str) -> bytes | None:
    found = _cell_centres(frame.voxels, frame.site.grid)
    return None if found is None else _points(frame, frame_id, *found)


def _coordinate_points(frame: Frame, frame_id: str) -> bytes | None:
    if (found := _cell_centres(frame.coordinates, frame.coordinate_grid)) is None:
        return None
    found[0][:, 2] = frame.site.ground_z or 0.0
    return _points(frame, frame_id, *found)


def _picture(view: str, frame: Frame, frame_id: str, model: Model | None = None) -> bytes | None:
    """Three channels are a colour picture; any other number are laid side by side."""
    if (channels := VIEWS[view].make(frame)) is None:
        return None
    if model is not None:
        channels = model.background(frame.site).removed_from(view, channels)
    if len(channels) == 3:
        return image_bytes(frame.stamp, frame_id, channels.transpose(1, 2, 0), "bgr8")
    return image_bytes(frame.stamp, frame_id, np.hstack(list(channels)), "mono8")


DISPLAYS: dict[str, tuple[str, Maker]] = {
    topics.VOXELS: (topics.IMAGE_TYPE, partial(_matrix, "voxels")),
    topics.COORDINATES: (topics.IMAGE_TYPE, partial(_matrix, "coordinates")),
    "fusion/points": (topics.POINT_CLOUD_TYPE, _placed_cloud),
    "fusion/voxel_points": (topics.POINT_CLOUD_TYPE, _voxel_points),
    "fusion/coordinate_points": (topics.POINT_CLOUD_TYPE, _coordinate_points),
    **{f"fusion/{name}": (topics.IMAGE_TYPE, partial(_picture, name)) for name in PICTURES if name in VIEWS},
}
