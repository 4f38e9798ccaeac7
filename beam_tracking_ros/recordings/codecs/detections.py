"""A detector's boxes, and the size of the picture that they count their pixels in."""

from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import check_limit
from beam_tracking_ros.common.limits import MAX_DETECTIONS
from beam_tracking_ros.recordings.codecs.cdr import frame_of, stamp_of
from beam_tracking_ros.sensing.readings import Detections, PictureSize


def decode_detections(message: Any) -> Detections:
    """Classes, scores and ids are left out: the radio tells which box is the link."""
    check_limit("boxes", len(message.detections), MAX_DETECTIONS)
    boxes = (each.bbox for each in message.detections)
    rows = [(box.center.position.x, box.center.position.y, box.size_x, box.size_y) for box in boxes]
    # Some detectors stamp only each detection.
    stamped = next((each for each in (message, *message.detections) if stamp_of(each)), message)
    return Detections(stamp_of(stamped), frame_of(stamped), np.array(rows, float).reshape(-1, 4))


def decode_camera_info(message: Any) -> PictureSize:
    """Its width and height are the whole sensor's; the pictures are cut to its region, and then binned."""
    width, height = message.roi.width or message.width, message.roi.height or message.height
    focal_length, _, axis = message.k[:3].tolist()
    is_calibrated = 0 < focal_length < 1e3 * width and 0 < axis < message.width
    lens = (focal_length / width, (axis + 0.5 - message.roi.x_offset) / width) if is_calibrated else ()
    return PictureSize(width // max(message.binning_x, 1), height // max(message.binning_y, 1), *lens)
