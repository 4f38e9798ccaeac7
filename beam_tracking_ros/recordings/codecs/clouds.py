"""PointCloud2 and LaserScan."""

import re
from itertools import product
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_POINTS
from beam_tracking_ros.recordings.codecs.cdr import build, frame_of, header, serialize, stamp_of
from beam_tracking_ros.recordings.topics import POINT_CLOUD_TYPE
from beam_tracking_ros.sensing.readings import Cloud, RadarPoints

_FIELD_TYPES = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 8: "f8", 9: "i8", 10: "u8"}
_DATATYPES = {kind: datatype for datatype, kind in _FIELD_TYPES.items()}
_XYZ = [("x", "<f4"), ("y", "<f4"), ("z", "<f4")]
# Radar drivers do not agree on names. These are patterns of a name's letters and digits, the surest first.
_SPEED = "(v|vel|velocity|speed)"
_SPEED_NAMES = (
    "rangerate",
    f"radial{_SPEED}|{_SPEED}radial",
    f"{_SPEED}?doppler{_SPEED}?",
    "(rel|relative)?(vel|velocity|speed)",
    "v(r|rad|rel)?",
)
_STRENGTH_NAMES = (
    "(signal)?strength",
    "rcs",
    "(signal|peak)?power",
    "snr",
    "intensity",
    "amplitude|magnitude",
)
# A name may end in its unit. Each has its factor to m/s or dB.
_SPEED_UNITS = {
    "(mps|ms)?": 1.0,
    "kmh|kph|kmph": 1 / 3.6,
    "mph": 0.44704,
    "cmps|cms": 0.01,
    "mmps|mms": 0.001,
}
_STRENGTH_UNITS = {"(db|dbm|dbsm|dbm2)?": 1.0}


class _Layout:
    """A PointCloud2 whose sizes were checked against its data."""

    def __init__(self, message: Any) -> None:
        self.count = message.height * message.width
        check_limit("points", self.count, MAX_POINTS)
        self.message = message
        self.fields = {field.name.lower(): field for field in message.fields}
        packed_row = message.width * message.point_step
        # Some drivers leave row_step at 0, or at its size before filtering.
        padded = message.row_step > packed_row and len(message.data) != message.height * packed_row
        self.row_step = message.row_step if padded and message.height > 1 else packed_row
        needed = (message.height - 1) * self.row_step + packed_row
        if self.count and len(message.data) < needed:
            raise InputError(f"{self.count:,} points need {needed:,} bytes, but {len(message.data):,} came")

    def column(self, name: str) -> np.ndarray:
        """(height, width) view of one field, in its own type."""
        message, field = self.message, self.fields.get(name)
        if field is None:
            raise InputError(f"the cloud has no field '{name}', only: {', '.join(self.fields) or 'none'}")
        if field.datatype not in _FIELD_TYPES:
            raise InputError(f"field '{name}' has the unknown datatype {field.datatype}")
        kind = np.dtype((">" if message.is_bigendian else "<") + _FIELD_TYPES[field.datatype])
        if field.offset + kind.itemsize > message.point_step:
            raise InputError(f"field '{name}' lies outside the point's {message.point_step} bytes")
        strides = (self.row_step, message.point_step)
        return np.ndarray((message.height, message.width), kind, message.data, field.offset, strides)

    def points(self) -> np.ndarray:
        """(n, 3) float32: a view where x, y and z are evenly spaced native floats, else a copy."""
        if not self.count:
            return np.empty((0, 3), np.float32)
        message = self.message
        columns = [self.column(axis) for axis in "xyz"]
        x, y, z = (self.fields[axis].offset for axis in "xyz")
        rows_are_packed = self.row_step == message.width * message.point_step
        if rows_are_packed and y - x == z - y > 0 and all(column.dtype == np.float32 for column in columns):
            return np.ndarray((self.count, 3), np.float32, message.data, x, (message.point_step, y - x))
        points = np.empty((message.height, message.width, 3), np.float32)
        with np.errstate(over="ignore", invalid="ignore"):
            for axis, column in enumerate(columns):
                points[..., axis] = column
        return points.reshape(-1, 3)

    def quantity(self, names: tuple[str, ...], units: dict[str, float]) -> np.ndarray | None:
        """(n,) float32 of the field that fits the earliest of `names`, converted from its unit."""
        letters = {field: re.sub("[^a-z0-9]", "", field) for field in self.fields if self.count}
        for name, (unit, factor), field in product(names, units.items(), letters):
            if re.fullmatch(f"({name})({unit})", letters[field]):
                return self.column(field).astype(np.float32).ravel() * np.float32(factor)
        return None


