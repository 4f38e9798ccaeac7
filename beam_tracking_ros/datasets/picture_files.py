"""A dataset's JPEG and PNG files, which go into the bag as they are."""

from pathlib import Path

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.sensing.maps.camera import packed_size
from beam_tracking_ros.sensing.readings import Picture

CAMERA_FRAME = "camera"
_JPEG_START, _JPEG_SCAN, _JPEG_END, _PNG_END = b"\xff\xd8", b"\xff\xda", b"\xff\xd9", b"IEND"


def read_picture(path: Path, stamp: int) -> Picture:
    check_limit("bytes", path.stat().st_size, MAX_MESSAGE_BYTES)
    data = path.read_bytes()
    packed_size(data)
    if data.startswith(_JPEG_START):
        # A thumbnail has an end mark too, so the one that counts follows the last scan.
        is_whole = data.rfind(_JPEG_END) > data.rfind(_JPEG_SCAN)
    else:
        is_whole = _PNG_END in data
    if not is_whole:
        raise InputError("the picture is cut off")
    return Picture(stamp, CAMERA_FRAME, data)
