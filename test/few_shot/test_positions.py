"""How every method is told which vehicle is the link; tasks of one site; and the real boxes as pictures."""

from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs the 'train' extra")
import torch

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.experiments.few_shot.boxes import drawn_bags
from beam_tracking_ros.experiments.few_shot.protocol import Protocol
from beam_tracking_ros.experiments.few_shot.track_maps import with_tracks
from beam_tracking_ros.networks.tracker.azimuth import on_track, polar_cells
from beam_tracking_ros.sensing.maps import birds_eye


def side_of_car(x, y):
    """Returns from the side that faces the array, of a car that drives along y."""
    return np.array([np.full(9, x - 0.9), y + np.linspace(-1, 1, 9), np.ones(9)])


# The fix is at (14, -6), and moves at 5 m/s along y.
@pytest.mark.parametrize(
    ("car", "is_link"),
    [((14, -5), True), ((14, 3), True), ((17.5, 0), False), ((10.5, 0), False), ((14, -11), False)],
)
def test_the_track_covers_a_car_up_to_two_seconds_ahead_in_its_lane(car, is_link):
    ours = on_track(polar_cells(64, 128), torch.tensor([[14.0, -6]]), torch.tensor([[0.0, 10]])).numpy()
    views = {"birds_eye_64": np.zeros((1, 1, 64, 64), np.uint8), "has_birds_eye_64": np.ones(1)}
    papers = with_tracks(views, np.float32([[14, -6, -2, 0, 5, 0, 0]]), 1.745)["birds_eye_64"][:, 1] / 128
    for track, draw in ((ours, birds_eye.polar_map), (papers, birds_eye.square_map)):
        weight = track[draw(side_of_car(*car), *track.shape[1:]) > 0].mean()
        assert weight > 0.9 if is_link else weight < 0.15


def test_the_track_is_drawn_where_the_camera_would_show_it():
    views = {"camera_64": np.full((2, 3, 64, 64), 7, np.uint8), "has_camera_64": np.ones(2)}
    drawn = with_tracks(views, np.float32([[20, 5, -2, 0, 5, 0, 0], [np.nan] * 7]), np.pi / 2)["camera_64"]
    columns = np.flatnonzero(drawn[0, 3, 30] == 128)
    np.testing.assert_allclose(columns[[0, -1]] + 0.5, 32 * (1 - np.array([15, 5]) / 20), atol=1)
    assert (drawn[:, :3] == 7).all() and not drawn[1, 3].any()


def test_a_sample_knows_only_the_positions_in_its_first_two_frames(home_bag):
    def speeding_up(drive):
        motion = np.zeros_like(drive.motion)
        motion[:, 1], motion[:, 4] = 0.01 * np.arange(len(drive)) ** 2, 99  # north, which is broadside
        return replace(drive, motion=motion)

    protocol = Protocol([speeding_up(each) for each in read_drives(home_bag)], 0.6, seed=0)
    frames, step = protocol.test, protocol.corpus.step
    first, second = (0.01 * (frames % 32 - back) ** 2 for back in (4, 3))
    assert (frames % 32).min() >= 4
    places = protocol.lesson.far_ends(frames)
    np.testing.assert_allclose(places[:, 0], second + 3 * (second - first), atol=1e-4)
    np.testing.assert_allclose(places[:, 3], (second - first) / step, atol=1e-3)


def test_a_task_keeps_to_one_site(home_bag, away_bag):
    protocol = Protocol([*read_drives(home_bag), *read_drives(away_bag)], 0.4, seed=0)
    tasks = protocol.test_episodes[1]
    sites = {tuple(set(protocol.corpus.site_of[np.r_[each.queries, each.supports[:, 0]]])) for each in tasks}
    assert sites == {(0,), (1,)}


def test_real_boxes_are_drawn_beside_their_own_powers(real_data, tmp_path):
    (tmp_path / "boxes").mkdir()
    (tmp_path / "position_power").symlink_to(real_data / "deepsense/position_power")
    table = tmp_path / "boxes/scenario3_boxes.csv"
    table.write_text("\n".join((real_data / "deepsense/boxes" / table.name).read_text().splitlines()[:121]))
    (bag,) = drawn_bags(tmp_path, tmp_path)

    drives = read_drives(bag, ["camera"])
    lit = np.array(
        [drive.views(index)["camera"][0].max(axis=0) for drive in drives for index in range(len(drive))]
    )
    centres = lit @ (np.arange(128) + 0.5) / 128 / lit.sum(axis=1)
    np.testing.assert_allclose(centres, np.loadtxt(table, delimiter=",", skiprows=1)[:, 2], atol=0.005)
    assert abs(np.corrcoef(centres, np.concatenate([drive.best for drive in drives]))[0, 1]) > 0.98
    table.write_text("row,x\n1,2\n")
    with pytest.raises(InputError, match="needs the columns"):
        drawn_bags(tmp_path, tmp_path)
