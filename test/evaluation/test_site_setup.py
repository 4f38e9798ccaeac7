import numpy as np
import pytest
from pymap3d import enu2geodetic
from synthetic import ANGLES, BASE_STATION, STEP, write_street_bag
from typer.testing import CliRunner

from beam_tracking_ros import api
from beam_tracking_ros.cli.main import app
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.maps.voxels import cell_of
from beam_tracking_ros.sensing.readings import Fix, Report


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


def radiated(sine, beams, elements):
    """dB by beam, of a linear array whose beams span 90 degrees."""
    steps = np.sin(np.linspace(-np.pi / 4, np.pi / 4, beams)) - sine
    return 20 * np.log10(
        np.abs(np.exp(1j * np.pi * np.outer(steps, np.arange(elements))).mean(axis=1)) + 0.01
    )


def write_pass(path, beams, receive_beams=1, elements=16, drop=0.0):
    """A car passes 12 m north of the array, and `drop` below it."""
    with BagWriter(path) as writer:
        writer.start_drive(0, api.Site())
        for step, east in enumerate(np.linspace(-11, 11, 80), 10):
            sine = -east / np.linalg.norm((east, 12, drop))
            far_end = radiated(-sine / 2, receive_beams, receive_beams)
            powers = np.add.outer(radiated(sine, beams, elements), far_end).ravel() - 40
            writer.write(Fix(step * STEP, *map(float, enu2geodetic(east, 12, 35, *BASE_STATION))))
            writer.write(Report(step * STEP, powers.astype(np.float32)))
    return path


def fitted(bag, **options):
    api.set_up_site(bag, bag.parent / "site.yaml", **{"base_station": BASE_STATION[:2]} | options)
    return parameters_from({"params": str(bag.parent / "site.yaml")})


@pytest.mark.parametrize(
    ("beams", "receive_beams", "elements"),
    [(16, 8, 16), (32, 4, 16), (8, 8, 8), (64, 1, 16), (128, 1, 16), (32, 1, 32), (64, 1, 8)],
)
def test_beam_pairs_are_told_from_one_arrays_beams(tmp_path, beams, receive_beams, elements):
    codebook = fitted(write_pass(tmp_path / "bag", beams, receive_beams, elements)).site.codebook
    assert (codebook.beams, codebook.receive_beams) == (beams, receive_beams)
    np.testing.assert_allclose(codebook.beam_angles, np.linspace(-np.pi / 4, np.pi / 4, beams), atol=0.08)


def test_known_angles_give_the_masts_height_whatever_the_altitudes_say(tmp_path):
    rows = [f"{beam},{angle}" for beam, angle in enumerate(np.linspace(-45, 45, 64))]
    (tmp_path / "beams.csv").write_text("\n".join(["beam,angle_deg", *rows]))
    site = fitted(write_pass(tmp_path / "bag", 64, 2, drop=8), codebook_file=tmp_path / "beams.csv").site
    assert site.ground_z == pytest.approx(-8 - 1.6, abs=0.5)
    assert site.codebook.receive_beams == 2


def test_setup_can_be_told_of_the_far_end(tmp_path):
    bag = write_pass(tmp_path / "bag", 16, 4)
    (tmp_path / "far.csv").write_text("beam,angle_deg\n0,-45\n1,-15\n2,15\n3,45\n")
    options = ["setup", str(bag), "--base-station", "48.1", "11.5", "--out", str(tmp_path / "told.yaml")]
    assert CliRunner().invoke(app, [*options, "--receive-codebook", str(tmp_path / "far.csv")]).exit_code == 0
    codebook = parameters_from({"params": str(tmp_path / "told.yaml")}).site.codebook
    assert (codebook.beams, np.degrees(codebook.far_end.beam_angles).round().tolist()) == (
        16,
        [-45, -15, 15, 45],
    )
    assert fitted(bag, receive_beams=1).site.codebook.beams == 64
    with pytest.raises(api.InputError, match=r"reports of 64 values.*the far end 5"):
        fitted(bag, receive_beams=5, overwrite=True)


def test_our_own_recording_gives_back_the_drivers_topics_and_unit(tmp_path):
    def linear(_number, _frame, reading):
        return Report(reading.stamp, 10 ** (reading.powers / 10)) if isinstance(reading, Report) else reading

    topics = {"lidar/points": "/os1/points", "gnss/fix": "/fix", "imu": ""}
    rig = parameters_from({"topics": topics, "record": "day1", "site.power_unit": "linear"})
    settings = fitted(write_street_bag(tmp_path / "day1", 1, rig.full_site(), linear, lidar=True))
    assert (settings.topics, settings.site.power_unit) == (topics, "linear")


@pytest.mark.parametrize(("place", "altitude"), [(["48.1", "11.5"], 0), (["48.1", "11.5", "-20"], -20)])
def test_the_command_takes_a_base_station_with_or_without_its_altitude(tmp_path, place, altitude):
    bag, out = write_pass(tmp_path / "bag", 16), tmp_path / "site.yaml"
    assert (
        CliRunner().invoke(app, ["setup", "--base-station", *place, str(bag), "--out", str(out)]).exit_code
        == 0
    )
    assert parameters_from({"params": str(out)}).site.base_station == (48.1, 11.5, altitude)
