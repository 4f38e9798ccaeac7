"""Where each sensor frame is. A pose is a 4x4 matrix that takes a frame's points to its parent's."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from beam_tracking_ros.sensing.readings import Transform
from beam_tracking_ros.sensing.site import Mount

MAX_TRANSFORMS = 10_000
SITE_FRAME, VEHICLE_FRAME = "site", "base_link"
_ROOTS = {SITE_FRAME: "site", VEHICLE_FRAME: "vehicle"}
_IDENTITY = np.eye(4)
_IDENTITY.flags.writeable = False

Vector = tuple[float, float, float]


def rotated(vector: Sequence[float], quaternion: Sequence[float]) -> Vector:
    """v + 2 u x (u x v + w v) / |q|^2, for a quaternion q = (u, w) of any length."""
    (a, b, c), (x, y, z, w) = vector, quaternion
    scale = 2 / (x * x + y * y + z * z + w * w)
    i, j, k = y * c - z * b + w * a, z * a - x * c + w * b, x * b - y * a + w * c
    return a + scale * (y * k - z * j), b + scale * (z * i - x * k), c + scale * (x * j - y * i)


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


@lru_cache(maxsize=256)
def _transform_pose(transform: Transform) -> np.ndarray:
    pose = np.eye(4)
    pose[:3] = np.transpose(
        [*(rotated(axis, transform.quaternion) for axis in np.eye(3).tolist()), transform.xyz]
    )
    return pose


class FrameTree:
    """Resolves a frame id to the site or the vehicle, through mounts first and transforms second."""

    def __init__(self) -> None:
        self._transforms: dict[str, Transform] = {}  # by child
        self._mounts: dict[str, Mount] = {}
        self._resolved: dict[str, tuple[str, np.ndarray] | None] = {}  # under those mounts

    def add(self, transform: Transform) -> None:
        has_room = transform.child in self._transforms or len(self._transforms) < MAX_TRANSFORMS
        if (
            has_room
            and math.isfinite(math.hypot(*transform.xyz))
            and 1e-6 < math.hypot(*transform.quaternion) < 1e6
        ):
            if self._transforms.get(transform.child) != transform:
                self._resolved.clear()
            self._transforms[transform.child] = transform

    def resolve(self, frame_id: str, mounts: dict[str, Mount]) -> tuple[str, np.ndarray] | None:
        """("site" or "vehicle", the frame's pose there), or None for an unknown frame."""
        if mounts != self._mounts or len(self._resolved) > MAX_TRANSFORMS:
            self._mounts, self._resolved = dict(mounts), {}
        if frame_id not in self._resolved:
            self._resolved[frame_id] = self._search(frame_id, mounts)
        return self._resolved[frame_id]

    def _search(self, frame_id: str, mounts: dict[str, Mount]) -> tuple[str, np.ndarray] | None:
        ancestors: dict[str, np.ndarray] = {}
        for name, pose in self._ancestors(frame_id):
            if name in mounts:
                return mounts[name].parent, _mount_pose(mounts[name]) @ pose
            ancestors[name] = pose
        for name, pose in ancestors.items():
            if name in _ROOTS:
                return _ROOTS[name], pose
        return self._through_a_branch(ancestors, mounts) if self._transforms else None

    def _through_a_branch(
        self, ancestors: dict[str, np.ndarray], mounts: dict[str, Mount]
    ) -> tuple[str, np.ndarray] | None:
        """A known frame may hang beside or below the sensor's, as base_link does from base_footprint."""
        known = {name: (root, _IDENTITY) for name, root in _ROOTS.items()}
        known |= {name: (mount.parent, _mount_pose(mount)) for name, mount in mounts.items()}
        for shared, pose in ancestors.items():  # the nearest fork counts
            for name, (root, in_root) in known.items():
                for ancestor, in_ancestor in self._ancestors(name):
                    if ancestor == shared:
                        return root, in_root @ np.linalg.solve(in_ancestor, pose)
        return None

    def _ancestors(self, frame_id: str) -> Iterator[tuple[str, np.ndarray]]:
        """The frame itself and each one above it, with the frame's pose there."""
        pose = _IDENTITY
        for _ in range(len(self._transforms) + 1):  # the bound ends a cycle
            yield frame_id, pose
            if (transform := self._transforms.get(frame_id)) is None:
                return
            frame_id, pose = transform.parent, _transform_pose(transform) @ pose
