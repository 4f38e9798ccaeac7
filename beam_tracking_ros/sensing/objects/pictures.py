"""What moves in a fixed camera's pictures. OpenCV loads at the first one."""

import numpy as np

from beam_tracking_ros.sensing.maps.camera import shrunk
from beam_tracking_ros.sensing.objects import settings

_SPECK = 3  # pixels
_JOIN = np.ones((5, 5), np.uint8)


class MotionDetector:
    """What differs from the background shows which pixels belong together, and what has just changed shows
    how far they reach. So a car that has left its mark in the background is not joined to that mark.
    """

    def __init__(self) -> None:
        self.restless = 0.0  # the share of the last picture that was no background
        self._age = 0.0  # s, of the background
        self._last: tuple[np.ndarray, np.ndarray, np.ndarray] | None = None  # picture, background, foreground

    @property
    def doubt(self) -> float:
        """The share of the view by which the last boxes may be off, beyond their jitter."""
        return settings.PART_ERROR * max(1 - self._age / settings.WARM_UP, 0)

    def boxes(self, image: np.ndarray | bytes, seconds: float) -> np.ndarray:
        """(n, 4) as a detector's. Each covers its thing in this picture and in that of `seconds` before."""
        import cv2

        columns, rows = settings.PICTURE_SIZE
        picture = cv2.blur(np.ascontiguousarray(shrunk(image, rows, columns)), (3, 3))
        before, background, covered = self._last or (
            picture, picture.astype(np.float32), np.zeros((rows, columns), np.uint8),
        )  # fmt: skip
        self._age += seconds
        gain = _gain(picture, before)
        background *= gain
        change = cv2.absdiff(picture, cv2.convertScaleAbs(before, alpha=gain))
        least = _least_change(picture, change)
        foreground = _over(cv2.absdiff(picture, cv2.convertScaleAbs(background)), least)
        foreground = cv2.morphologyEx(foreground, cv2.MORPH_CLOSE, _JOIN)
        self.restless = cv2.countNonZero(foreground) / foreground.size
        if self.restless > settings.RESTLESS_SHARE:  # glare, or the camera was turned
            self._last, self._age = (picture, picture.astype(np.float32), 0 * foreground), 0.0
            return np.zeros((0, 4))

        moved, scenery, boxes = _over(change, least), np.full_like(foreground, 255), []
        for outline in cv2.findContours(foreground | covered, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(outline)
            patch = np.s_[top : top + height, left : left + width]
            own = cv2.fillPoly(np.zeros((height, width), np.uint8), [outline - (left, top)], (255,))
            x, y, width, height = cv2.boundingRect(own & moved[patch])
            if max(width, height) > _SPECK:
                scenery[patch][own > 0] = 0
            if min(width, height) > _SPECK:
                boxes.append((left + x + width / 2, top + y + height / 2, width, height))
        cv2.accumulateWeighted(picture, background, -np.expm1(-seconds / settings.RELIGHTING), scenery)
        self._last = picture, background, foreground
        return np.reshape(boxes, (-1, 4)) / (columns, rows, columns, rows)


def _gain(picture: np.ndarray, before: np.ndarray) -> float:
    """By which a cloud or the camera's exposure has changed the typical pixel."""
    ratios = ((picture[::9, ::9] + np.float32(1)) / (before[::9, ::9] + np.float32(1))).ravel()
    return float(np.sort(ratios)[len(ratios) // 4 : -len(ratios) // 4].mean())


def _least_change(picture: np.ndarray, change: np.ndarray) -> float:
    """Grey levels that count as a change: more in a bright picture, and in a noisy one."""
    noise = np.sort(change[::9, ::9], axis=None)
    return 2 + settings.LEAST_CHANGE * picture[::9, ::9].mean() + 3 * noise[: 3 * len(noise) // 4].mean()


def _over(change: np.ndarray, least: float) -> np.ndarray:
    """(rows, columns) 255 where any colour has changed by more than that, but for specks."""
    import cv2

    return cv2.medianBlur(cv2.bitwise_not(cv2.inRange(change, (0,) * 3, (int(least),) * 3)), 3)
