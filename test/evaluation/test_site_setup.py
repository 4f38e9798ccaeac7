import numpy as np
import pytest
from synthetic import ANGLES, BASE_STATION, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.sensing.maps.voxels import cell_of


def test_one_drive_that_states_nothing_gives_parameters_that_the_nodes_and_commands_take(tmp_path):
    bag = write_street_bag(tmp_path / "bag", 1, api.Site(), lidar=True, frames=60)
    with pytest.raises(api.InputError, match="--base-station"):
        api.set_up_site(bag, tmp_path / "site.yaml")
    api.set_up_site(bag, tmp_path / "site.yaml", base_station=BASE_STATION)

    site = parameters_from({"params": str(tmp_path / "site.yaml")}).full_site()
    assert site.base_station == BASE_STATION
    assert site.array_yaw == pytest.approx(np.pi / 2, abs=0.04)
    np.testing.assert_allclose(site.codebook.beam_angles, ANGLES, atol=0.06)
    assert all(cell_of((east, north, -2.5), site.grid) for east in (-12, 12) for north in (0, 14))
    (drive,) = api.evaluate(bag, "none", site=tmp_path / "site.yaml").comparison.drives
    assert drive.motion[0, 1] == pytest.approx(12, abs=1.1)
