"""A detector's boxes as candidates for the link."""

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_DETECTIONS
from beam_tracking_ros.sensing.maps.camera import size_of
from beam_tracking_ros.sensing.readings import Candidates, Detections, Picture, PictureSize

OVERHANG = 1.0  # shares of the picture by which a box may reach beyond it; more means another unit


def box_candidates(stamp: int, boxes: np.ndarray, advice: str) -> Candidates:
    """`boxes` (n, 4) are centre x, centre y, width and height, as shares of the picture.

    Those that hold NaN are left out. The largest come first, since they are the nearest.
    """
    check_limit("boxes", len(boxes), MAX_DETECTIONS)
    boxes = boxes[np.isfinite(boxes).all(axis=1)]
    if (np.abs(boxes - 0.5) > 0.5 + OVERHANG).any():
        raise InputError(f"a box lies far outside the picture: {advice}")
    # Ties go by place, so that the detector's order changes nothing.
    order = np.lexsort((boxes[:, 0], -boxes[:, 2] * boxes[:, 3]))
    return Candidates(stamp, "camera", boxes[order].astype(np.float32))


class PixelScale:
    """Knows the size of the camera's pictures: as it is stated, else by camera info, else by the pictures."""

    def __init__(self) -> None:
        self._announced: tuple[int, int] | None = None
        self._picture: Picture | None = None

    def note(self, reading: Picture | PictureSize) -> None:
        if isinstance(reading, Picture):
            self._picture = reading
        elif reading.width and reading.height:
            self._announced = reading.width, reading.height

    def candidates(self, detections: Detections, stated: tuple[int, int] | None) -> Candidates:
        size = stated or self._announced or (self._picture and size_of(self._picture.image))
        if not size or not all(size):
            raise InputError(
                "the picture's size is unknown: publish camera/camera_info, or set site.picture_size"
            )
        advice = f"it is taken to be {size[0]} x {size[1]} pixels; set site.picture_size"
        return box_candidates(detections.stamp, detections.boxes / np.tile(size, 2), advice)
