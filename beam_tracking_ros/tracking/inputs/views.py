"""What the networks see of a frame. A model's card lists the views that it takes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.maps.coordinates import RECEIVER_TAIL, TRANSMITTER
from beam_tracking_ros.sensing.maps.voxels import BASE_STATION, VEHICLE
from beam_tracking_ros.sensing.readings import CoordinateMatrix, VoxelMatrix
from beam_tracking_ros.sensing.site import Grid
from beam_tracking_ros.tracking.blockage.skyline import SKYLINE, skyline
from beam_tracking_ros.tracking.inputs.sensor_views import SENSOR_VIEWS

# The strip runs from a little behind the vehicle (0) to a little behind the base station (1).
_ALONG = np.linspace(-0.15, 1.1, 48, dtype=np.float32)
# Cells to either side: every one next to the path, where a blocker matters, and fewer further out.
_ACROSS = np.array(
    [-22, -17, -13, -10, -7, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 7, 10, 13, 17, 22], np.float32
)
_STRIP = np.stack(np.broadcast_arrays(np.float32(1), _ALONG[:, None], _ACROSS[None, :])).reshape(3, -1)

Cell = tuple[float, float]


def link_strip(matrix: np.ndarray, vehicle: Cell, base_station: Cell) -> np.ndarray:
    """(layers, along, across): the matrix's columns around the line between two cells; 0 outside it."""
    dx, dy = base_station[0] - vehicle[0], base_station[1] - vehicle[1]
    length = max((dx * dx + dy * dy) ** 0.5, 1e-6)
    axes = np.array([[vehicle[0], dx, -dy / length], [vehicle[1], dy, dx / length]], np.float32)
    x, y = np.rint(axes @ _STRIP).astype(np.intp)
    inside = (x >= 0) & (x < matrix.shape[0]) & (y >= 0) & (y < matrix.shape[1])
    columns = matrix.reshape(-1, matrix.shape[2]).take((x * matrix.shape[1] + y) * inside, axis=0)
    return np.multiply(columns.T, inside, order="C").reshape(-1, len(_ALONG), len(_ACROSS))


def _strip_by_position(matrix: np.ndarray | None, grid: Grid | None, frame: Frame) -> np.ndarray | None:
    if matrix is None or grid is None or frame.position is None:
        return None
    (x, y, _), (dx, dy, _) = grid.origin, grid.step
    east, north, _ = frame.position.tolist()
    return link_strip(matrix, ((east - x) / dx, (north - y) / dy), (-x / dx, -y / dy))


def _strip_by_markers(matrix: np.ndarray, vehicle: np.ndarray, base_station: np.ndarray) -> np.ndarray | None:
    """For ready-made matrices, whose grids are not always known."""
    ends = []
    for marked in (vehicle, base_station):
        x, y, _ = np.unravel_index(np.flatnonzero(marked), matrix.shape)
        if not len(x):
            return None
        ends.append((float(x.mean()), float(y.mean())))
    return link_strip(matrix, *ends)


def _voxel_strip(frame: Frame) -> np.ndarray | None:
    if (ready_made := frame.reading(VoxelMatrix)) is None:
        return _strip_by_position(frame.voxels, frame.site.grid, frame)
    cells = ready_made.cells
    # The challenge's files mark the ends -1 and -2 and obstacles 1; the tracking paper's -2, -3 and -1.
    shift = 1 if cells.max() > 0 else 0
    return _strip_by_markers(cells, cells == VEHICLE + shift, cells == BASE_STATION + shift)


def _coordinate_strip(frame: Frame) -> np.ndarray | None:
    if (ready_made := frame.reading(CoordinateMatrix)) is None:
        return _strip_by_position(frame.coordinates, frame.coordinate_grid, frame)
    cells = ready_made.cells
    return _strip_by_markers(cells, (cells >= RECEIVER_TAIL) & (cells != TRANSMITTER), cells == TRANSMITTER)


@dataclass(frozen=True)
class View:
    sensors: tuple[str, ...]  # any one of these supplies it
    make: Callable[[Frame], np.ndarray | None]
    dtype: type = np.int8


VIEWS = {
    "voxels": View(("lidar", "voxels"), lambda frame: frame.voxels),
    "coordinates": View(("objects", "coordinates", "lidar"), lambda frame: frame.coordinates),
    "voxel_strip": View(("lidar", "voxels"), _voxel_strip),
    "coordinate_strip": View(("objects", "coordinates", "lidar"), _coordinate_strip),
    SKYLINE: View(("lidar", "objects"), skyline, np.float32),
    **{name: View((sensor,), make, np.uint8) for name, (sensor, make) in SENSOR_VIEWS.items()},
}
