"""The one geometry that radio paths and all sensor rays meet: a Sionna RT scene with moving vehicles."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.backend import ray_tracer
from beam_tracking_ros.simulation.scene import Scene
from beam_tracking_ros.simulation.traffic.vehicles import Instant
from beam_tracking_ros.simulation.world.meshes import VEHICLE_SHAPES, Mesh, merged, turned
from beam_tracking_ros.simulation.world.scenery import scenery

_WALL_THICKNESS = 0.3  # m
_PARKING_DEPTH = -500.0  # m; where the slots of absent vehicles wait
_MOST_PATHS_A_LINK = 4000  # candidates; a larger buffer only costs time


@dataclass(frozen=True, eq=False)
class Hits:
    ranges: np.ndarray  # (n,) m; infinite for a miss
    faces: np.ndarray  # (n,) into the world's face tables, whose last row stands for a miss


@dataclass(frozen=True, eq=False)
class Rays:
    """The paths of one link between isotropic, vertically polarised antennas, shortest first."""

    gains: np.ndarray  # (n,) complex amplitude, without the phase of the delay
    delays: np.ndarray  # (n,) s
    departures: np.ndarray  # (2, n) azimuth and zenith at the base station
    arrivals: np.ndarray  # (2, n) at the vehicle, pointing back along the path


class World:
    def __init__(self, scene: Scene, slots: int) -> None:
        """`slots` is the most vehicles at once. It is fixed, since a new mesh would compile new kernels."""
        self.scene, self.slots = scene, slots
        self._tracer = ray_tracer()
        rt = self._tracer.rt
        parts = sorted(scenery(scene), key=lambda part: part.material)
        meshes = {
            material: merged([part.mesh for part in parts if part.material == material])
            for material in dict.fromkeys(part.material for part in parts)
        }
        self._fleet = merged([VEHICLE_SHAPES["car"]] * slots)
        self._sionna = rt.Scene()
        self._sionna.frequency = scene.radio.carrier
        objects = [self._object(name, mesh, name, scene.tracing.scatter) for name, mesh in meshes.items()]
        objects.append(
            self._object("vehicles", self._fleet, "metal", 1 - 10 ** (-scene.tracing.vehicle_loss / 10))
        )
        try:
            self._sionna.edit(add=objects)
        except ValueError as error:
            carrier = f"{scene.radio.carrier / 1e9:g} GHz"
            raise InputError(
                f"{scene.name}: {error} ({carrier}); use concrete, glass, metal or wood"
            ) from None
        sizes = [len(mesh.faces) for mesh in (*meshes.values(), self._fleet)]
        self._shapes = list(zip((item.mi_mesh for item in objects), np.cumsum([0, *sizes]), strict=False))

        # Face tables: scenery, vehicles, and a row for a miss.
        counts = [len(part.mesh.faces) for part in parts]
        self._moving = slice(sum(counts), -1)
        rest = len(self._fleet.faces) + 1
        self.colours = np.repeat([*(part.colour for part in parts), np.zeros(3)], [*counts, rest], axis=0)
        self.normals = np.concatenate([*(part.mesh.normals() for part in parts), np.zeros((rest, 3), "f4")])
        self.vehicles = np.full(len(self.normals), -1)  # whose face it is
        self.miss = len(self.normals) - 1

        self._sionna.tx_array = self._sionna.rx_array = rt.PlanarArray(
            num_rows=1, num_cols=1, pattern="iso", polarization="V"
        )
        for index, station in enumerate(scene.base_stations):
            self._sionna.add(rt.Transmitter(f"station-{index}", position=list(station.position)))
        self._receivers = [rt.Receiver(f"car-{index}", [0, 0, 0]) for index in range(scene.traffic.receivers)]
        self._sionna.add(self._receivers)
        self._solver = rt.PathSolver(deterministic=True)

    def _object(self, name: str, mesh: Mesh, material: str, scattered: float) -> Any:
        """`scattered` is the share of the reflected power that leaves the mirror direction."""
        mi, rt = self._tracer.mi, self._tracer.rt
        shape = mi.Mesh(name, len(mesh.vertices), len(mesh.faces))
        buffers = mi.traverse(shape)
        buffers["vertex_positions"] = mi.Float(mesh.vertices.astype(np.float32).ravel())
        buffers["faces"] = mi.UInt(mesh.faces.astype(np.uint32).ravel())
        buffers.update()
        radio_material = rt.ITURadioMaterial(
            f"{name}-material", material, _WALL_THICKNESS, scattering_coefficient=scattered**0.5
        )
        return rt.SceneObject(mi_mesh=shape, name=name, radio_material=radio_material)

    def place(self, snapshot: Instant) -> None:
        present = np.flatnonzero(snapshot.present)
        vertices = self._fleet.vertices.reshape(self.slots, -1, 3) + np.array([0, 0, _PARKING_DEPTH])
        for slot, vehicle in enumerate(present):
            vertices[slot] = VEHICLE_SHAPES[snapshot.kinds[vehicle]].vertices * snapshot.sizes[vehicle]
        used = slice(len(present))
        facing = turned(vertices[used], snapshot.yaws[present, None])
        vertices[used] = facing + snapshot.positions[present, None]
        buffers = self._sionna.mi_scene_params
        buffers["vehicles.vertex_positions"] = self._tracer.mi.Float(vertices.astype(np.float32).ravel())
        buffers.update()
        self.normals[self._moving] = Mesh(vertices.reshape(-1, 3), self._fleet.faces).normals()
        owners = np.pad(present, (0, self.slots - len(present)), constant_values=-1)
        self.vehicles[self._moving] = np.repeat(owners, len(self._fleet.faces) // self.slots)

    def cast(self, origins: np.ndarray, directions: np.ndarray) -> Hits:
        """The first hit of each ray. Both are (n, 3), or (3,) for all rays; directions have unit length."""
        dr, mi = self._tracer.dr, self._tracer.mi
        ray = mi.Ray3f(self._opaque(mi.Point3f, origins), self._opaque(mi.Vector3f, directions))
        hit = self._sionna.mi_scene.ray_intersect_preliminary(ray, coherent=True)
        faces = mi.UInt(self.miss)
        for shape, first_face in self._shapes:
            on_shape = hit.is_valid() & (hit.shape == mi.ShapePtr(shape))
            faces = dr.select(on_shape, hit.prim_index + int(first_face), faces)
        dr.eval(hit.t, faces)
        return Hits(hit.t.numpy(), faces.numpy().astype(np.intp))

    def trace(self, antennas: np.ndarray) -> list[Rays]:
        """Each link's paths, given the antennas (receivers, 3). Links count by receiver, then station."""
        for receiver, antenna in zip(self._receivers, antennas, strict=True):
            receiver.position = self._opaque(self._tracer.mi.Point3f, antenna)
        tracing = self.scene.tracing
        most = max(_MOST_PATHS_A_LINK, tracing.rays // (1 if tracing.scatter else 10))  # any ray may scatter
        paths = self._solver(
            self._sionna,
            max_depth=tracing.depth,
            samples_per_src=tracing.rays,
            max_num_paths_per_src=most * len(antennas),
            refraction=False,
            diffuse_reflection=tracing.scatter > 0,
            diffraction=tracing.diffraction,
        )
        tensors = (*paths.a, paths.tau, paths.phi_t, paths.theta_t, paths.phi_r, paths.theta_r)
        self._tracer.dr.eval(tensors)
        shape = tuple(paths.tau.shape)  # receivers, base stations, paths
        table = np.stack([tensor.array.numpy().reshape(shape) for tensor in tensors], axis=2).astype(float)
        return [_rays(link) for links in table for link in links]

    def line_of_sight(self, antennas: np.ndarray) -> np.ndarray:
        """(links,) whether nothing stands between antenna and base station."""
        stations = np.array([station.position for station in self.scene.base_stations])
        offsets = (stations - antennas[:, None]).reshape(-1, 3)
        distances = np.linalg.norm(offsets, axis=1)
        hits = self.cast(antennas.repeat(len(stations), axis=0), offsets / distances[:, None])
        return hits.ranges >= distances

    def _opaque(self, kind: Any, vectors: np.ndarray) -> Any:
        """Values that a kernel reads from memory; as constants, each new one would compile a kernel."""
        columns = np.ascontiguousarray(np.atleast_2d(vectors).T, np.float32)
        value = kind(*map(self._tracer.mi.Float, columns))
        self._tracer.dr.make_opaque(value)
        return value


def _rays(link: np.ndarray) -> Rays:
    link = link[:, (link[2] >= 0) & np.isfinite(link).all(axis=0)]  # padding has a delay of -1
    link = link[:, np.lexsort(link[:3])]
    return Rays(link[0] + 1j * link[1], link[2], link[3:5], link[5:7])
