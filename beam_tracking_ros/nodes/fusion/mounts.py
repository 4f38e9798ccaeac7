"""`use_tf`: the poses of sensor frames from a running tf2 tree, for mounts that are not on /tf_static."""

import numpy as np
from rclpy.time import Time

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.sensing.readings import StaticTransforms, Transform


class TfMounts:
    def __init__(self, node: BaseNode) -> None:
        try:
            import tf2_ros
            import tf_transformations
        except ImportError as error:
            raise InputError(
                f"use_tf needs tf2_ros and tf_transformations from a ROS installation ({error}): "
                "source that, or give the poses in site.mounts"
            ) from None
        self._unit_vector, self._not_found = tf_transformations.unit_vector, tf2_ros.TransformException
        self._buffer = tf2_ros.Buffer()
        self._listener = tf2_ros.TransformListener(self._buffer, node)
        self._parents = (node.settings.vehicle_frame, node.settings.site_frame)
        self._known: dict[str, Transform] = {}

    def look_up(self, frame_id: str) -> StaticTransforms | None:
        """The frame's latest pose on the vehicle, else at the site; None if it is unknown or unchanged."""
        for parent in self._parents if frame_id and frame_id not in self._parents else ():
            try:
                pose = self._buffer.lookup_transform(parent, frame_id, Time()).transform
            except self._not_found:
                continue
            shift, turn = pose.translation, pose.rotation
            x, y, z, w = self._unit_vector(np.array([turn.x, turn.y, turn.z, turn.w])).tolist()
            transform = Transform(parent, frame_id, (shift.x, shift.y, shift.z), (x, y, z, w))
            if self._known.get(frame_id) == transform:
                return None
            self._known[frame_id] = transform
            return StaticTransforms((transform,))
        return None
