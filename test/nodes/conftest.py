import pytest

rclpy = pytest.importorskip("rclpy", reason="the nodes need the 'ros' extra or a ROS installation")


@pytest.fixture(scope="session")
def ros():
    from rclpy.signals import SignalHandlerOptions

    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    yield
    rclpy.shutdown()


@pytest.fixture
def rig(ros, tmp_path):
    from nodes.harness import Rig

    rig = Rig(tmp_path)
    yield rig
    rig.close()


@pytest.fixture(scope="session")
def short_bag(tmp_path_factory):
    """Two drives of 20 frames on the street, with LIDAR."""
    from synthetic import write_street_bag

    return write_street_bag(tmp_path_factory.mktemp("short") / "bag", drives=2, frames=20, lidar=True, seed=5)
