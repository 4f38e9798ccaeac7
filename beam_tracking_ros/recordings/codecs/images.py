"""Image as a container of arrays: reports, radar cubes and matrices."""

import re
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_BEAMS, MAX_CUBE_SAMPLES, MAX_GRID_CELLS, MAX_GRID_LAYERS
from beam_tracking_ros.recordings.codecs.cdr import build, frame_of, header, serialize, stamp_of
from beam_tracking_ros.recordings.topics import IMAGE_TYPE
from beam_tracking_ros.sensing.readings import CoordinateMatrix, OwnPrior, RadarCube, Report, VoxelMatrix

_DEPTHS = {"8U": "u1", "8S": "i1", "16U": "u2", "16S": "i2", "32S": "i4", "32F": "f4", "64F": "f8"}
_DEPTH_NAMES = {kind: depth for depth, kind in _DEPTHS.items()}
_GENERIC = re.compile(rf"({'|'.join(_DEPTHS)})C\(?([1-9][0-9]{{0,5}})?\)?")


def generic_layout(encoding: str) -> tuple[str, int] | None:
    """The NumPy type and channel count of an encoding such as 32FC2; None for a named one such as rgb8."""
    match = _GENERIC.fullmatch(encoding.upper())
    return (_DEPTHS[match[1]], int(match[2] or 1)) if match else None


def pixels(message: Any, kind: str, channels: int, rows: int | None = None) -> np.ndarray:
    """(rows, width, channels) in native byte order, without row padding; a view unless bytes are swapped."""
    rows = message.height if rows is None else rows
    if not rows or not message.width:
        raise InputError("the image is empty")
    stored = np.dtype((">" if message.is_bigendian else "<") + kind)
    packed_row = message.width * channels * stored.itemsize
    step = max(message.step, packed_row)  # hand-written publishers leave it at 0, or count it in pixels
    needed = (rows - 1) * step + packed_row
    if len(message.data) < needed:
        raise InputError(
            f"{message.width} x {message.height} of {message.encoding} needs {needed:,} bytes, "
            f"but {len(message.data):,} came"
        )
    strides = (step, channels * stored.itemsize, stored.itemsize)
    view: np.ndarray = np.ndarray((rows, message.width, channels), stored, message.data, 0, strides)
    return view.astype(kind, copy=False)


def _floats(message: Any, channels: int) -> np.ndarray:
    layout = generic_layout(message.encoding)
    if layout not in (("f4", channels), ("f8", channels)):
        raise InputError(f"the encoding is '{message.encoding}': publish 32FC{channels}")
    with np.errstate(over="ignore", invalid="ignore"):
        return pixels(message, *layout).astype(np.float32, order="C")


def decode_report(message: Any) -> Report:
    check_limit("beams", message.height * message.width, MAX_BEAMS)
    powers = _floats(message, 1).ravel()
    powers[~np.isfinite(powers)] = np.nan
    return Report(stamp_of(message), powers)


def decode_prior(message: Any) -> OwnPrior:
    check_limit("beams", message.height * message.width, MAX_BEAMS)
    return OwnPrior.of(stamp_of(message), _floats(message, 1).ravel())


def decode_cube(message: Any) -> RadarCube:
    check_limit("radar samples", message.height * message.width, MAX_CUBE_SAMPLES)
    return RadarCube(stamp_of(message), frame_of(message), _floats(message, 2).view(np.complex64)[..., 0])


def _cells(message: Any) -> np.ndarray:
    kind, layers = generic_layout(message.encoding) or ("", 0)
    if kind != "i1":
        raise InputError(f"the encoding is '{message.encoding}': a matrix is 8SC(n)")
    check_limit("grid layers", layers, MAX_GRID_LAYERS)
    check_limit("grid cells", message.height * message.width * layers, MAX_GRID_CELLS)
    return pixels(message, kind, layers)


def decode_voxels(message: Any) -> VoxelMatrix:
    return VoxelMatrix(stamp_of(message), _cells(message))


def decode_coordinates(message: Any) -> CoordinateMatrix:
    return CoordinateMatrix(stamp_of(message), _cells(message))


def image_bytes(stamp: int, frame_id: str, array: np.ndarray, encoding: str | None = None) -> bytes:
    """An Image from (rows, columns) or (rows, columns, channels). The default encoding is like 8SC10."""
    array = np.ascontiguousarray(np.atleast_3d(array), array.dtype.newbyteorder("<"))
    rows, columns, channels = array.shape
    return serialize(
        build(
            IMAGE_TYPE,
            header=header(stamp, frame_id),
            height=rows,
            width=columns,
            encoding=encoding or f"{_DEPTH_NAMES[array.dtype.str[1:]]}C{channels}",
            is_bigendian=0,
            step=columns * channels * array.itemsize,
            data=array.reshape(-1).view(np.uint8),
        )
    )


def encode_report(report: Report) -> bytes:
    return image_bytes(report.stamp, "", np.asarray(report.powers, np.float32)[None])


def encode_prior(prior: OwnPrior) -> bytes:
    return encode_report(Report(prior.stamp, prior.probabilities))


def encode_cube(cube: RadarCube) -> bytes:
    iq = np.ascontiguousarray(cube.iq, np.complex64)
    return image_bytes(cube.stamp, cube.frame_id, iq.view(np.float32).reshape(*iq.shape, 2))


def encode_matrix(matrix: VoxelMatrix | CoordinateMatrix) -> bytes:
    return image_bytes(matrix.stamp, "site", np.asarray(matrix.cells, np.int8))
