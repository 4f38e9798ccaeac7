"""Meshes as modelling programs export them. Areas are held to the shoelace formula."""

import struct
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.world.mesh_files import read_mesh, triangles

CASES = Path(__file__).parents[1] / "cases" / "mesh"
WALL = [(0, 20, 0), (30, 20, 0), (30, 20, 9), (0, 20, 9)]


def area_vectors(corners):
    """Each triangle's normal, as long as its area."""
    return np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) / 2


def binary_wall(order):
    header = (
        f"ply\r\nformat binary_{'little' if order == '<' else 'big'}_endian 1.0\r\ncomment made up\r\n"
        "element vertex 4\r\nproperty double x\r\nproperty float32 y\r\nproperty float z\r\n"
        "property uchar red\r\nelement face 1\r\nproperty list uchar int vertex_index\r\n"
        "property list uchar float texcoord\r\nend_header\r\n"
    )
    vertices = b"".join(struct.pack(order + "dffB", *corner, 10) for corner in WALL)
    return header.encode() + vertices + struct.pack(order + "B4iB2f", 4, 0, 1, 2, 3, 2, 0.5, 0.5)


def test_an_l_shaped_roof_leaves_the_yard_open():
    mesh = read_mesh(CASES / "l_shaped_roof.obj")
    assert np.abs(area_vectors(mesh.vertices[mesh.faces])[:, 2]).sum() == 256


OBJ_WALL = "\ufeff" + "".join(f"v {x} {y} {z} 1 0 0\r\n" for x, y, z in WALL) + "vn 0 -1 0\n"


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", (CASES / "quads.ply").read_bytes()),
        ("a.ply", binary_wall("<")),
        ("a.PLY", binary_wall(">")),
        ("a.obj", (OBJ_WALL + "f -4//1 -3//1 \\\r\n -2//1 -1//1 # a wall").encode()),
    ],
    ids=["ascii", "little", "big", "obj"],
)
def test_a_wall_of_four_corners_is_two_triangles(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    mesh = read_mesh(tmp_path / name)
    assert area_vectors(mesh.vertices[mesh.faces]).tolist() == [[0, -135, 0]] * 2
    assert set(map(tuple, mesh.vertices.tolist())) == set(WALL)


def outlines():
    yield [0, 5, 10, 10 + 10j, 7 + 10j, 7 + 3j, 3 + 3j, 3 + 10j, 10j, 5j]  # a U, with corners in line
    yield [0, 9, 9 + 9j, 9j, 0, 3 + 3j, 3 + 6j, 6 + 6j, 6 + 3j, 3 + 3j]  # a courtyard, joined by a cut
    random = np.random.default_rng(0)
    for count in range(5, 40):
        yield random.uniform(1, 20, count) * np.exp(2j * np.pi * np.arange(count) / count)


def test_any_polygon_in_any_plane_is_covered_once():
    for seed, outline in enumerate(map(np.array, outlines())):
        area = (outline.conj() * np.roll(outline, -1)).imag.sum() / 2
        flat = np.column_stack([outline.real, outline.imag, 0 * outline.real])
        for turn in (Rotation.identity(), *Rotation.random(20, random_state=seed)):
            points = (turn.apply(flat) + 100).astype(np.float32)
            vectors = area_vectors(points[triangles(points, range(len(points)))].astype(float))
            np.testing.assert_allclose(vectors.sum(axis=0), turn.apply([0, 0, area]), atol=0.01)
            assert np.linalg.norm(vectors, axis=1).sum() == pytest.approx(area, abs=0.01)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.ply", binary_wall("<")[:-12]),
        ("a.ply", (CASES / "quads.ply").read_bytes()[:-4]),
        ("a.obj", (OBJ_WALL + "f 1 2 5").encode()),
        ("a.obj", (OBJ_WALL + "f 0 1 2").encode()),
        ("a.obj", b"v 0 0 0\nv 1 0 nan\nv 1 1 0\nf 1 2 3"),
    ],
    ids=["cut binary", "cut ascii", "corner too high", "corner 0", "nan"],
)
def test_a_damaged_mesh_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: it is damaged or cut off"):
        read_mesh(tmp_path / name)
