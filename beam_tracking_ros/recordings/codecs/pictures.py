"""Camera pictures. OpenCV and Pillow load at the first one, so that a rig without a camera starts sooner."""

from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_IMAGE_PIXELS
from beam_tracking_ros.recordings.codecs.cdr import build, frame_of, header, serialize, stamp_of
from beam_tracking_ros.recordings.codecs.images import image_bytes, pixels
from beam_tracking_ros.recordings.topics import COMPRESSED_IMAGE_TYPE
from beam_tracking_ros.sensing.maps.camera import PNG_MAGIC, eight_bits, packed_size
from beam_tracking_ros.sensing.readings import Picture

# Channels, and OpenCV's conversion to BGR. OpenCV names a Bayer pattern by its second row, ROS by its first.
_FAMILIES = {
    "mono": (1, "GRAY2BGR"),
    "bgr": (3, None),
    "rgb": (3, "RGB2BGR"),
    "bgra": (4, "BGRA2BGR"),
    "rgba": (4, "RGBA2BGR"),
    "bayer_rggb": (1, "BayerBG2BGR"),
    "bayer_bggr": (1, "BayerRG2BGR"),
    "bayer_gbrg": (1, "BayerGR2BGR"),
    "bayer_grbg": (1, "BayerGB2BGR"),
}
_ENCODINGS: dict[str, tuple[str, int, str | None]] = {
    **{f"{name}{bits}": (f"u{bits // 8}", *family) for name, family in _FAMILIES.items() for bits in (8, 16)},
    **{
        f"{bits}uc{_FAMILIES[name][0]}": (f"u{bits // 8}", *_FAMILIES[name])
        for name in ("mono", "bgr", "bgra")
        for bits in (8, 16)
    },
    **dict.fromkeys(["yuv422", "uyvy"], ("u1", 2, "YUV2BGR_UYVY")),
    **dict.fromkeys(["yuv422_yuy2", "yuyv"], ("u1", 2, "YUV2BGR_YUY2")),
    "nv12": ("u1", 1, "YUV2BGR_NV12"),
    "nv21": ("u1", 1, "YUV2BGR_NV21"),
}


def is_picture_encoding(encoding: str) -> bool:
    return encoding.lower() in _ENCODINGS


def decode_picture(message: Any) -> Picture:
    import cv2

    encoding = message.encoding.lower()
    if encoding not in _ENCODINGS:
        raise InputError(f"the encoding '{message.encoding}' is not mono, RGB, BGR, Bayer, YUV 4:2:2 or NV12")
    check_limit("image pixels", message.height * message.width, MAX_IMAGE_PIXELS)
    kind, channels, conversion = _ENCODINGS[encoding]
    rows = message.height * 3 // 2 if encoding.startswith("nv") else message.height  # chroma follows luma
    image = pixels(message, kind, channels, rows)
    if kind == "u2":
        image = eight_bits(image)
    if conversion:
        try:
            image = cv2.cvtColor(image, getattr(cv2, f"COLOR_{conversion}"))
        except cv2.error:
            raise InputError(f"{encoding} cannot be {message.width} x {message.height} pixels") from None
    return Picture(stamp_of(message), frame_of(message), image)


def decode_packed_picture(message: Any) -> Picture:
    data = message.data.tobytes()
    packed_size(data)
    return Picture(stamp_of(message), frame_of(message), data)


def encode_picture(picture: Picture) -> bytes:
    if isinstance(picture.image, np.ndarray):
        return image_bytes(picture.stamp, picture.frame_id, picture.image, "bgr8")
    packing = "png" if picture.image.startswith(PNG_MAGIC) else "jpeg"
    data = np.frombuffer(picture.image, np.uint8)
    return serialize(build(COMPRESSED_IMAGE_TYPE, header(picture.stamp, picture.frame_id), packing, data))
