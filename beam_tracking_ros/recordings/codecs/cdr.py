"""Message objects to and from CDR bytes, and the header that most messages share."""

import struct
from typing import Any

from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_typestore

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.sensing.readings import SECOND

# The types that we use have had the same layout since Humble. rosbags compiles each at its first use.
TYPES = get_typestore(Stores.ROS2_JAZZY)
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
