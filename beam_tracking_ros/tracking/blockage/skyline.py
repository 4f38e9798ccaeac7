"""The skyline: how far the things between the link's two ends reach above its direct path.

It is seen from the end that has the sensor. An error of GNSS then only turns the path within the skyline,
and the radio can tell by how much.
"""

import math

import numpy as np

from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.navigation.height import ANTENNA_HEIGHT, road_level, roof_height
from beam_tracking_ros.sensing.readings import Boxes, Cloud

SKYLINE = "skyline"  # the view's name
COLUMNS, COLUMN = 61, math.radians(1.5)  # wide enough to see an oncoming truck in the next lane in time
BEARINGS = (np.arange(COLUMNS, dtype=np.float32) - COLUMNS // 2) * COLUMN  # anticlockwise from the path
OPEN = -1.0  # a column without returns
NEAREST, FAR_MARGIN = 1.0, 1.5  # m from the two ends, where their own mounts and bodies are
LOWEST = 0.2  # m above the lower end; the road and cars cannot cut the path
TOP_ROW = 0.18  # slope; a scan whose highest return is lower has seen the tops of things
UNSEEN_TOP = 0.03  # slope by which a thing reaches above its highest return: about one row of a scan
MOST_POINTS, MOST_BOXES = 40_000, 24
_OUTLINE = np.interp(
    np.arange(160), [0, 64, 80, 144, 160], np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j, -1 - 1j]) / 2
)
_REACH = math.tan(COLUMNS * COLUMN / 2)


def skyline(frame: Frame) -> np.ndarray | None:
    """(COLUMNS,) in each direction, the slope to the highest thing less the slope of the path."""
    reading = frame.reading(Cloud) or frame.reading(Boxes)
    if reading is None or frame.position is None or (pose := frame.poses.get(reading.sensor)) is None:
        return None
    (east, north, up), is_scan = frame.position.tolist(), isinstance(reading, Cloud)
    on_vehicle, road = frame.mounted_on[reading.sensor] == "vehicle", road_level(frame.site)
    if on_vehicle and is_scan:  # a fix's altitude is far less sure than these
        up = pose[2, 3]
    elif road is not None and not frame.site.airborne:
        up = road + (roof_height(frame.site) if on_vehicle else ANTENNA_HEIGHT)
    eye, way = ((east, north, up), (-east, -north, -up)) if on_vehicle else ((0, 0, 0), (east, north, up))
    if not NEAREST + FAR_MARGIN < (length := math.hypot(east, north)) < math.inf:
        return None
    cosine, sine, path = (each / length for each in way)
    turn = np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]])
    with np.errstate(invalid="ignore", over="ignore"):
        points = (
            reading.points[:: (len(reading.points) // MOST_POINTS) | 1]
            if isinstance(reading, Cloud)
            else _roof_edges(reading)
        )
        placed = (turn @ pose[:3, :3]).astype(np.float32) @ points.T
        placed += (turn @ (pose[:3, 3] - eye)).astype(np.float32)[:, None]
        ahead = np.abs(placed[1]) < _REACH * placed[0] - NEAREST / 2
        along, across, above = placed.compress(ahead & (placed[2] > min(way[2], 0) + LOWEST), axis=1)
        ranges = np.hypot(along, across)
        slopes = above / ranges + UNSEEN_TOP * is_scan
        if is_scan and (highest := np.fmax.reduce(slopes, initial=OPEN)) > TOP_ROW:
            # What reaches the scan's top row may go on upwards, through a path that is steeper.
            slopes[slopes > highest - 0.01] = max(highest, path) + 0.1
        between = (ranges > NEAREST) & (ranges < length - FAR_MARGIN) & np.isfinite(slopes)
        columns = np.arctan2(across[between], along[between]) / COLUMN + COLUMNS / 2
    heights = np.full(COLUMNS, OPEN, np.float32)
    np.maximum.at(heights, columns.astype(np.intp), slopes[between] - np.float32(path))
    return heights


def _roof_edges(boxes: Boxes) -> np.ndarray:
    """(n, 3) points round the tops of the tallest boxes."""
    tallest = np.argsort(-boxes.sizes[:, 2])[:MOST_BOXES]
    (x, y, z), (length, width, height) = (
        boxes.centres[tallest].T[..., None],
        boxes.sizes[tallest].T[..., None],
    )
    outline = (
        x
        + 1j * y
        + (length * _OUTLINE.real + 1j * width * _OUTLINE.imag) * np.exp(1j * boxes.yaws[tallest, None])
    )
    top = np.broadcast_to(z + height / 2, outline.shape)
    return np.array([outline.real, outline.imag, top], np.float32).reshape(3, -1).T


def clearance(heights: np.ndarray, bearing: float) -> float:
    """rad from a path at this `bearing` to the skyline's nearest edge; negative behind it."""
    aside = BEARINGS - np.float32(bearing)
    own = float(heights[np.abs(aside).argmin()])
    side = -1.0 if own > 0 else 1.0
    # A column's edge is half a column nearer than its middle.
    return side * float(
        np.hypot(np.maximum(np.abs(aside) - COLUMN / 2, 0), np.maximum(-side * heights, 0)).min()
    )
