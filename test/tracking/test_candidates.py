"""A detector's boxes, through `LiveLink`, against the same drives without a camera."""

from functools import cache

import array_rigs
import cameras
import numpy as np
import pytest
import rig

from beam_tracking_ros import api

SECONDS = 30.0
SOME = [[0.5, 0.5, 0.1, 0.1]]


@cache
def clear_drive(seed):
    """Trucks are left out: their blockages would outweigh all that a camera can gain or cost."""
    return rig.scene_along(rig.mixed_route(seed, SECONDS)[0], seed=seed, rate=10, gnss_rate=0)


@cache
def outcome(seed, kind=None, delay=0):
    scene = clear_drive(seed)
    link = api.LiveLink(site=scene.site)
    link = cameras.Filmed(link, scene, cameras.film(scene, kind), delay) if kind else link
    return rig.drive(link, scene, rig.SLOW)


def mean(figure, *camera):
    return np.mean([getattr(outcome(seed, *camera), figure) for seed in (0, 1, 2)])


def first_guess(link, east, time=5000.0):
    """Beams between the best one for a car seen at `east` and a new drive's first, before any report."""
    place = np.array([[east, rig.NEAR_LANE]])
    link.detections(time, cameras.boxes_of(place))
    best = rig.scene_along(place.repeat(20, axis=0)).powers[0].argmax()
    return abs(link.decide(time).beam - best)


def taught(**parameters):
    scene = clear_drive(0)
    link = api.LiveLink(site=scene.site, **parameters)
    rig.drive(cameras.Filmed(link, scene, cameras.film(scene)), scene, rig.SLOW)
    return link


@pytest.mark.parametrize("delay", [0, 2])
def test_boxes_among_other_traffic_lower_the_loss_with_no_more_probes(delay):
    assert mean("mean_loss", "honest", delay) < mean("mean_loss")
    assert mean("mean_probes", "honest", delay) <= mean("mean_probes")


@pytest.mark.parametrize("kind", ["lies", "turned", "stops"])
def test_a_bad_camera_costs_under_a_tenth(kind):
    assert mean("mean_loss", kind) < 1.1 * mean("mean_loss")


def test_a_camera_that_sees_nothing_changes_no_decision():
    scene = clear_drive(0)
    link = cameras.Filmed(api.LiveLink(site=scene.site), scene, [[]] * len(scene.times))
    assert np.array_equal(rig.drive(link, scene, rig.SLOW).beam, outcome(0).beam)


def test_the_map_outlasts_the_drive_and_a_restart(tmp_path):
    with taught(memory_file=tmp_path / "memory") as link:
        assert first_guess(link, -7) <= 3
    restarted = api.LiveLink(site=clear_drive(0).site, memory_file=tmp_path / "memory")
    assert first_guess(restarted, -7) <= 3 and first_guess(restarted, 6, 5010.0) <= 3


def test_a_camera_that_was_turned_is_learnt_anew():
    link = taught()
    scene = rig.scene_along(rig.mixed_route(3, 70)[0], rate=10, gnss_rate=0)
    turn = np.radians(15)
    rig.drive(cameras.Filmed(link, scene, cameras.boxes_of(scene.positions, turn)[:, None]), scene, rig.SLOW)
    link.detections(5000.0, cameras.boxes_of(scene.positions[:1], turn))
    assert abs(link.decide(5000.0).beam - scene.powers[0].argmax()) <= 3


def test_boxes_tell_the_azimuth_of_a_planar_array():
    scene = array_rigs.planar(seconds=SECONDS, rate=10, gnss_rate=0)
    link = api.LiveLink(site=scene.site)
    rig.drive(cameras.Filmed(link, scene, cameras.film(scene)), scene, rig.TYPICAL)
    link.detections(5000.0, cameras.boxes_of(scene.positions[:1]))
    angles = scene.site["codebook"]["angles"]
    assert abs(angles[link.decide(5000.0).beam] - angles[scene.powers[0].argmax()]) < np.radians(10)


@pytest.mark.parametrize(
    ("boxes", "cause"),
    [
        ([[320, 240, 50, 40]], "not pixels"),
        (SOME[0], r"shape \(n, 4\)"),
        ([[0.5, 0.5, 0.1]], r"shape \(n, 4\)"),
        ("boxes", "must be numbers"),
        (SOME * 1025, "1,024"),
    ],
)
def test_bad_boxes_are_refused_and_the_link_goes_on(boxes, cause):
    link = api.LiveLink(site={"codebook": {"beams": 8}})
    with pytest.raises(api.InputError, match=cause):
        link.detections(1.0, boxes)
    for time, odd in ((1.0, SOME * 1024), (0.9, [[np.nan] * 4]), (1e6, SOME), (1.05, [[0, 0, 0, 0]])):
        link.detections(time, odd)
        link.report(1.0, np.arange(8.0) - 60)
        assert np.isfinite(link.decide(1.1).forecast.probabilities).all()
