"""What stands still: the ground, buildings and the user's meshes."""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.backend import ray_tracer
from beam_tracking_ros.simulation.scene import MeshFile, Scene
from beam_tracking_ros.simulation.world.meshes import Mesh, box, ground

_GROUND_MARGIN = 300.0  # m beyond the area
_GROUND_COLOUR = (0.45, 0.47, 0.4)


@dataclass(frozen=True, eq=False)
class Surface:
    mesh: Mesh
    material: str
    colour: tuple[float, float, float]  # red, green, blue


def scenery(scene: Scene) -> list[Surface]:
    parts = [Surface(box(b.centre, b.size, b.yaw), b.material, b.colour) for b in scene.buildings]
    parts += [Surface(_read_mesh(file), file.material, file.colour) for file in scene.meshes]
    if scene.ground is not None:
        reach = max(map(abs, scene.area.x + scene.area.y)) + _GROUND_MARGIN
        parts.append(Surface(ground(reach), scene.ground, _GROUND_COLOUR))
    return parts


def _read_mesh(file: MeshFile) -> Mesh:
    way_out = "export the mesh as triangles in a PLY or OBJ file"
    kind = file.path.suffix.lower().removeprefix(".")
    if kind not in ("ply", "obj"):
        raise InputError(f"{file.path}: unknown format; {way_out}")
    try:
        shape = ray_tracer().mi.load_dict({"type": kind, "filename": str(file.path), "face_normals": True})
    except RuntimeError as error:
        raise InputError(f"{file.path}: {str(error).splitlines()[-1].strip()}; {way_out}") from None
    if not shape.face_count():
        raise InputError(f"{file.path}: no faces; {way_out}")
    # Diffraction needs faces that share their edges, and exporters often repeat vertices.
    vertices, merged = np.unique(
        shape.vertex_positions_buffer().numpy().reshape(-1, 3), axis=0, return_inverse=True
    )
    return Mesh(vertices + file.offset, merged.ravel()[shape.faces_buffer().numpy()].reshape(-1, 3))
