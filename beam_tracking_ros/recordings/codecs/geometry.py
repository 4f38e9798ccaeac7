"""Vectors and rotations inside messages."""

import math
from collections.abc import Iterable
from typing import Any

from beam_tracking_ros.recordings.codecs.cdr import build


def xyz_of(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def quaternion_of(rotation: Any) -> tuple[float, float, float, float]:
    return rotation.x, rotation.y, rotation.z, rotation.w


def yaw_of(rotation: Any) -> float:
    """Rad about z, from a quaternion of any length; NaN from one that is zero or not finite."""
    x, y, z, w = rotation.x, rotation.y, rotation.z, rotation.w
    if not 1e-12 < x * x + y * y + z * z + w * w < math.inf:
        return math.nan
    return math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)


def vector(values: Iterable[float] = (0, 0, 0), kind: str = "Vector3") -> Any:
    return build(f"geometry_msgs/msg/{kind}", *map(float, values))


def yaw_rotation(yaw: float) -> Any:
    return vector((0, 0, math.sin(yaw / 2), math.cos(yaw / 2)), "Quaternion")
