"""ROS 1 messages as CDR."""

from functools import cache

from rosbags.typesys import Stores, get_typestore

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.codecs.boxes import decode_boxes, encode_boxes
from beam_tracking_ros.recordings.codecs.cdr import DAMAGE, TYPES
from beam_tracking_ros.recordings.topics import MARKERS_TYPE

_typestore = cache(get_typestore)


def ros1_to_cdr(msgtype: str, raw: bytes) -> bytes:
    try:
        if msgtype == MARKERS_TYPE:  # the one input whose fields differ between ROS 1 and ROS 2
            markers = _typestore(Stores.ROS1_NOETIC).deserialize_ros1(raw, msgtype)
            return encode_boxes(decode_boxes(markers))
        return bytes(TYPES.ros1_to_cdr(raw, msgtype))
    except DAMAGE:
        raise InputError(f"the message is cut off, or is not a ROS 1 {msgtype}") from None
