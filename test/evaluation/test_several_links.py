"""A roadside LIDAR that never stops, and cars that come and go, as the nodes record them with `links`."""

import csv
from itertools import combinations

import numpy as np
import pytest
from synthetic import GRID, STEP, street_drive, street_site

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.splits import Selection, hold_out
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import SECOND, Cloud, Report

START = 1_700_000_000 * SECOND
# Each pass: its car, its first frame and its length. The first two overlap, and so do the next two.
PASSES = [("a", 10, 30), ("b", 25, 30), ("b", 100, 30), ("a", 110, 30), ("c", 200, 30), ("a", 300, 30)]


def write_links(path, passes=PASSES, roadside=True, clocks=None):
    """`clocks` gives cars a radio and nothing else, whose stamps are so many seconds off."""
    messages = []
    for frame in range(max(first + frames for _, first, frames in passes) + 30 if roadside else 0):
        cloud = Cloud(START + frame * STEP, "site", np.array([[frame % 9, 9, -2]], np.float32))
        messages.append(("", cloud, cloud.stamp))
    for number, (car, first, frames) in enumerate(passes):
        for fix, report in street_drive(number, frames, start=START + first * STEP):
            own = [Report(report.stamp + clocks[car] * SECOND, report.powers)] if clocks else [fix, report]
            messages += [(f"cars/{car}/", reading, fix.stamp) for reading in own]
    with BagWriter(path) as writer:
        writer.write(street_site(grid=GRID))
        for link, reading, time in sorted(messages, key=lambda each: each[2]):
            topic, msgtype, raw = encode(reading)
            writer.write_raw(link + topic, msgtype, raw, time)
    return path


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_links(tmp_path_factory.mktemp("links") / "bag")


def test_each_pass_is_a_drive_with_the_shared_sensors_and_overlapping_ones_are_an_episode(bag):
    drives = read_drives(bag)
    found = [(each.link, (each.stamps[0] - START) // STEP, len(each)) for each in drives]
    assert found == [(f"cars/{car}", first, frames) for car, first, frames in PASSES]
    assert [each.number for each in drives] == [0, 3, 4, 1, 5, 2]
    assert [each.episode for each in drives] == [0, 0, 1, 1, 2, 3]
    for number, drive in enumerate(drives):
        assert drive.sensors >= {"lidar", "gnss"}
        np.testing.assert_array_equal(drive.powers, [report.powers for _, report in street_drive(number)])


def test_inspect_lists_the_links_and_sees_no_ambiguity(bag):
    facts = api.inspect(bag)
    assert (facts["links"], facts["drives"], facts["problems"]) == (["cars/a", "cars/b", "cars/c"], 6, [])


def test_one_link_can_still_be_picked_and_its_drives_are_the_same(bag):
    whole = [drive.span for drive in read_drives(bag) if drive.link == "cars/b"]
    picked = read_drives(bag, topics={"gnss/fix": "/cars/b/gnss/fix"})
    assert [(drive.number, drive.span) for drive in picked] == list(enumerate(whole))


@pytest.mark.parametrize("clocks", [None, {"a": 0, "b": -500, "c": 86_400}])
def test_unbroken_traffic_is_cut_at_the_same_moments_for_every_link(tmp_path, clocks):
    passes = [("a", 0, 200), ("b", 70, 260), ("c", 150, 90)]
    drives = read_drives(write_links(tmp_path / "bag", passes, roadside=False, clocks=clocks))
    assert {drive.episode for drive in drives} == {0}
    fold = Selection.parse(fold="1/3")
    parts = [*hold_out(fold.for_learning(drives)), fold.for_testing(drives)]
    moments = [
        {stamp - (clocks or {}).get(each.link[-1], 0) * SECOND for each in part for stamp in each.stamps}
        for part in parts
    ]
    assert all(moments) and all(one.isdisjoint(other) for one, other in combinations(moments, 2))


def test_all_links_are_predicted_trained_on_and_evaluated(bag, tmp_path):
    with api.predict(bag, "general", "probe:3", tmp_path / "beams.csv", horizons=1).open() as file:
        assert sorted(int(row["drive"]) for row in csv.DictReader(file)) == sorted([*range(6)] * 30)
    pytest.importorskip("torch", reason="training needs the 'train' extra")
    model = api.train(bag, tmp_path / "links.beam", drives="0-2,5", sensors=["gnss"], steps=4)
    with pytest.raises(api.InputError, match="learnt from all"):  # b drove only beside a
        api.evaluate(bag, model, drives="3,4", radio="ideal")
    results = api.evaluate(bag, "general", fold="0/2", radio="ideal").results
    assert (results["drives"], results["episodes"]) == (3, 2)
