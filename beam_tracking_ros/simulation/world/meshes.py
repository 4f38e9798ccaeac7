"""Triangle meshes: boxes, and vehicles with few faces, since every edge costs diffraction rays."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

# Length, width and height in m.
VEHICLE_SIZES = {"car": (4.5, 1.8, 1.5), "bus": (12.0, 2.5, 3.3), "truck": (10.0, 2.5, 3.9)}

# A side view's upper outline from nose to tail, as shares of length and height.
_OUTLINES = {
    "car": [(0.5, 0.52), (0.22, 0.62), (0.08, 1), (-0.28, 1), (-0.42, 0.65), (-0.5, 0.6)],
    "bus": [(0.5, 0.4), (0.495, 0.9), (0.47, 1), (-0.47, 1), (-0.495, 0.95), (-0.5, 0.4)],
    "truck": [(0.5, 0.42), (0.485, 0.72), (0.3, 0.74), (0.295, 1), (-0.495, 1), (-0.5, 0.4)],
}
_CLEARANCE = 0.06  # share of the height


@dataclass(frozen=True, eq=False)
class Mesh:
    vertices: np.ndarray  # (n, 3) m
    faces: np.ndarray  # (m, 3), anticlockwise from outside

    def normals(self) -> np.ndarray:
        first, second, third = self.vertices[self.faces].swapaxes(0, 1)
        normals = np.cross(second - first, third - first)
        return (normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12)).astype(np.float32)


def merged(meshes: Sequence[Mesh]) -> Mesh:
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)])
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]),
        np.concatenate([mesh.faces + start for mesh, start in zip(meshes, starts, strict=False)]),
    )


def turned(points: np.ndarray, yaw: ArrayLike) -> np.ndarray:
    """Points (..., 3) turned anticlockwise about z."""
    cos, sin = np.cos(yaw).astype(points.dtype), np.sin(yaw).astype(points.dtype)
    x, y, z = np.moveaxis(points, -1, 0)
    return np.stack([cos * x - sin * y, sin * x + cos * y, z], axis=-1)


def _extruded(outline: Sequence[tuple[float, float]]) -> Mesh:
    """An anticlockwise (x, z) outline, all in view of its first point, drawn out to unit width along y."""
    count = len(outline)
    vertices = np.array([(x, y, z) for y in (-0.5, 0.5) for x, z in outline])
    faces = []
    for this in range(count):
        following = (this + 1) % count
        faces += [(this, this + count, following + count), (this, following + count, following)]
        if this and following:
            faces += [(0, this, following), (count, following + count, this + count)]
    return Mesh(vertices, np.array(faces))


def box(centre: tuple[float, float], size: tuple[float, float, float], yaw: float) -> Mesh:
    unit = _extruded([(-0.5, 0), (0.5, 0), (0.5, 1), (-0.5, 1)])
    return Mesh(turned(unit.vertices * size, yaw) + np.array([*centre, 0]), unit.faces)


def ground(half_side: float) -> Mesh:
    corners = np.array([(-1, -1, 0), (1, -1, 0), (1, 1, 0), (-1, 1, 0)])
    return Mesh(corners * half_side, np.array([(0, 1, 2), (0, 2, 3)]))


# Unit-sized, and all with the same faces, so that new traffic is only new vertices.
VEHICLE_SHAPES = {
    kind: _extruded([(0, _CLEARANCE), (0.5, _CLEARANCE), *outline, (-0.5, _CLEARANCE)])
    for kind, outline in _OUTLINES.items()
}
