"""Objects' boxes as a MarkerArray."""

from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.codecs.cdr import build, frame_of, header, serialize, stamp_of
from beam_tracking_ros.recordings.codecs.geometry import vector, xyz_of, yaw_of, yaw_rotation
from beam_tracking_ros.recordings.topics import COMPRESSED_IMAGE_TYPE, MARKERS_TYPE
from beam_tracking_ros.sensing.readings import Boxes

_CUBE, _SPHERE, _CYLINDER = 1, 2, 3
_ADD, _DELETE_ALL = 0, 3


def decode_boxes(message: Any) -> Boxes:
    """The solid markers. Labels, arrows and lines are decoration."""
    solids = [m for m in message.markers if m.action == _ADD and m.type in (_CUBE, _SPHERE, _CYLINDER)]
    frames = {frame_of(marker) for marker in solids}
    if len(frames) > 1:
        raise InputError(
            f"the boxes are in several frames ({', '.join(sorted(frames))}): publish them in one"
        )
    rows = [(*xyz_of(m.pose.position), *xyz_of(m.scale), yaw_of(m.pose.orientation)) for m in solids]
    table = np.array(rows, float).reshape(-1, 7)
    table = table[np.isfinite(table[:, :6]).all(axis=1)]
    first = next(iter(solids or message.markers), None)
    stamp, frame_id = (stamp_of(first), frame_of(first)) if first else (0, "site")
    # RViz too takes an unset orientation as no rotation.
    return Boxes(stamp, frame_id, table[:, :3], np.abs(table[:, 3:6]), np.nan_to_num(table[:, 6]))


def encode_boxes(boxes: Boxes) -> bytes:
    nothing = np.empty(0, np.uint8)
    shared = {
        "header": header(boxes.stamp, boxes.frame_id),
        "ns": "objects",
        "type": _CUBE,
        "color": build("std_msgs/msg/ColorRGBA", 0.6, 0.6, 0.6, 0.6),
        "lifetime": build("builtin_interfaces/msg/Duration", 0, 0),
        "frame_locked": False,
        "points": [],
        "colors": [],
        "texture_resource": "",
        "texture": build(COMPRESSED_IMAGE_TYPE, header(0, ""), "", nothing),
        "uv_coordinates": [],
        "text": "",
        "mesh_resource": "",
        "mesh_file": build("visualization_msgs/msg/MeshFile", "", nothing),
        "mesh_use_embedded_materials": False,
    }

    def marker(number: int, action: int, centre: Any, size: Any, yaw: float) -> Any:
        pose = build("geometry_msgs/msg/Pose", vector(centre, "Point"), yaw_rotation(yaw))
        return build(
            "visualization_msgs/msg/Marker", id=number, action=action, pose=pose, scale=vector(size), **shared
        )

    # The first marker clears the last frame's boxes, and carries the stamp when there are none.
    markers = [marker(0, _DELETE_ALL, (0, 0, 0), (0, 0, 0), 0.0)]
    for number, box in enumerate(zip(boxes.centres, boxes.sizes, boxes.yaws, strict=True), 1):
        markers.append(marker(number, _ADD, *box))
    return serialize(build(MARKERS_TYPE, markers))
