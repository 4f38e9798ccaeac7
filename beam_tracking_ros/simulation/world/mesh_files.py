"""The user's OBJ and PLY files as triangles.

Mitsuba's readers are not used: one refuses polygons, and the other covers a concave one with a fan.
"""

import io
import struct
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.world.meshes import Mesh

Polygons = tuple[list[list[float]], list[list[int]]]  # vertices, and each face's corners from 0

_SLIVER = 1e-3  # m^2; what rounding leaves between corners that lie in one line
_PLY_ORDERS = {"binary_little_endian": "<", "binary_big_endian": ">"}
_PLY_CODES = {
    name: code
    for names in (
        "char uchar short ushort int uint float double",
        "int8 uint8 int16 uint16 int32 uint32 float32 float64",
    )
    for name, code in zip(names.split(), "bBhHiIfd", strict=True)
}


def read_mesh(path: Path) -> Mesh:
    way_out = "export the mesh again as a PLY or OBJ file"
    reader = {".obj": _obj_polygons, ".ply": _ply_polygons}.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: unknown format; {way_out}")
    try:
        points, polygons = reader(path.read_bytes())
        vertices = np.array(points, np.float32).reshape(len(points), 3)
        if not np.isfinite(vertices).all() or any(corner < 0 for each in polygons for corner in each):
            raise ValueError
        faces = [face for polygon in polygons for face in triangles(vertices, polygon)]
        # Diffraction needs faces that share their edges, and exporters often repeat vertices.
        vertices, merged = np.unique(vertices, axis=0, return_inverse=True)
        mesh = Mesh(vertices, merged.ravel()[np.array(faces, int).reshape(-1, 3)])
    except InputError as error:
        raise InputError(f"{path}: {error}; {way_out}") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, OverflowError, StopIteration, struct.error):
        raise InputError(f"{path}: it is damaged or cut off; {way_out}") from None
    if not faces:
        raise InputError(f"{path}: no faces; {way_out}")
    return mesh


def _obj_polygons(content: bytes) -> Polygons:
    vertices, faces = [], []
    text = "\n".join(content.decode("utf-8-sig", errors="replace").splitlines())
    for line in text.replace("\\\n", " ").splitlines():
        key, *values = line.partition("#")[0].split() or [""]
        if key == "v":
            vertices.append([float(value) for value in values[:3]])
        elif key == "f":  # corners count from 1, or back from the latest vertex
            numbers = [int(value.partition("/")[0]) for value in values]
            faces.append([number + len(vertices) if number < 0 else number - 1 for number in numbers])
    return vertices, faces


def _ply_polygons(content: bytes) -> Polygons:
    header, _, rest = content.partition(b"end_header")
    lines = [words for line in header.decode("latin-1").splitlines() if (words := line.split())]
    [packing] = [words[1] for words in lines if words[0] == "format"]
    take = _ply_values(rest.partition(b"\n")[2], packing)
    elements: list[tuple[str, int, list[list[str]]]] = []
    for key, *words in lines:
        if key == "element":
            elements.append((words[0], int(words[1]), []))
        elif key == "property":  # "float x", or "list uchar int vertex_indices"
            elements[-1][2].append(words)
    vertices, faces = [], []
    for element, count, properties in elements:
        for _ in range(count if properties else 0):
            row = {}
            for *types, name in properties:
                length = int(take(types[1])) if types[0] == "list" else 1
                row[name] = [take(types[-1]) for _ in range(length)]
            if element == "vertex":
                vertices.append(row["x"] + row["y"] + row["z"])
            elif element == "face":
                faces.append(
                    [int(corner) for corner in row.get("vertex_indices", row.get("vertex_index", ()))]
                )
    return vertices, faces


def _ply_values(body: bytes, packing: str) -> Callable[[str], float]:
    """A function that gives the next value, given the name of its type."""
    if packing == "ascii":
        words = iter(body.split())
        return lambda _: float(next(words))
    order, stream = _PLY_ORDERS[packing], io.BytesIO(body)
    formats = {name: struct.Struct(order + code) for name, code in _PLY_CODES.items()}
    return lambda name: formats[name].unpack(stream.read(formats[name].size))[0]


def triangles(vertices: np.ndarray, polygon: Sequence[int]) -> list[list[int]]:
    """A polygon, convex or not, as triangles that face the same way.

    It cuts off one "ear" after another: a corner that is convex and whose triangle holds no other corner.
    """
    left = list(polygon)
    if len(left) <= 3:
        return [left] if len(left) == 3 else []
    points = vertices[left].astype(float) - vertices[left[0]]
    normal = np.cross(points, np.roll(points, -1, axis=0)).sum(axis=0)
    # Seen along the axis nearest to the normal, from the side on which the corners run anticlockwise.
    axis = int(np.abs(normal).argmax())
    flat = points[:, (axis + 1) % 3] + 1j * np.sign(normal[axis]) * points[:, (axis + 2) % 3]
    corners, found = dict(zip(left, flat.tolist(), strict=True)), []

    def bend(a: complex, b: complex, c: complex) -> float:
        return ((b - a).conjugate() * (c - a)).imag  # positive to the left

    while len(left) >= 3:
        for place in range(len(left)):
            ear = [left[place - 1], left[place], left[(place + 1) % len(left)]]
            a, b, c = (corners[each] for each in ear)
            others = (corners[each] for each in left if corners[each] not in (a, b, c))
            inside = (min(bend(a, b, p), bend(b, c, p), bend(c, a, p)) >= 0 for p in others)
            if bend(a, b, c) == 0 or (bend(a, b, c) > 0 and not any(inside)):
                found += [ear] if bend(a, b, c) else []
                del left[place]
                break
        else:
            if min(bend(*(corners[left[p - k]] for k in (2, 1, 0))) for p in range(len(left))) < -_SLIVER:
                raise InputError(f"the face at {vertices[left[0]].round(2).tolist()} crosses itself")
            break
    return found
