"""Keeps all traffic on this machine, and finds the real data that some tests use."""

import os
from pathlib import Path

import pytest

os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(1 + os.getpid() % 100)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tiny fixtures train faster on one thread
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real datasets may not be redistributed, and are not at ../shared/data")
    return folder


@pytest.fixture(scope="session")
def street_bag(tmp_path_factory):
    """12 drives of 30 frames with LIDAR, GNSS and sweeps of 32 beams."""
    from synthetic import write_street_bag

    return write_street_bag(tmp_path_factory.mktemp("street") / "bag", lidar=True)


@pytest.fixture(scope="session")
def street_model(street_bag, tmp_path_factory):
    """Trained briefly on `street_bag`, with fold 0/4 left out."""
    pytest.importorskip("torch", reason="training needs the 'train' extra")
    from beam_tracking_ros import api

    return api.train(street_bag, tmp_path_factory.mktemp("model") / "street.beam", fold="0/4", steps=96)
