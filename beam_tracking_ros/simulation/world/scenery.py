"""What stands still: the ground, buildings and the user's meshes."""

from dataclasses import dataclass

from beam_tracking_ros.simulation.scene import MeshFile, Scene
from beam_tracking_ros.simulation.world.mesh_files import read_mesh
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
    parts += [Surface(_placed(file), file.material, file.colour) for file in scene.meshes]
    if scene.ground is not None:
        reach = max(map(abs, scene.area.x + scene.area.y)) + _GROUND_MARGIN
        parts.append(Surface(ground(reach), scene.ground, _GROUND_COLOUR))
    return parts


def _placed(file: MeshFile) -> Mesh:
    mesh = read_mesh(file.path)
    return Mesh(mesh.vertices + file.offset, mesh.faces)
