from dataclasses import replace

import numpy as np
import pytest
import rig

from beam_tracking_ros import api
from beam_tracking_ros.tracking.filter.interface import STATE_SIZE
from beam_tracking_ros.tracking.filter.memory import Lesson, SiteMemory
from beam_tracking_ros.tracking.inputs.geometry import PLACE_SIZE, Course


@pytest.fixture(scope="module")
def scene():
    """Without the array's orientation, so that only the memory can tell a beam from a position."""
    scene = rig.mixed_drive(3, 15)
    return replace(scene, site={name: value for name, value in scene.site.items() if name != "array_yaw"})


def guess(link, scene, slot):
    """The first decision of a new drive, which has only the position and the site memory to go by."""
    fixes = scene.fixes[scene.fixes[:, 0] <= scene.times[slot]][-5:]
    for time, *place in fixes:
        link.fix(time + 100, *place)
    return link.decide(scene.times[slot] + 100)


def test_the_site_is_learnt_while_driving_and_kept_across_a_restart(scene, tmp_path):
    file = tmp_path / "site.memory"
    with api.LiveLink(site=scene.site, memory_file=file) as link:
        rig.drive(link, scene)
    slots = np.flatnonzero(~scene.blocked)[40::30]

    def losses(**parameters):
        links = (api.LiveLink(**{"site": scene.site} | parameters) for _ in slots)
        return [
            scene.powers[s].max() - scene.powers[s, guess(each, scene, s).beam]
            for each, s in zip(links, slots, strict=True)
        ]

    elsewhere = scene.site | {"name": "elsewhere", "base_station": [47.0, 8.0, 400.0]}
    assert np.median(losses(memory_file=file)) < 2
    assert np.median(losses()) > 6
    assert losses(memory_file=file, site=elsewhere) == losses(site=elsewhere)


def test_the_memory_does_not_grow_and_gives_way_when_the_array_is_turned(scene, tmp_path):
    link = api.LiveLink(site=scene.site, memory_file=tmp_path / "site.memory")
    rig.drive(link, scene)
    turned = replace(
        scene,
        times=scene.times + 50,
        powers=scene.powers[:, ::-1],
        fixes=scene.fixes + np.array([50, 0, 0, 0]),
    )
    fresh = rig.drive(api.LiveLink(site=scene.site), turned)
    assert rig.drive(link, turned).mean_loss < fresh.mean_loss + 0.2
    link.save()
    assert (tmp_path / "site.memory").stat().st_size < 250_000


@pytest.mark.parametrize("content", [b"my notes", None])
def test_another_kind_of_file_is_never_taken_for_a_memory(content, tmp_path):
    file = tmp_path / "mine"
    file.write_bytes(content := content or api.load_model("general").file.to_bytes())
    with pytest.raises(api.InputError, match="not a site memory"):
        api.LiveLink(memory_file=file)
    assert file.read_bytes() == content


def test_reports_at_one_bearing_all_count_when_they_are_learnt_together():
    state, ones = np.ones((2, STATE_SIZE), np.float32), np.ones((2, 1), np.float32)
    beliefs, course = np.eye(2, 8, dtype=np.float32), Course.of(np.ones((2, PLACE_SIZE), np.float32))
    memory = SiteMemory(1, 8)
    memory.learn(Lesson(state, state, ones, ones, course, beliefs, *np.zeros((3, 2, 8), np.float32)))
    np.testing.assert_allclose(memory.prior(course), np.tile(beliefs.mean(axis=0), (2, 1)), atol=0.02)
