import numpy as np
import pytest

from beam_tracking_ros.nodes.ros.parameters import flattened, parameters_from
from beam_tracking_ros.radio.codebook import Codebook

ROW = [0.4, -0.4, 0.0]
TWO_STATIONS = {
    "arrays": [
        {"name": "west", "yaw": 1.5, "codebook": {"angles": ROW, "ids": [9, 7, 8]}},
        {"position": [50, 0, 1], "codebook": {"angles": [0.2, -0.2], "elevations": [0.1, 0.3]}},
    ]
}


def test_directions_have_their_elevation():
    codebook = Codebook(
        angles=np.radians([0, 90, -90]).tolist(), elevations=np.radians([30, 0, -45]).tolist()
    )
    expected = [[0.75**0.5, 0, 0.5], [0, 1, 0], [0, -(0.5**0.5), -(0.5**0.5)]]
    np.testing.assert_allclose(codebook.directions, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "arrays"),
    [
        ({"angles": ROW * 3}, [0, 0, 0, 1, 1, 1, 2, 2, 2]),
        ({"angles": ROW + ROW[::-1]}, [0, 0, 0, 1, 1, 1]),
        ({"angles": [0, 0.3] * 4, "elevations": [0, 0, 0.2, 0.2] * 2}, [0, 0, 0, 0, 1, 1, 1, 1]),
        ({"angles": ROW * 2, "elevations": [0, 0, 0, 0.2, 0.2, 0.2]}, [0] * 6),
        ({"angles": [*ROW, 0.0]}, [0] * 4),
        ({"angles": [0, 0, 0.3, 0.3]}, [0] * 4),
        ({"angles": [0.0] * 4}, [0] * 4),
        ({"angles": np.linspace(0, 1e-3, 8).tolist()}, [0] * 8),
        ({"angles": [0, 0.3] * 2, "receive_beams": 2}, [0, 0, 0, 0, 1, 1, 1, 1]),
        ({"beams": 4, "arrays": [{}, {}]}, [0, 0, 1, 1]),
        (TWO_STATIONS, [0, 0, 0, 1, 1]),
    ],
)
def test_arrays_are_stated_or_show_as_directions_that_come_again(values, arrays):
    codebook = Codebook(**values)
    assert codebook.array_of.tolist() == arrays
    ranked = codebook.in_rank_order()
    assert ranked.array_of.tolist() == arrays and ranked.same_beams(codebook)
    assert (np.diff(ranked.ranks) >= 0).all()


def test_each_array_keeps_its_own_frame_order_and_ids():
    codebook = Codebook(**TWO_STATIONS)
    assert codebook.beam_angles.tolist() == [*ROW, 0.2, -0.2]
    assert codebook.beam_elevations.tolist() == [0, 0, 0, 0.1, 0.3]
    assert (codebook.ranks.tolist(), codebook.beam_ids.tolist()) == ([2, 0, 1, 4, 3], [9, 7, 8, 3, 4])
    shared = Codebook(kind="sector", beams=6, span=0.8, arrays=[{}, {}])
    np.testing.assert_allclose(shared.beam_angles, [-0.4, 0, 0.4] * 2)


def test_beams_at_other_elevations_are_other_beams():
    assert not Codebook(angles=ROW).same_beams(Codebook(angles=ROW, elevations=[0, 0, 0.2]))
    assert Codebook(angles=ROW).same_beams(Codebook(angles=ROW[::-1], elevations=[0, 0, 0], ids=[5, 1, 3]))


def test_a_pair_is_numbered_from_both_ends_ids():
    assert Codebook(ids=[5, 2], receive_codebook={"ids": [1, 9]}).beam_ids.tolist() == [51, 59, 21, 29]


def test_arrays_keep_their_order_as_ros_parameters():
    codebook = Codebook(arrays=[{"codebook": {"beams": 2 + number}} for number in range(12)])
    dotted = sorted(flattened({"site": {"codebook": codebook.model_dump(mode="json")}}))
    assert parameters_from(dict(dotted)).site.codebook == codebook
