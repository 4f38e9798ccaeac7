"""`vision_msgs/Detection2DArray` in bags."""

import cameras
import detection_bags as bags
import numpy as np
import pytest

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.recordings.codecs import decode
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.fusion import Fusion


@pytest.mark.parametrize("size_from", [bags.camera_info, None])
def test_pixels_become_shares_and_a_late_box_reaches_only_later_slots(tmp_path, size_from):
    site = api.Site(picture_size=None if size_from else (bags.WIDTH, bags.HEIGHT))
    (drive,) = read_drives(bags.write(tmp_path, size_from, lateness=0.15), overrides=site)
    assert len(drive) == len(bags.scene().times)
    arrived = drive.arrived_candidates()
    assert arrived[:2] == [[], []]
    assert sorted(arrived[2][0].places) == pytest.approx(sorted(cameras.film(bags.scene())[0][:, 0]))
    assert [candidates.stamp for (candidates,) in arrived[2:]] == pytest.approx(drive.stamps[:-2], abs=1000)


def test_the_pictures_tell_their_size():
    fusion = Fusion()
    fusion.push(decode("camera/image", *bags.packed(bags.picture(5))), 5)
    (candidates,) = fusion.push(
        decode("camera/detections", *bags.packed(bags.detections(5, [[320, 360, 128, 36]]))), 5
    )
    assert candidates.places == pytest.approx([0.25])


def test_boxes_without_a_size_are_left_out_with_one_warning(tmp_path, caplog):
    (drive,) = read_drives(bags.write(tmp_path, None))
    assert not drive.candidates and caplog.text.count("set site.picture_size") == 1


def test_evaluate_uses_the_boxes_unless_they_are_left_out(tmp_path):
    bag = bags.write(tmp_path)
    with Bag(bag) as opened:
        assert opened.topics["camera/detections"].name == "/yolo/boxes"
    seeing, blind = (
        np.mean(
            [
                each.probes.sum()
                for each, _ in api.forecasts(bag, "general", "adaptive", radio="slow", topics=topics)
            ]
        )
        for topics in ({}, {"camera/detections": ""})
    )
    assert seeing < blind


def test_a_cut_or_huge_message_is_refused():
    msgtype, raw = bags.packed(bags.detections(5, [[1, 2, 3, 4]] * 1025))
    for damaged, cause in ((raw, "1,024"), (raw[:500], "cut off"), (raw * 3, "1,048,576")):
        with pytest.raises(api.InputError, match=cause):
            decode("camera/detections", msgtype, damaged)
