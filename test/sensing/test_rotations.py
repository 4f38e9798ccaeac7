"""We rotate by ourselves for speed. ROS's library, where it is installed, and SciPy hold us to it."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from beam_tracking_ros.recordings.codecs.geometry import quaternion_of, yaw_of, yaw_rotation
from beam_tracking_ros.sensing.navigation.poses import FrameTree, pose_matrix, rotated
from beam_tracking_ros.sensing.readings import Heading, Transform

ANGLES = np.random.default_rng(0).uniform((-3.1, -1.5, -3.1), (3.1, 1.5, 3.1), (50, 3))  # roll, pitch, yaw


@pytest.fixture(params=["scipy", "tf_transformations"])
def oracle(request):
    """Roll, pitch and yaw to a matrix and a quaternion."""
    if request.param == "scipy":
        return lambda rpy: ((turn := Rotation.from_euler("xyz", rpy)).as_matrix(), turn.as_quat())
    tf = pytest.importorskip("tf_transformations", reason="it comes with a ROS installation")
    return lambda rpy: (tf.euler_matrix(*rpy)[:3, :3], np.array(tf.quaternion_from_euler(*rpy)))


def test_poses_from_angles_and_from_quaternions(oracle):
    for rpy in ANGLES:
        matrix, quaternion = oracle(rpy)
        expected = np.block([[matrix, np.c_[[1, 2, 3]]], [np.eye(4)[3]]])
        np.testing.assert_allclose(pose_matrix((1, 2, 3), rpy), expected, atol=1e-12)
        np.testing.assert_allclose(rotated((4, 5, 6), -3 * quaternion), matrix @ (4, 5, 6), atol=1e-12)
        for parent, child, pose in [
            ("base_link", "roof", expected),
            ("roof", "base_link", np.linalg.inv(expected)),
        ]:
            tree = FrameTree()
            tree.add(Transform(parent, child, (1, 2, 3), tuple(quaternion)))
            np.testing.assert_allclose(tree.resolve("roof", {})[1], pose, atol=1e-12)


def test_yaws_from_and_to_quaternions(oracle):
    for roll, pitch, yaw in ANGLES:
        x, y, z, w = 2 * oracle((roll, pitch, yaw))[1]
        assert yaw_of(SimpleNamespace(x=x, y=y, z=z, w=w)) == pytest.approx(yaw)
        for level in (quaternion_of(yaw_rotation(yaw)), Heading(0, yaw).quaternion):
            np.testing.assert_allclose(level, oracle((0, 0, yaw))[1], atol=1e-12)
