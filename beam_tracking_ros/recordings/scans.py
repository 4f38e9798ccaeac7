"""Single scans: PCD and PLY files through Open3D, and one PointCloud2 saved as CDR.

Open3D fills a cut-off file with zeros and takes whatever memory a header asks for, so both are checked first.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit, require
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES, MAX_POINTS
from beam_tracking_ros.recordings.array_files import reading_file
from beam_tracking_ros.recordings.codecs import decode
from beam_tracking_ros.recordings.topics import LIDAR, POINT_CLOUD_TYPE
from beam_tracking_ros.sensing.readings import Cloud

SCAN_SUFFIXES = (".pcd", ".ply", ".cdr")
_HEADER_LINES, _LINE_BYTES = 1000, 65_536
_PLY_SIZES = {
    name: size
    for size, names in {
        1: "char uchar int8 uint8",
        2: "short ushort int16 uint16",
        4: "int uint float int32 uint32 float32",
        8: "double float64",
    }.items()
    for name in names.split()
}


@dataclass(frozen=True)
class _Header:
    points: int
    values: int  # a point
    point_bytes: int
    packing: str  # ascii, binary or binary_compressed


def _header_lines(file: BinaryIO, last: str) -> Iterator[list[str]]:
    for _ in range(_HEADER_LINES):
        if words := file.readline(_LINE_BYTES).decode("latin-1").split():
            yield words
            if words[0] == last:
                return
    raise InputError(f"the header has no line '{last}'")


def _pcd_header(file: BinaryIO) -> _Header:
    lines = {key: values for key, *values in _header_lines(file, "DATA")}
    fields = lines.get("FIELDS") or lines["COLUMNS"]
    if not {"x", "y", "z"} <= set(fields):
        raise InputError("the scan has no fields x, y and z")
    counts = list(map(int, lines.get("COUNT", ["1"] * len(fields))))
    sizes = list(map(int, lines.get("SIZE", ["4"] * len(fields))))
    points = int(lines["WIDTH"][0]) * int(lines["HEIGHT"][0])
    if int(lines.get("POINTS", [points])[0]) != points or min(points + 1, *counts, *sizes) < 1:
        raise ValueError("the header's sizes disagree")
    point_bytes = sum(count * size for count, size, _ in zip(counts, sizes, fields, strict=True))
    return _Header(points, sum(counts), point_bytes, lines["DATA"][0])


def _ply_header(file: BinaryIO) -> _Header:
    points, sizes, element, packing = -1, [], "", "binary"
    for key, *values in _header_lines(file, "end_header"):
        if key == "format" and values[0] == "ascii":
            packing = "ascii"
        elif key == "element":
            element = values[0]
            points = int(values[1]) if element == "vertex" else points
        elif key == "property" and element == "vertex":
            sizes.append(_PLY_SIZES[values[0]])
    if points < 0:
        raise InputError("the file has no vertices")
    return _Header(points, len(sizes), sum(sizes), packing)


def _check_whole(file: BinaryIO, header: _Header, remaining: int) -> None:
    check_limit("points", header.points, MAX_POINTS)
    needed = header.points * header.point_bytes
    check_limit("bytes of points", needed, MAX_MESSAGE_BYTES)
    if header.packing == "ascii":
        rows = islice(filter(None, map(bytes.split, file)), header.points)
        is_whole = sum(len(row) >= header.values for row in rows) == header.points
    elif header.packing == "binary_compressed":
        packed, unpacked = struct.unpack("<II", file.read(8))
        is_whole = packed + 8 <= remaining and unpacked == needed
    else:
        is_whole = needed <= remaining
    if not is_whole:
        raise ValueError(f"it holds fewer than its {header.points:,} points")


def checked_point_count(path: Path) -> int:
    """The number of points in a PCD or PLY file that is whole and within the limits."""
    with reading_file(path), path.open("rb") as file:
        header = _pcd_header(file) if path.suffix.lower() == ".pcd" else _ply_header(file)
        if header.points:
            _check_whole(file, header, path.stat().st_size - file.tell())
        return header.points


def read_scan(path: Path) -> np.ndarray:
    """(n, 3) float32, with no-return points left in."""
    if path.suffix.lower() == ".cdr":
        with reading_file(path):
            check_limit("bytes", path.stat().st_size, MAX_MESSAGE_BYTES)
            return cast(Cloud, decode(LIDAR, POINT_CLOUD_TYPE, path.read_bytes())).points
    count = checked_point_count(path)
    if not count:
        return np.empty((0, 3), np.float32)
    open3d = require("open3d", "datasets")
    with reading_file(path), open3d.utility.VerbosityContextManager(open3d.utility.VerbosityLevel.Error):
        # Unlike the older reader, the tensor one takes double coordinates in a PCD.
        cloud = open3d.t.io.read_point_cloud(str(path), format=path.suffix[1:].lower())
        if cloud.is_empty() or len(cloud.point.positions) != count:
            raise ValueError("Open3D cannot read its points")
        with np.errstate(over="ignore"):
            return cloud.point.positions.numpy().astype(np.float32)
