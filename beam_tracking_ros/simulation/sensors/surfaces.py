"""The colours of what a camera sees. Markings, windows, wheels and lamps are painted on, not modelled."""

import cv2
import numpy as np

from beam_tracking_ros.simulation.scene import Scene
from beam_tracking_ros.simulation.traffic.casting import Cast
from beam_tracking_ros.simulation.traffic.lanes import CentreLine
from beam_tracking_ros.simulation.traffic.vehicles import Instant
from beam_tracking_ros.simulation.world.meshes import turned

# Red, green, blue.
_RED = (0.8, 0.08, 0.06)
_PAINTS = (
    (0.9, 0.9, 0.9), (0.6, 0.62, 0.65), (0.12, 0.12, 0.14), (0.12, 0.22, 0.55),
    (0.15, 0.4, 0.25), (0.85, 0.75, 0.2), (0.3, 0.55, 0.7), (0.75, 0.72, 0.62),
)  # fmt: skip
_GLASS, _TYRE = (0.1, 0.14, 0.18), (0.03, 0.03, 0.03)
_HEADLAMP, _TAIL_LAMP = (1.0, 0.97, 0.8), (0.9, 0.15, 0.05)
_ASPHALT, _MARKING, _PAVEMENT = (0.27, 0.27, 0.29), (0.9, 0.9, 0.85), (0.6, 0.58, 0.55)
# Shares of a vehicle's size: the windows' lowest and highest z, and their rearmost x.
_WINDOWS = {"car": (0.66, 0.93, -0.5), "bus": (0.5, 0.85, -0.5), "truck": (0.46, 0.68, 0.34)}
_MAP_CELLS = 1600
_MAP_MARGIN = 50.0  # m around the area
_LAMP_SPACING, _LAMP_REACH = 24.0, 7.0  # m


class StreetMap:
    """The road's paint and the street lamps' light, from above."""

    def __init__(self, scene: Scene) -> None:
        bounds = np.array([scene.area.x, scene.area.y])
        self._corner = bounds[:, 0] - _MAP_MARGIN
        self._scale = _MAP_CELLS / (np.ptp(bounds, axis=1).max() + 2 * _MAP_MARGIN)  # cells a metre
        self._paint = np.zeros((_MAP_CELLS, _MAP_CELLS), np.uint8)  # 0 is bare ground
        lines = [CentreLine(lane) for lane in scene.lanes]
        for paint, extra_width in enumerate((5.0, 0.2, -0.2), start=1):  # a marking is what asphalt leaves
            for lane, line in zip(scene.lanes, lines, strict=True):
                width = int(np.clip((lane.width + extra_width) * self._scale, 1, _MAP_CELLS))
                cv2.polylines(self._paint, [self._cells(line.poses[::5, :2])], lane.closed, paint, width)

        coarse = np.arange(0, _MAP_CELLS, 16) / self._scale
        east, north = np.meshgrid(coarse + self._corner[0], coarse + self._corner[1])
        light = np.zeros(east.shape, np.float32)
        for line in lines:
            for x, y, _ in line.at(np.arange(0, line.length, _LAMP_SPACING)):
                light = np.maximum(light, 1 / (1 + ((east - x) ** 2 + (north - y) ** 2) / _LAMP_REACH**2))
        self._light = cv2.resize(light.astype(np.float32), self._paint.shape)

    def _cells(self, points: np.ndarray) -> np.ndarray:
        return ((points[:, :2] - self._corner) * self._scale).astype(np.int32)

    def _look_up(self, table: np.ndarray, points: np.ndarray) -> np.ndarray:
        columns, rows = self._cells(points).clip(0, _MAP_CELLS - 1).T
        return table[rows, columns]

    def lamplight(self, points: np.ndarray) -> np.ndarray:
        return self._look_up(self._light, points)

    def paint_scenery(self, colours: np.ndarray, points: np.ndarray, normals: np.ndarray) -> None:
        paint = np.where(np.abs(points[:, 2]) < 0.05, self._look_up(self._paint, points), 0)
        colours[paint > 0] = np.array([_PAVEMENT, _MARKING, _ASPHALT])[paint[paint > 0] - 1]
        along = points[:, 0] * normals[:, 1] - points[:, 1] * normals[:, 0]
        colours[(np.abs(normals[:, 2]) < 0.1) & (along % 3 < 1.4) & (points[:, 2] % 3.2 > 1.6)] *= 0.4


def draw_paints(scene: Scene, cast: Cast, random: np.random.Generator) -> np.ndarray:
    """(vehicles, 3)"""
    reserved = scene.traffic.linked_car == "red"
    paints = random.choice(_PAINTS if reserved else (*_PAINTS, _RED), len(cast.traffic.kinds))
    if reserved:
        paints[cast.receivers] = _RED
    for vehicle, receiver in cast.look_alikes:
        paints[vehicle] = paints[receiver]
    return paints


def vehicle_colours(
    paints: np.ndarray, vehicles: Instant, owners: np.ndarray, points: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The colour of points on the vehicles `owners`, and which of them are lamps."""
    sizes = vehicles.sizes[owners]
    local = turned(points - vehicles.positions[owners], -vehicles.yaws[owners])
    x, y, z = (local / sizes).T
    lowest, highest, rearmost = np.array([_WINDOWS[kind] for kind in vehicles.kinds])[owners].T
    colours = paints[owners]
    colours[(lowest < z) & (z < highest) & (x > rearmost) & ((local[:, 0] + 0.4) % 1.5 > 0.12)] = _GLASS
    colours[np.hypot((np.abs(x) - 0.3) * sizes[:, 0], local[:, 2] - 0.3) < 0.28 + 0.05 * sizes[:, 2]] = _TYRE
    at_an_end = (0.5 - np.abs(x)) * sizes[:, 0] < 0.25
    lamps = at_an_end & (np.abs(y) > 0.28) & (np.abs(local[:, 2] - 0.62) < 0.12)
    colours[lamps] = np.where(x[lamps, None] > 0, _HEADLAMP, _TAIL_LAMP)
    return colours, lamps
