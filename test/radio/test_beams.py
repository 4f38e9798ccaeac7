import numpy as np
import pytest

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.radio.arrays import direction_sine
from beam_tracking_ros.radio.channel import beam_powers
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.patterns import main_lobe_centre


@pytest.mark.parametrize(("beams", "elements"), [(8, 8), (36, 36), (64, 16), (1024, 64)])
def test_a_single_ray_peaks_at_the_analytic_dft_beam(beams, elements):
    codebook = Codebook(kind="dft", beams=beams, elements=elements)
    for azimuth in np.random.default_rng(0).uniform(0, np.pi, 50):
        sine = direction_sine([azimuth], yaw=-np.pi / 2)
        assert beam_powers(codebook, np.ones(1), sine).argmax() == round(-beams / 2 * np.cos(azimuth)) % beams


def test_dft_beams_are_the_fft_of_the_channel():
    random = np.random.default_rng(1)
    gains, sines = random.normal(size=5) + 1j * random.normal(size=5), random.uniform(-1, 1, 5)
    at_elements = np.exp(-1j * np.pi * np.outer(np.arange(16), sines)) @ gains
    powers = beam_powers(Codebook(kind="dft", beams=64, elements=16), gains, sines)
    np.testing.assert_allclose(powers, np.abs(np.fft.fft(at_elements, 64)) ** 2 / 16, atol=1e-9)


def test_an_aligned_pair_has_both_arrays_gain_and_the_documented_number():
    codebook = Codebook(kind="dft", beams=32, receive_beams=8)
    powers = beam_powers(codebook, np.ones(1), np.array([-2 * 5 / 32]), np.array([-2 * 3 / 8]))
    assert powers.argmax() == 5 * 8 + 3
    assert powers.max() == pytest.approx(32 * 8)


def test_neighbours_go_by_angle_and_wrap_only_where_the_codebook_does():
    sides = np.array([-1, 1])
    shuffled = Codebook(kind="listed", beams=4, angles=(0.2, -0.4, 0.5, -0.1))
    assert shuffled.neighbours(sides).tolist() == [[3, 2], [-1, 3], [0, -1], [1, 0]]
    assert [set(row) for row in Codebook(kind="dft", beams=8).neighbours(sides)] == [
        {(beam - 1) % 8, (beam + 1) % 8} for beam in range(8)
    ]
    assert Codebook(beams=3).neighbours(sides).tolist() == [[-1, 1], [0, 2], [1, -1]]


def test_measured_patterns_give_their_pointing():
    angles, pointing = np.linspace(-1.5, 1.5, 301), np.array([0.6, -0.3, 0.1])
    patterns = np.exp(-(((angles - pointing[:, None]) / 0.1) ** 2))
    centres = [main_lobe_centre(pattern[None], angles, np.zeros(1))[0] for pattern in patterns]
    np.testing.assert_allclose(centres, pointing, atol=0.005)


def test_planar_arrays_at_both_ends_give_the_sum_over_their_elements():
    angles, elevations = (each.ravel().tolist() for each in np.meshgrid([-0.5, 0.1, 0.6], [-0.3, 0.2]))
    far = {"angles": [0.3, -0.4], "elevations": [0.1, 0.5], "elements": 4, "element_rows": 3}
    codebook = Codebook(angles=angles, elevations=elevations, receive_codebook=far)
    departure, arrival = np.array([[0.2], [-0.1]]), np.array([[-0.3], [0.4]])

    def gain(rows, columns, angle, elevation, ray):
        off = ray[:, 0] - (np.sin(angle) * np.cos(elevation), np.sin(elevation))
        total = sum(np.exp(1j * np.pi * (y * off[0] + z * off[1])) for z, y in np.ndindex(rows, columns))
        return abs(total) ** 2 / (rows * columns)

    expected = np.outer(
        [gain(2, 3, *aim, departure) for aim in zip(angles, elevations, strict=True)],
        [gain(3, 4, *aim, arrival) for aim in zip(far["angles"], far["elevations"], strict=True)],
    )
    np.testing.assert_allclose(beam_powers(codebook, np.ones(1), departure, arrival), expected.ravel())


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"beams": 4, "kind": "listed", "angles": [-45, -15, 15, 45]}, "degrees"),
        ({"beams": 4, "kind": "listed", "angles": [0, 1]}, "2 angles for 4 beams"),
        ({"beam": 4}, "did you mean 'beams'"),
        ({"beams": 4096, "receive_beams": 8}, "over the limit"),
        ({"angles": [0, 1], "elevations": [0, 10]}, "elevations.*degrees"),
        ({"angles": [0, 1], "elevations": [0]}, "1 elevations for 2 beams"),
        ({"beams": 2, "elevations": [0, 0.1]}, "beside `angles`"),
        ({"ids": [4, 7, 4]}, "two beams have the id 4"),
        ({"beams": 3, "ids": [4, 7]}, "2 ids for 3 beams"),
        ({"beams": 9, "arrays": [{}, {}]}, "cannot share 9 beams"),
        ({"beams": 8, "arrays": [{"yaw": 90}, {}]}, "yaw is in radians"),
        ({"arrays": [{"codebook": {"beams": 4}}, {}]}, "every array a codebook"),
        ({"arrays": [{"codebook": {"ids": [1, 5]}}] * 2}, "two beams have the id 1"),
        ({"arrays": [{"codebook": {"beam": 4}}]}, "did you mean 'beams'"),
        ({"beams": 4, "receive_beams": 3, "receive_codebook": {"beams": 2}}, "the 3 receive_beams"),
    ],
)
def test_a_faulty_codebook_is_refused_with_its_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        validated(Codebook, values, "file")


def listed(*degrees):
    return Codebook(kind="listed", beams=len(degrees), angles=tuple(np.radians(degrees)))


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ((0, 30, 330, 300), (0, 30, -30, -60)),
        ((-330, 360, -30), (30, 0, -30)),
        ((0, 90, 180, 270), (0, 90, 180, -90)),
        ((-180, -90, 0, 90), (-180, -90, 0, 90)),
        ((150, 180, 210), (150, 180, 210)),
    ],
)
def test_whole_turns_are_taken_out_of_angles_unless_that_tears_a_sector(given, meant):
    np.testing.assert_allclose(np.degrees(listed(*given).turned_like().angles), meant, atol=1e-9)


def test_a_model_that_learnt_angles_up_to_360_keeps_its_order_of_beams():
    learnt = listed(0, 30, 300, 330)
    radio = listed(-30, 0, -60, 30).turned_like(learnt)
    assert radio.same_beams(learnt) and radio.ranks.tolist() == [3, 0, 2, 1]
    assert listed(-30, 0, -60, 45).turned_like(learnt) == listed(-30, 0, -60, 45)
