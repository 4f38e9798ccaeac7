"""The sector in front of the array, on which the bird's-eye and radar maps are drawn.

Columns run from left to right as in a picture, so azimuth (anticlockwise from broadside) falls along them.
The top row is the farthest.
"""

import math

import numpy as np

from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.navigation.poses import pose_matrix

HALF_ANGLE = math.radians(56)  # a 90 degree codebook, and half a car to either side
REACH = 51.2  # m
ROWS, COLUMNS = 64, 128


def column_azimuths(columns: int) -> np.ndarray:
    """(columns,) rad, at each column's centre."""
    return HALF_ANGLE * (1 - (2 * np.arange(columns) + 1) / columns)


def pose_at_array(frame: Frame, sensor: str) -> np.ndarray | None:
    """The sensor's pose in the array's frame. Without a stated broadside, a fixed sensor faces it."""
    pose, site = frame.poses.get(sensor), frame.site
    carrier = frame.vehicle_pose if site.array_on_vehicle else np.eye(4)
    if pose is None or carrier is None:
        return None
    yaw = site.array_yaw
    if yaw is None:
        fixed = frame.mounted_on[sensor] == "site" and not site.array_on_vehicle
        yaw = math.atan2(pose[1, 0], pose[0, 0]) if fixed else 0.0
    return np.linalg.inv(carrier @ pose_matrix((0, 0, 0), (0, 0, yaw))) @ pose
