"""Clusters among a fixed LIDAR's or radar's points, seen from above. OpenCV loads at the first scan.

Points are (3, n) m, in a level frame whose x is the middle of the view.
"""

import numpy as np

from beam_tracking_ros.sensing.objects import settings

_SIDE = round(2 * settings.REACH / settings.CELL)  # cells
_PATCH = 8  # cells along a patch of the road, whose lowest point is taken to lie on it
_TOLERANCES = (2.0, 1.0, 0.5, 0.2, 0.1)  # m off the plane at which such a point counts half, in each round
_PLANE_LIFE = 1.0  # s until the road is looked for again


class ClusterDetector:
    def __init__(self) -> None:
        self._age = 0.0  # s
        self._usual = np.zeros((_SIDE, _SIDE), np.float32)  # how often there is something in or beside a cell
        self._road: np.ndarray | None = None  # its z, as a product with (x, y, 1)
        self._road_age = np.inf

    def boxes(self, points: np.ndarray, turn: float, seconds: float, has_road: bool) -> np.ndarray:
        """(n, 4) as a detector's, in a view that is `turn` rad across from left to right, and REACH down."""
        import cv2

        with np.errstate(invalid="ignore", over="ignore"):
            near = np.square(points).sum(axis=0) < (settings.REACH - settings.CELL) ** 2
        points = points.compress(near, axis=1)
        if has_road:
            points = self._above_road(points, seconds)
        row, column = ((points[:2] + settings.REACH) / settings.CELL).astype(np.intp)
        filled = np.zeros((_SIDE, _SIDE), np.uint8)
        filled[row, column] = 1
        # Noise moves a wall's points between neighbours. The mean begins as if the view had been empty.
        self._age += seconds
        share = seconds / min(self._age + settings.SETTLING, 2 * settings.PARKING)
        cv2.accumulateWeighted(cv2.dilate(filled, np.ones((3, 3), np.uint8)), self._usual, share)
        fresh = self._usual[row, column] < 0.5
        filled[row, column] = fresh
        labels = cv2.connectedComponents(cv2.dilate(filled, np.ones((2, 2), np.uint8)))[1][row, column]
        return _polar_boxes(points[:2].compress(fresh, axis=1), labels[fresh], turn)

    def _above_road(self, points: np.ndarray, seconds: float) -> np.ndarray:
        """A mount that is tilted by a degree would lift the road into the cars, so the road is fitted."""
        self._road_age += seconds
        if self._road_age > _PLANE_LIFE and points.size:
            self._road, self._road_age = _road_plane(points), 0.0
        if self._road is None:
            return points
        heights = points[2] - self._road[:2] @ points[:2] - self._road[2]
        return points.compress((heights > settings.HEIGHTS[0]) & (heights < settings.HEIGHTS[1]), axis=1)


def _road_plane(points: np.ndarray) -> np.ndarray | None:
    """None if hardly any point stands out of one plane, as with a scanner that has only one."""
    patches = np.array([_SIDE, 1]) @ ((points[:2] + settings.REACH) / (_PATCH * settings.CELL)).astype(
        np.intp
    )
    order = np.argsort(patches * (4.0 * settings.REACH) + points[2])
    x, y, z = points[:, order[np.diff(patches[order], prepend=-1) > 0]]
    terms, plane = np.column_stack([x, y, np.ones_like(x)]), np.array([0, 0, np.quantile(z, 0.3)])
    for tolerance in _TOLERANCES:
        weights = 1 / (1 + np.square((z - terms @ plane) / tolerance))
        plane = np.linalg.lstsq(terms * weights[:, None], z * weights, rcond=None)[0]
    is_flat = np.abs(points[2] - plane[:2] @ points[:2] - plane[2]).max() < settings.HEIGHTS[0]
    return None if is_flat else plane.astype(np.float32)


def _polar_boxes(points: np.ndarray, labels: np.ndarray, turn: float) -> np.ndarray:
    if not len(labels):
        return np.zeros((0, 4))
    order = np.argsort(labels)
    (x, y), starts = points[:, order], np.flatnonzero(np.diff(labels[order], prepend=-1))
    polar = np.array([0.5 - np.arctan2(y, x) / turn, np.hypot(x, y) / settings.REACH])
    least, most = np.minimum.reduceat(polar, starts, axis=1), np.maximum.reduceat(polar, starts, axis=1)
    centres, sizes = (least + most) / 2, most - least
    lengths = settings.REACH * np.hypot(sizes[0] * turn * centres[1], sizes[1])
    kept = (np.diff(starts, append=len(x)) >= settings.FEWEST_POINTS) & (lengths < settings.LONGEST)
    sizes[1] += 2 * settings.CELL / settings.REACH  # a flat side has no depth
    return np.concatenate([centres, sizes]).T[kept & (np.abs(centres[0] - 0.5) < 0.5)]
