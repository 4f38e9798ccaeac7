"""How large a run will be, from its settings alone."""

import numpy as np

from beam_tracking_ros.simulation.scene import Scene
from beam_tracking_ros.simulation.traffic.casting import longest_duration

# Compressed bytes, as measured on the built-in scenes with noise.
_A_LIDAR_RAY = 4.5
_A_PIXEL = 0.22
_A_RADAR_SAMPLE = 2.1
_A_SMALL_MESSAGE = 100
_A_LIST_OF_BOXES = 800


def episode_bytes(scene: Scene) -> float:
    sensors = scene.sensors
    lidar, camera, radar = sensors.lidar, sensors.camera, sensors.radar
    messages = [
        (lidar, lidar.rows * lidar.columns * _A_LIDAR_RAY if lidar else 0),
        (camera, camera.width * camera.height * _A_PIXEL if camera else 0),
        (radar, radar.chirp.antennas * radar.chirps * radar.samples * _A_RADAR_SAMPLE if radar else 0),
        (sensors.gnss, _A_SMALL_MESSAGE),
        (sensors.heading, _A_SMALL_MESSAGE),
        (sensors.objects, _A_LIST_OF_BOXES),
        (scene.radio, 4 * scene.radio.codebook.size * len(scene.stations_by_link[0]) + _A_SMALL_MESSAGE),
    ]
    rate = sum(size / scene.period(sensor) for sensor, size in messages if sensor is not None)
    return rate * _typical_duration(scene) * scene.links


def _typical_duration(scene: Scene) -> float:
    if scene.steps is not None:
        return longest_duration(scene)
    across = max(np.ptp(scene.area.x), np.ptp(scene.area.y))
    return float(min(longest_duration(scene), across / np.mean(scene.traffic.speed)))
