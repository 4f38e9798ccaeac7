"""A pinhole colour camera: one ray a pixel, with the sun's shadows by day and street lamps by night."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from beam_tracking_ros.recordings.codecs.cdr import build, header, serialize
from beam_tracking_ros.recordings.topics import CAMERA_INFO, CAMERA_INFO_TYPE
from beam_tracking_ros.sensing.readings import Picture
from beam_tracking_ros.simulation.scene import Camera
from beam_tracking_ros.simulation.sensors.base import (
    LinkEnds,
    Moment,
    MountedInstrument,
    Pose,
    Surroundings,
    ray_fan,
)
from beam_tracking_ros.simulation.sensors.surfaces import StreetMap, draw_paints, vehicle_colours

_DAY_SKY, _NIGHT_SKY = (0.62, 0.76, 0.95), (0.02, 0.03, 0.06)
_LAMP_TINT = np.array([1.0, 0.85, 0.6], np.float32)
_SKYLIGHT, _SUNLIGHT, _NIGHT_GLOW, _LAMPLIGHT = 0.6, 0.55, 0.06, 0.3
_FAR = 1000.0  # m; where a miss is put
_CLOUD_PERIODS = (3.0, 20.0)  # s
_GLARE, _GLARE_REACH = 900.0, 0.6  # grey levels at its centre; rad over which they fall to half


@dataclass(eq=False)
class _View:
    """By pixel: what was last seen from a pose. A fixed camera repaints only what has changed."""

    place: tuple[float, ...]
    directions: np.ndarray
    faces: np.ndarray
    points: np.ndarray  # lifted off the surface, so that they do not shade themselves
    shaded: np.ndarray  # colour without the sun
    sunny: np.ndarray  # and with it


class SimulatedCamera(MountedInstrument[Camera]):
    name = "camera"

    def __init__(self, settings: Camera, stage: Surroundings, random: np.random.Generator) -> None:
        super().__init__(settings, stage, random)
        self._focal = focal = settings.width / 2 / np.tan(settings.field_of_view / 2)
        left, up = np.meshgrid(
            *((side - 1) / 2 - np.arange(side) for side in (settings.width, settings.height))
        )
        rays = np.column_stack([np.full(left.size, focal), left.ravel(), up.ravel()])
        self._directions = (rays / np.linalg.norm(rays, axis=1, keepdims=True)).astype(np.float32)
        self._street = StreetMap(stage.scene)
        self._paints = draw_paints(stage.scene, stage.cast, random)
        self._sun = ray_fan(random.uniform(0, 2 * np.pi, 1), random.uniform(0.5, 1.2, 1))[0]
        self._exposure = 255 * random.uniform(0.85, 1.1)
        self._view: _View | None = None
        sky = np.random.default_rng(
            self._sun.view(np.uint32)
        )  # a stream of its own leaves the noise as it is
        self._clouds = 2 * np.pi / sky.uniform(*_CLOUD_PERIODS, 2), sky.uniform(0, 2 * np.pi, 2)
        aside = self._directions - ray_fan(sky.uniform(-0.5, 0.5, 1), sky.uniform(0, 0.2, 1))
        glare = _GLARE / (1 + np.square(aside).sum(axis=1) / _GLARE_REACH**2)
        self._glare = glare.reshape(settings.height, settings.width, 1)

    def calibration(self, stamp: int) -> Iterator[tuple[str, str, bytes]]:
        width, height, focal = self.settings.width, self.settings.height, self._focal
        projection = np.array([[focal, 0, (width - 1) / 2, 0], [0, focal, (height - 1) / 2, 0], [0, 0, 1, 0]])
        lens = "plumb_bob", np.zeros(5), projection[:, :3].ravel(), np.eye(3).ravel(), projection.ravel()
        whole = build("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        info = build(CAMERA_INFO_TYPE, header(stamp, self.name), height, width, *lens, 0, 0, whole)
        yield CAMERA_INFO, CAMERA_INFO_TYPE, serialize(info)

    def read(self, moment: Moment, link: LinkEnds, noise: Sequence[bool]) -> Iterator[Picture]:
        settings = self.settings
        image = self._render(moment, self.pose(moment, link)).reshape(settings.height, settings.width, 3)
        image = cv2.GaussianBlur(image, (3, 3), 0.6)  # the lens
        for noisy in noise:
            levels = image
            if noisy:
                deviation = settings.pixel_error * (2 if self.stage.night else 1)
                levels = image + deviation * self.random.standard_normal(image.shape, np.float32)
                if moment.blinded == self.name:
                    levels = levels + self._glare
            pixels = cv2.cvtColor((levels + 0.5).clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2BGR)
            jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, settings.quality])[1]
            yield Picture(0, self.name, jpeg.tobytes())

    def _render(self, moment: Moment, pose: Pose) -> np.ndarray:
        """(pixels, 3) float32 red, green and blue in grey levels."""
        world, view, place = self.stage.world, self._view, (*pose.position, pose.yaw)
        if view is None or view.place != place:
            directions = pose.outwards(self._directions)
            blanks = (np.empty_like(directions) for _ in range(3))
            view = self._view = _View(place, directions, np.full(len(directions), -1), *blanks)
        hits = world.cast(pose.position, view.directions)
        changed = np.flatnonzero((hits.faces != view.faces) | (world.vehicles[hits.faces] >= 0))
        view.faces = hits.faces
        faces, directions = hits.faces[changed], view.directions[changed]
        points = pose.position + directions * hits.ranges[changed, None].clip(max=_FAR)
        normals = world.normals[faces]
        normals *= -np.sign(np.einsum("ij,ij->i", normals, directions))[:, None]
        view.points[changed] = points + 0.02 * normals
        view.shaded[changed], view.sunny[changed] = self._shade(moment, faces, points, normals)
        rates, phases = self._clouds
        cloud = self.settings.light_change * (1 + float(np.sin(rates * moment.time + phases).mean())) / 2
        if self.stage.night:
            return view.shaded * (1 - cloud / 2)
        in_sun = np.isinf(world.cast(view.points, self._sun).ranges)
        image = np.where(in_sun[:, None], view.sunny, view.shaded)
        # A cloud takes away the sun, and with it the shadows, and half of the sky's light.
        return image * (1 - cloud) + view.shaded * (cloud / 2) if cloud else image

    def _shade(
        self, moment: Moment, faces: np.ndarray, points: np.ndarray, normals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Grey levels of surface points out of the sun, and in it."""
        world = self.stage.world
        colours, owners = world.colours[faces], world.vehicles[faces]
        self._street.paint_scenery(colours, points, normals)
        on_vehicle, lamps = owners >= 0, np.zeros(len(faces), bool)
        colours[on_vehicle], lamps[on_vehicle] = vehicle_colours(
            self._paints, moment.vehicles, owners[on_vehicle], points[on_vehicle]
        )
        if self.stage.night:
            light = _NIGHT_GLOW + _LAMPLIGHT * self._street.lamplight(points)[:, None] * _LAMP_TINT
            light[lamps] = 1
        else:
            light = _SKYLIGHT + 0.08 * normals[:, 2:]
        shaded = colours * light
        shaded[faces == world.miss] = _NIGHT_SKY if self.stage.night else _DAY_SKY
        sunlight = colours * _SUNLIGHT * (normals @ self._sun).clip(0)[:, None]
        return shaded * self._exposure, (shaded + sunlight) * self._exposure
