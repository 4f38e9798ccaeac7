"""What is known of the camera: the size of its pictures, and where their columns look."""

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_DETECTIONS
from beam_tracking_ros.sensing.maps.camera import size_of
from beam_tracking_ros.sensing.readings import Detections, Picture, PictureSize

OVERHANG = 1.0  # shares of the picture by which a box may reach beyond it; more means another unit
COLUMNS = np.linspace(0, 1, 33)  # the places for which `Candidates.azimuths` are given


def checked_boxes(boxes: np.ndarray, advice: str) -> np.ndarray:
    """`boxes` (n, 4) are centre x, centre y, width and height, as shares of the picture.

    Those that hold NaN are left out.
    """
    check_limit("boxes", len(boxes), MAX_DETECTIONS)
    boxes = boxes[np.isfinite(boxes).all(axis=1)]
    if (np.abs(boxes - 0.5) > 0.5 + OVERHANG).any():
        raise InputError(f"a box lies far outside the picture: {advice}")
    return np.column_stack([boxes[:, :2], np.abs(boxes[:, 2:])]).astype(float)


class Optics:
    def __init__(self) -> None:
        self._info: PictureSize | None = None
        self._picture: Picture | None = None

    def note(self, reading: Picture | PictureSize) -> None:
        if isinstance(reading, Picture):
            self._picture = reading
        elif reading.width and reading.height:
            self._info = reading

    def shares(self, detections: Detections, stated: tuple[int, int] | None) -> np.ndarray:
        """Its boxes. The picture's size is as `stated`, else by camera info, else by the pictures."""
        announced = self._info and (self._info.width, self._info.height)
        size = stated or announced or (self._picture and size_of(self._picture.image))
        if not size or not all(size):
            raise InputError(
                "the picture's size is unknown: publish camera/camera_info, or set site.picture_size"
            )
        advice = f"it is taken to be {size[0]} x {size[1]} pixels; set site.picture_size"
        return checked_boxes(detections.boxes / np.tile(size, 2), advice)

    def azimuths(self, pose: np.ndarray | None) -> np.ndarray:
        """rad at COLUMNS, for a pinhole at `pose` in the array's frame. Empty if either is unknown."""
        if pose is None or self._info is None or not self._info.focal_length:
            return np.zeros(0)
        # An optical frame has z ahead and x to the right; any other has z up.
        ahead, right = (
            (pose[:, 2], pose[:, 0]) if abs(pose[2, 2]) < abs(pose[2, 1]) else (pose[:, 0], -pose[:, 1])
        )
        x, y = (ahead[:2] + np.outer((COLUMNS - self._info.axis) / self._info.focal_length, right[:2])).T
        return np.arctan2(y, x)
