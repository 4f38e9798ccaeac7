"""What the animation draws, against the mirror image of the far end."""

import numpy as np
import pytest

from beam_tracking_ros.evaluation.animation import bounce

WALL = np.arange(-30, 30, 0.2) + 20j
LOW_CAR = np.arange(0, 5, 0.1) + 6j  # on the way, where it could mirror nothing to the vehicle
VEHICLE = 15 + 14j


def towards(point):
    return point / abs(point)


@pytest.mark.parametrize("turn", [1, towards(-2 + 1j)])
def test_a_beam_aimed_at_the_vehicles_mirror_image_bounces_on_the_wall(turn):
    image = 15 + 26j
    hit = bounce(0j, towards(image) * turn, VEHICLE * turn, np.r_[WALL, LOW_CAR] * turn)
    assert abs(hit - image * 20 / 26 * turn) < 1


@pytest.mark.parametrize(("aim", "cloud"), [(VEHICLE, WALL), (-5 + 20j, WALL), (15 + 26j, WALL[:0])])
def test_a_direct_beam_a_stray_one_and_one_without_a_wall_are_no_reflections(aim, cloud):
    assert bounce(0j, towards(aim), VEHICLE, cloud) is None
