from fleet.conftest import rig  # noqa: F401 - a fixture
