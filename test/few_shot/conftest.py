import pytest
from few_shot.roadside import rig_site, write_roadside_bag
from fleet.conftest import rig  # noqa: F401 - a fixture

from beam_tracking_ros import api


@pytest.fixture(scope="session")
def home_bag(tmp_path_factory):
    return write_roadside_bag(tmp_path_factory.mktemp("home") / "bag", 8)


@pytest.fixture(scope="session")
def away_bag(tmp_path_factory):
    """Another wall, another road, and sensors that face three beams off the array."""
    path = tmp_path_factory.mktemp("away") / "bag"
    return write_roadside_bag(path, 4, rig_site("away"), road=15.0, turn=0.15, scenery=1)


@pytest.fixture(scope="session")
def sighted_model(home_bag, tmp_path_factory):
    pytest.importorskip("torch", reason="training needs the 'train' extra")
    out = tmp_path_factory.mktemp("sighted") / "few-shot.beam"
    return api.train(home_bag, out, preset="few-shot", drives="0-6", steps=128)
