"""Message objects to and from CDR bytes, and the header that most messages share."""

import struct
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.base import Nodetype

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.sensing.readings import SECOND

# The types that we use have had the same layout since Humble. rosbags compiles each at its first use.
TYPES = get_typestore(Stores.ROS2_JAZZY)


def _register_vision_msgs() -> None:
    """Version 4, as in Humble and later. The fields are given parsed, since parsing slows a node's start."""
    text, number = (Nodetype.BASE, ("string", 0)), (Nodetype.BASE, ("float64", 0))

    def named(name: str, package: str = "vision_msgs") -> Any:
        return Nodetype.NAME, f"{package}/msg/{name}"

    def listed(name: str) -> Any:
        return Nodetype.SEQUENCE, (named(name), 0)

    stamp, pose = named("Header", "std_msgs"), named("PoseWithCovariance", "geometry_msgs")
    fields: dict[str, dict[str, Any]] = {
        "Point2D": {"x": number, "y": number},
        "Pose2D": {"position": named("Point2D"), "theta": number},
        "BoundingBox2D": {"center": named("Pose2D"), "size_x": number, "size_y": number},
        "ObjectHypothesis": {"class_id": text, "score": number},
        "ObjectHypothesisWithPose": {"hypothesis": named("ObjectHypothesis"), "pose": pose},
        "Detection2D": {
            "header": stamp,
            "results": listed("ObjectHypothesisWithPose"),
            "bbox": named("BoundingBox2D"),
            "id": text,
        },
        "Detection2DArray": {"header": stamp, "detections": listed("Detection2D")},
    }
    TYPES.register({f"vision_msgs/msg/{name}": ([], list(own.items())) for name, own in fields.items()})


_register_vision_msgs()
# What rosbags' generated code raises on damaged bytes.
DAMAGE = (SerdeError, struct.error, ValueError, IndexError, OverflowError, AssertionError)


def deserialize(msgtype: str, raw: bytes) -> Any:
    """The message; its arrays are views of `raw`."""
    check_limit("message bytes", len(raw), MAX_MESSAGE_BYTES)
    try:
        return TYPES.deserialize_cdr(memoryview(raw), msgtype)
    except DAMAGE:
        raise InputError(f"the message is cut off, or is not a {msgtype}") from None


def serialize(message: Any) -> bytes:
    return bytes(TYPES.serialize_cdr(message, message.__msgtype__, little_endian=True))


def build(msgtype: str, *values: Any, **fields: Any) -> Any:
    return TYPES.types[msgtype](*values, **fields)


def header(stamp: int, frame_id: str) -> Any:
    seconds, nanoseconds = divmod(int(stamp), SECOND)
    if not -(2**31) <= seconds < 2**31:
        raise InputError(f"a stamp of {seconds} s does not fit a ROS header")
    return build("std_msgs/msg/Header", build("builtin_interfaces/msg/Time", seconds, nanoseconds), frame_id)


def stamp_of(message: Any) -> int:
    return message.header.stamp.sec * SECOND + message.header.stamp.nanosec


def frame_of(message: Any) -> str:
    return message.header.frame_id.lstrip("/")
