from pathlib import Path

import numpy as np
import pytest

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
        ("a.csv", "beam,angle_deg\n1,0\n2,5\n", "beam 0 is missing"),
        ("a.csv", "beam,angle_deg\n0,0\n0,5\n", "beam 1 is missing"),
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