def decode_cloud(message: Any) -> Cloud:
    return Cloud(stamp_of(message), frame_of(message), _Layout(message).points())


def decode_radar_points(message: Any) -> RadarPoints:
    layout = _Layout(message)
    points, unknown = layout.points(), np.full(layout.count, np.nan, np.float32)
    with np.errstate(all="ignore"):
        speeds = layout.quantity(_SPEED_NAMES, _SPEED_UNITS)
        speeds = _speeds_along_sight(layout, points) if speeds is None else speeds
        strengths = layout.quantity(_STRENGTH_NAMES, _STRENGTH_UNITS)
    measures = (unknown if each is None else each for each in (speeds, strengths))
    return RadarPoints(stamp_of(message), frame_of(message), points, *measures)


def _speeds_along_sight(layout: _Layout, points: np.ndarray) -> np.ndarray | None:
    """For radars that give a velocity by its components, such as `vx` and `vy`."""
    x, y, z = (layout.quantity((_SPEED + axis,), _SPEED_UNITS) for axis in "xyz")
    if x is None or y is None:
        return None
    velocities = np.column_stack([x, y, np.zeros_like(x) if z is None else z])
    return (velocities * points).sum(axis=1) / np.linalg.norm(points, axis=1)


def decode_scan(message: Any) -> Cloud:
    """A LaserScan as points in its plane; ranges outside the scanner's own limits are no return."""
    check_limit("points", len(message.ranges), MAX_POINTS)
    with np.errstate(over="ignore", invalid="ignore"):
        ranges = message.ranges.astype(np.float32)
        ranges[np.isinf(ranges)] = np.nan
        if message.range_max > message.range_min:
            ranges[(ranges < message.range_min) | (ranges > message.range_max)] = np.nan
        angles = message.angle_min + message.angle_increment * np.arange(len(ranges))
        return Cloud(stamp_of(message), frame_of(message), planar_points(angles, ranges))


def planar_points(angles: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(n, 3) float32 from a 2-D scan; angles are rad anticlockwise from x."""
    return np.stack([ranges * np.cos(angles), ranges * np.sin(angles), ranges * 0], axis=1).astype(np.float32)


def point_cloud_bytes(stamp: int, frame_id: str, points: np.ndarray) -> bytes:
    """A one-row PointCloud2 from a little-endian structured array, with a field for each of its fields."""
    points = np.ascontiguousarray(points).reshape(-1)
    fields = [
        build("sensor_msgs/msg/PointField", name, offset, _DATATYPES[kind.str[1:]], 1)
        for name, (kind, offset, *_) in (points.dtype.fields or {}).items()
    ]
    return serialize(
        build(
            POINT_CLOUD_TYPE,
            header=header(stamp, frame_id),
            height=1,
            width=len(points),
            fields=fields,
            is_bigendian=False,
            point_step=points.itemsize,
            row_step=points.nbytes,
            data=points.view(np.uint8),
            is_dense=False,
        )
    )


def encode_cloud(cloud: Cloud) -> bytes:
    points = np.ascontiguousarray(cloud.points, "<f4").reshape(-1)
    return point_cloud_bytes(cloud.stamp, cloud.frame_id, points.view(_XYZ))


def encode_radar_points(radar: RadarPoints) -> bytes:
    table = np.column_stack([radar.points, radar.speeds, radar.strengths]).astype("<f4").reshape(-1)
    fields = [*_XYZ, ("range_rate", "<f4"), ("strength", "<f4")]
    return point_cloud_bytes(radar.stamp, radar.frame_id, table.view(fields))
