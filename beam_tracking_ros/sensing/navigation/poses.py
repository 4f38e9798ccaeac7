"""Where each sensor frame is. A pose is a 4x4 matrix that takes a frame's points to its parent's."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from beam_tracking_ros.sensing.readings import Transform
from beam_tracking_ros.sensing.site import Mount

MAX_TRANSFORMS = 10_000
SITE_FRAME, VEHICLE_FRAME = "site", "base_link"
_ROOTS = {SITE_FRAME: "site", VEHICLE_FRAME: "vehicle"}
_IDENTITY = np.eye(4)
_IDENTITY.flags.writeable = False


def pose_matrix(xyz: Sequence[float], rpy: Sequence[float]) -> np.ndarray:
    """Rz(yaw) Ry(pitch) Rx(roll), then the shift."""
    (cr, sr), (cp, sp), (cy, sy) = ((math.cos(angle), math.sin(angle)) for angle in rpy)
    return np.array(
        [
            [cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr, xyz[0]],
            [sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr, xyz[1]],
            [-sp, cp * sr, cp * cr, xyz[2]],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )


@lru_cache(maxsize=64)
def _mount_pose(mount: Mount) -> np.ndarray:
    return pose_matrix(mount.xyz, mount.rpy)


def placed_points(points: np.ndarray, pose: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of a cloud's returns (n, 3), in the frame where the sensor is at `pose`. For display."""
    points = points[:: len(points) // most + 1]
    returned = (np.abs(points) < 1e6).all(axis=1) & points.any(axis=1)
    return points[returned] @ pose[:3, :3].T + pose[:3, 3]


def beam_direction(angle: float, broadside: float, link: np.ndarray) -> np.ndarray:
    """The unit vector to draw for a beam, given the `link` (3,) from the array to the far end.

    A linear array's beam is a cone about its axis: this is the line on it that slopes like the link.
    """
    rise = link[2] / (np.linalg.norm(link) or 1.0)
    flat = math.sqrt(max(1 - rise**2, 1e-6))
    if abs(angle) <= math.pi / 2:
        angle = math.asin(min(max(math.sin(angle) / flat, -1), 1))
        if link[0] * math.cos(broadside) + link[1] * math.sin(broadside) < 0:
            angle = math.pi - angle  # the cone reaches behind the array too
    return np.array([flat * math.cos(broadside + angle), flat * math.sin(broadside + angle), rise])


class FrameTree:
    """Resolves a frame id to the site or the vehicle, through mounts first and static transforms second."""

    def __init__(self) -> None:
        self._parents: dict[str, tuple[str, np.ndarray]] = {}

    def add(self, transform: Transform) -> None:
        from scipy.spatial.transform import Rotation  # slow to import, and most rigs never need it

        values = np.array([*transform.xyz, *transform.quaternion])
        known = transform.child in self._parents or len(self._parents) < MAX_TRANSFORMS
        if known and np.isfinite(values).all() and np.linalg.norm(values[3:]) > 1e-6:
            pose = np.eye(4)
            pose[:3, :3], pose[:3, 3] = Rotation.from_quat(values[3:]).as_matrix(), values[:3]
            self._parents[transform.child] = (transform.parent, pose)

    def resolve(self, frame_id: str, mounts: dict[str, Mount]) -> tuple[str, np.ndarray] | None:
        """("site" or "vehicle", the frame's pose there), or None for an unknown frame."""
        pose, by_name = _IDENTITY, None
        for _ in range(len(self._parents) + 1):  # the bound ends a cycle
            if frame_id in mounts:
                mount = mounts[frame_id]
                return mount.parent, _mount_pose(mount) @ pose
            if by_name is None and frame_id in _ROOTS:  # a mount further up still wins
                by_name = _ROOTS[frame_id], pose
            if frame_id not in self._parents:
                break
            frame_id, step = self._parents[frame_id]
            pose = step @ pose
        return by_name
