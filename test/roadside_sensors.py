"""A camera, a LIDAR and a radar near the array of `rig.py`, looking north, and drawn without our own code."""

import cameras
import numpy as np
import rig

ROAD = -4.0  # m above the array
MOUNTS = {name: {"parent": "site", "rpy": (0, 0, np.pi / 2)} for name in ("camera", "lidar", "radar")}
WIDTH, HEIGHT = 320, 180
FOCAL_LENGTH = WIDTH / 2 / np.tan(cameras.FIELD_OF_VIEW / 2)
_STREET = np.kron(np.random.default_rng(0).integers(60, 120, (9, 16, 3)), np.ones((20, 20, 1)))


def picture(cars, light=1.0, pan=0):
    """Each car is one flat colour, so that only its ends show that it moves."""
    image = np.roll(_STREET, pan, axis=1)
    for x, y, width, height in cameras.boxes_of(cars) * [WIDTH, HEIGHT, WIDTH, HEIGHT]:
        if np.isfinite(x):
            columns = slice(max(round(x - width / 2), 0), round(x + width / 2))
            image[round(y - height / 2) : round(y + height / 2), columns] = (30, 30, 200)
    return (image * light).astype(np.uint8)


def _ahead(east, north, up):
    return np.column_stack([each.ravel() for each in np.broadcast_arrays(north, -east, up)])


def flanks(cars):
    """(n, 3) points on the side of each car at `cars` (n, 2), in a sensor's frame."""
    along, up = np.linspace(-2.25, 2.25, 16), ROAD + np.array([[0.6], [1.2]])
    return np.concatenate([np.zeros((0, 3)), *(_ahead(east + along, north, up) for east, north in cars)])


def cloud(cars, tilt=0.0):
    """With the road and a kiosk. `tilt` pitches the LIDAR."""
    road = _ahead(np.arange(-30, 30.0), np.arange(4, 30.0)[:, None], ROAD)
    points = np.concatenate([road, flanks([(-10, 28)]), flanks(cars)])
    points[:, 2] += tilt * points[:, 0]
    return points


class Sensing:
    """Stands in for a link in `rig.drive`, and hands it one sensor's view of the link and another car."""

    def __init__(self, link, scene, sensor):
        self.report, self.fix, self._link, self._sensor = link.report, link.fix, link, sensor
        other = np.column_stack([-scene.positions[:, 0] / 2 - 3, scene.positions[:, 1] + 7])
        self._cars = iter(np.stack([other, scene.positions], axis=1))
        link.camera_info(WIDTH, FOCAL_LENGTH)

    def decide(self, time):
        cars = next(self._cars)
        if self._sensor == "camera":
            self._link.picture(time, picture(cars))
        elif self._sensor == "lidar":
            self._link.cloud(time, cloud(cars))
        else:
            self._link.radar_points(time, flanks(cars))
        return self._link.decide(time)


def passing(seconds=4.0, speed=7.0, start=-13.0, **options):
    """One pass of the near lane."""
    east = start + speed * np.arange(0, seconds, rig.TICK)
    route = np.column_stack([east, np.full_like(east, rig.NEAR_LANE)])
    return rig.scene_along(route, rate=10, gnss_rate=0, **options)
