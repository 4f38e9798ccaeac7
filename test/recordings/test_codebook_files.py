import json
from pathlib import Path

import numpy as np
import pytest

from beam_tracking_ros import api
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.codebook_files import read_codebook

CASES = Path(__file__).parents[1] / "cases" / "codebook"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "beam,angle_deg\n2,0\n0,22.5\n1,-45\n"),
        ("a.csv", "\ufeffOur beams;\r\nAzimuth (deg);Beam ID\r\n-45;1\r\n22,5;0\r\n0;2\r\n;\r\n"),
        ("a.csv", "id,angle\n0,0.392699\n1,-0.785398\n2,0"),
        ("a.yaml", "beams:\n- {id: 1, angle_deg: -45}\n- {id: 2, angle_deg: 0}\n- {id: 0, angle_deg: 22.5}"),
        ("a.json", '{"kind": "listed", "beams": 3, "angles": [0.392699, -0.785398, 0]}'),
    ],
)
def test_beams_in_any_order_get_their_angles_and_neighbours(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    codebook = read_codebook(tmp_path / name)
    np.testing.assert_allclose(np.degrees(codebook.angles), [22.5, -45, 0], atol=1e-4)
    assert codebook.ranks.tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "beam,angle_deg\n0,0\n0,5\n", "two beams have the id 0"),
        ("a.csv", "beam,angle_deg\n-1,0\n0,5\n", "ids.0: .*greater than or equal to 0"),
        ("a.csv", "beam,angle_deg\n", "two beams or more"),
        ("a.csv", "beam,az_deg,elevation\n0,0,0\n1,5,10\n", "name it elevation_deg"),
        ("a.csv", "beam,az_deg,el_deg\n0,0,0\n1,5,100\n", "within 90 degrees"),
        ("a.csv", "beam,az_deg,el_deg\n0,0,0\n1,5,\n", "line 3: el_deg"),
        ("a.csv", "beam,az_deg,elevaton_deg\n0,0,0\n1,5,9\n", "'elevaton_deg' is not understood"),
        ("a.csv", "beam,angle,array\n0,0,a\n1,1,\n", "line 3.*needs its array"),
        ("a.csv", "beam,angle,array\n0,0,a\n1,1,a\n2,2,A\n", "array 'A' has only one beam"),
        ("a.csv", "beam,angle,array\n1,0,a\n2,1,a\n1,0,b\n2,1,b\n", "ids must differ across the link"),
        ("a.yaml", "[{beam: 0, angle: 0, elevation: 0}, {beam: 1, angle: 1}]", "entry 2 needs.*elevation"),
        ("a.csv", "beam,angle\n0,0\n1,45\n", "name it angle_deg"),
        ("a.csv", "beam,angel\n0,0\n1,1\n", "found beam, angel"),
        ("a.yaml", "- {beam: 0, angle: '1,5'}", "entry 1 needs"),
        ("a.yaml", "{kind: dft, beams: 100000}", "4096"),
    ],
)
def test_a_doubtful_codebook_is_refused(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read_codebook(tmp_path / name)


def test_a_radios_own_ids_are_kept():
    link = api.LiveLink(codebook_file=CASES / "radio_ids.csv")
    assert link.decide(1.0).probes == (1, 2, 3, 61, 62)
    link.report(1.0, {1: -75, 2: -75, 3: -62, 61: -50, 62: -62})
    decision = link.decide(1.0)
    assert decision.beam == 61
    np.testing.assert_allclose(np.degrees(decision.forecast.codebook.angles), [-40, -20, 0, 20, 40])


@pytest.mark.parametrize(("ids", "meant"), [((7, 12, 9, 10), [7, 9, 12, 10]), ((0, 0, 1, 1), [0, 1, 2, 3])])
@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_beams_are_grouped_by_their_array_with_their_elevations(tmp_path, name, ids, meant):
    header = ["Panel", "ID", "Azimuth (deg)", "Elevation [°]"]
    rows = list(zip(["front", "rear"] * 2, ids, [10, 20, 330, 40], [-5, 0, 5, 15], strict=True))
    table = "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])
    entries = json.dumps([dict(zip(header, row, strict=True)) for row in rows])
    (tmp_path / name).write_text(table if name == "a.csv" else entries, "utf-8")
    codebook = read_codebook(tmp_path / name)
    assert [array.name for array in codebook.arrays] == ["front", "rear"]
    assert (codebook.array_of.tolist(), codebook.beam_ids.tolist()) == ([0, 0, 1, 1], meant)
    np.testing.assert_allclose(np.degrees(codebook.beam_angles), [10, -30, 20, 40])
    np.testing.assert_allclose(np.degrees(codebook.beam_elevations), [-5, 5, 0, 15])


def test_a_column_that_is_left_out_is_named(tmp_path, caplog):
    (tmp_path / "a.csv").write_text("beam,angle,,width_deg\n0,0,7,12\n1,1,8,12\n")
    assert read_codebook(tmp_path / "a.csv").angles == (0, 1)
    assert "'width_deg' is not understood" in caplog.text and "(no name)" in caplog.text


def test_patterns_in_db_point_at_their_main_lobes_in_angle_and_elevation(tmp_path):
    pan, tilt = np.arange(-180, 180, 2.0), np.arange(30, -31, -2.0)
    aims = np.array([(179, 10), (-41, -13), (20, 0)])

    def lobes(angles, elevations):
        across = (pan[:, None] - angles + 180) % 360 - 180
        return -(across**2 + (tilt[:, None, None] - elevations) ** 2) / 20

    gains = np.maximum(lobes(*aims.T), lobes(aims[:, 0] + 70, 0) - 2) + 30  # a side lobe, nearly as strong
    gains[0, 0] = np.nan
    np.savez(tmp_path / "a.npz", pan_deg=pan, tilt_deg=tilt, sector=[63, 5, 9], snr=gains)
    codebook = read_codebook(tmp_path / "a.npz")
    assert codebook.ids == (63, 5, 9)
    np.testing.assert_allclose(np.degrees([codebook.angles, codebook.elevations]).T, aims, atol=0.1)
    np.savez(tmp_path / "a.npz", pan_deg=pan, tilt_deg=tilt, snr=gains.T)
    with pytest.raises(InputError, match=r"has the shape \(3, 180, 31\)"):
        read_codebook(tmp_path / "a.npz")


def test_each_of_the_talons_sectors_is_strong_where_it_is_said_to_point(real_data):
    codebook, measured = read_codebook(file := real_data / "talon/sectors.npz"), np.load(file)
    assert list(codebook.ids) == measured["sector"].tolist()
    rows = np.abs(measured["tilt"][:, None] - codebook.elevations).argmin(axis=0)
    columns = np.abs(measured["pan"][:, None] - codebook.angles).argmin(axis=0)
    below_peak = np.nanmax(measured["snr"], axis=(0, 1)) - measured["snr"][rows, columns, np.arange(36)]
    assert np.median(below_peak) < 3 and below_peak.max() < 4  # its lobes ripple, and some are hollow


def test_measured_patterns_point_at_their_main_lobes(tmp_path):
    angles, centres = np.linspace(-90, 90, 181), np.linspace(55, -55, 12)
    for beam, centre in enumerate(centres):
        np.save(tmp_path / f"beam_{beam}.npy", np.exp(-(((angles - centre) / 5) ** 2)))
    np.testing.assert_allclose(np.degrees(read_codebook(tmp_path).angles), centres, atol=1e-6)


def test_deepsenses_patterns_fall_over_about_ninety_degrees(real_data):
    angles = np.degrees(read_codebook(real_data / "deepsense/codebook_beams").angles)
    assert len(angles) == 64
    np.testing.assert_allclose(angles[1:63], np.linspace(44, -40, 62), atol=4)


def test_angles_from_0_to_360_are_the_signed_ones():
    signed, turned = (read_codebook(CASES / f"dft64_{name}.csv") for name in ("signed", "zero_to_360"))
    np.testing.assert_allclose(turned.angles, signed.angles, atol=1e-6)
    assert (turned.ranks.tolist(), turned.wraps) == (signed.ranks.tolist(), signed.wraps)


def test_a_degree_sign_in_excels_own_encoding_is_blamed_on_the_encoding(tmp_path):
    with pytest.raises(InputError, match="not UTF-8: save it as UTF-8 CSV"):
        read_codebook(CASES / "excel_ansi.csv")
    (tmp_path / "a.csv").write_text((CASES / "excel_ansi.csv").read_text("cp1252"), "utf-8")
    assert read_codebook(tmp_path / "a.csv").angles[0] == pytest.approx(-np.pi / 4)
