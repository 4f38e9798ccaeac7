"""One step's view of the world. The matrices are built only when somebody asks for them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import TypeVar

import numpy as np

from beam_tracking_ros.sensing.maps.coordinates import box_scatterers, coordinate_matrix, flattened
from beam_tracking_ros.sensing.maps.voxels import mark_link, occupancy
from beam_tracking_ros.sensing.readings import SECOND, Boxes, Cloud, CoordinateMatrix, Stamped, VoxelMatrix
from beam_tracking_ros.sensing.site import Grid, Site

R = TypeVar("R", bound=Stamped)


@dataclass(eq=False)
class Frame:
    stamp: int  # ns
    drive: int
    index: int  # from 0 in its drive
    anchor: str
    site: Site  # parameters over topics over the model
    readings: dict[str, Stamped]  # by sensor; dead sensors are left out
    poses: dict[str, np.ndarray]  # by sensor: 4x4 to the site frame, for those that could be placed
    mounted_on: dict[str, str]  # by sensor: "site" or "vehicle"
    position: np.ndarray | None  # (3,) m, the vehicle's antenna in the site frame
    velocity: np.ndarray | None  # (2,) m/s
    heading: float | None  # rad anticlockwise from east
    turn_rate: float  # rad/s; 0 if unknown
    vehicle_pose: np.ndarray | None  # 4x4, base_link to the site frame
    problems: list[str]  # why a sensor that arrived is not used

    @property
    def ages(self) -> dict[str, float]:
        """Seconds from each sensor's reading to the frame."""
        return {sensor: (self.stamp - reading.stamp) / SECOND for sensor, reading in self.readings.items()}

    def reading(self, kind: type[R]) -> R | None:
        reading = self.readings.get(kind.sensor)
        return reading if isinstance(reading, kind) else None

    @property
    def coordinate_grid(self) -> Grid | None:
        grid = self.site.coordinate_grid or self.site.grid
        return None if grid is None else flattened(grid)

    @cached_property
    def voxels(self) -> np.ndarray | None:
        if (ready_made := self.reading(VoxelMatrix)) is not None:
            return ready_made.cells
        grid = self.site.grid
        if grid is None or (obstacles := self._obstacles(grid)) is None:
            return None
        return mark_link(obstacles, grid, self.position)

    @cached_property
    def coordinates(self) -> np.ndarray | None:
        if (ready_made := self.reading(CoordinateMatrix)) is not None:
            return ready_made.cells
        if (grid := self.coordinate_grid) is None:
            return None
        if (boxes := self.reading(Boxes)) is not None and (pose := self.poses.get("objects")) is not None:
            centres = boxes.centres @ pose[:3, :3].T + pose[:3, 3]
            yaws = boxes.yaws + math.atan2(pose[1, 0], pose[0, 0])
            scatterers = box_scatterers(grid, centres, boxes.sizes, yaws)
        elif (obstacles := self._obstacles(grid)) is not None:
            scatterers = obstacles != 0
        else:
            return None
        return coordinate_matrix(grid, scatterers, self.position, self.heading)

    def _obstacles(self, grid: Grid) -> np.ndarray | None:
        cloud, pose = self.reading(Cloud), self.poses.get("lidar")
        if cloud is None or pose is None:
            return None
        return _shared_occupancy(cloud, pose.tobytes(), grid, self.site.ground_z, self.site.max_range).copy()


@lru_cache(maxsize=2)  # the two matrices' grids
def _shared_occupancy(
    cloud: Cloud, pose: bytes, grid: Grid, ground_z: float | None, max_range: float | None
) -> np.ndarray:
    """The links that share a roadside LIDAR get the same cloud, and put it in the grid only once."""
    return occupancy(cloud.points, np.frombuffer(pose).reshape(4, 4), grid, ground_z, max_range)
