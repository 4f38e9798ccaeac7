"""Pictures, clouds and radar points of a roadside, and the user's own prior, through the whole loop."""

from functools import cache

import cameras
import numpy as np
import pytest
import rig
import roadside_sensors as street

from beam_tracking_ros import api
from beam_tracking_ros.nodes.fusion.links import Intake
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.sensing.objects.clusters import ClusterDetector
from beam_tracking_ros.sensing.readings import SECOND, Candidates, Cloud, Report
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.link import Link

SEEDS = (0, 1, 2)


def stated(scene):
    return scene.site | {"array_yaw": np.pi / 2, "mounts": street.MOUNTS}


class Advised:
    """Stands in for a link, and gives it a prior around `beams`, one for each slot."""

    def __init__(self, link, beams):
        self.report, self.fix, self._link, self._beams = link.report, link.fix, link, iter(beams)

    def decide(self, time):
        self._link.prior(time, np.exp(-np.square(np.arange(64) - next(self._beams)) / 2))
        return self._link.decide(time)


@cache
def loss(source=None):
    """On the first pass that a site sees."""
    losses = []
    for seed in SEEDS:
        scene = street.passing(seed=seed)
        link, best = api.LiveLink(site=stated(scene)), scene.powers.argmax(axis=1)
        if source in ("true prior", "false prior"):
            link = Advised(link, best if source == "true prior" else (best + 25) % 64)
        elif source:
            link = street.Sensing(link, scene, source)
        losses.append(rig.drive(link, scene, rig.SLOW).mean_loss)
    return np.mean(losses)


@pytest.mark.parametrize("source", ["lidar", "radar", "true prior"])
def test_each_source_lowers_the_loss_of_the_first_pass(source):
    assert loss(source) < 0.9 * loss()


def test_a_false_prior_is_outvoted():
    assert loss("false prior") < 1.1 * loss()


def test_the_camera_tells_the_link_from_a_twin_that_has_crossed_it():
    scene = street.passing(3.2)
    link = api.LiveLink(site=stated(scene))
    rig.drive(street.Sensing(link, scene, "camera"), scene, rig.TYPICAL)
    (chosen,) = (each for each in link.candidates() if each.is_link)
    assert chosen.place == pytest.approx(cameras.boxes_of(scene.positions)[-1, 0], abs=0.03)


def test_the_link_is_told_from_the_other_car():
    scene = street.passing(3)
    link = api.LiveLink(site=stated(scene))
    rig.drive(street.Sensing(link, scene, "lidar"), scene, rig.TYPICAL)
    assert len(link.candidates()) > 1
    (chosen,) = (each for each in link.candidates() if each.is_link)
    assert chosen.range == pytest.approx(np.hypot(*scene.positions[-1]), abs=0.5)


def test_links_share_one_search_and_never_one_vehicle(monkeypatch):
    """Both links lie in one direction, where the LIDAR sees a single car. The kiosk is further away."""
    searches, search = [], ClusterDetector.boxes
    monkeypatch.setattr(
        ClusterDetector, "boxes", lambda *given, **more: searches.append(1) or search(*given, **more)
    )
    scene, model, memories = street.passing(2), api.load_model("general"), SiteMemories()
    intake = Intake(parameters_from({"site": stated(scene), "links": "cars/*"}), model.card.site)
    links = {name: Link(model, api.Policy(feedback="sweep"), memories) for name in ("cars/a", "cars/b")}
    random, claims = np.random.default_rng(0), []
    for slot, (position, powers) in enumerate(zip(scene.positions, scene.powers, strict=True)):
        stamp = (slot + 10) * SECOND // 10
        for name, link in links.items():
            link.site = intake.overrides
            link.report(report := Report(stamp, (powers + random.normal(0, 1, 64)).astype(np.float32)))
            intake.push(name, "radio/powers", report, stamp, stamp)
        frames = intake.push(
            "", "lidar/points", Cloud(stamp, "lidar", street.cloud([position])), stamp, stamp
        )
        for name, item, _ in intake.with_candidates(frames + intake.flush(), ["lidar"]):
            if isinstance(item, Candidates):
                links[name].see(item)
        for link in links.values():
            link.decide(stamp)
        claims.append(
            sum(each.is_link and each.range < 20 for link in links.values() for each in link.sightings())
        )
    assert len(searches) <= len(claims) and set(claims[3:]) == {1}


def test_an_own_model_gets_live_what_evaluate_gives_it(tmp_path):
    scene, given = street.passing(1.5), []

    def forecast(inputs):
        given.append(inputs.powers.copy())
        return np.nan_to_num(inputs.powers[:, -1], nan=-30)

    model = api.own_model("mine", forecast)
    api.evaluate(scene.write(tmp_path / "bag"), model, feedback="sweep", radio="ideal")
    offline, link = given[: len(scene.times)], api.LiveLink(site=scene.site, feedback="sweep")
    given.clear()
    link.add_model(model)
    for time, powers in zip(scene.times, scene.powers, strict=True):
        link.decide(time)
        link.report(time, powers)
    np.testing.assert_allclose(given, offline, atol=1e-3)


def test_an_own_model_decides_where_nothing_else_is_known():
    link = api.LiveLink(site={"codebook": {"beams": 32, "ids": range(131, 99, -1)}}, feedback="none")
    link.add_model(api.own_model("mine", lambda _: -np.square(np.arange(32.0) - 5)[None]))
    assert link.decide(1.0).beam == 126


@pytest.mark.parametrize(
    ("prior", "cause"),
    [([-3.0] * 8, "not logits"), ([0.5, 0.5], "not 8"), ({9: 1}, "no beam 9"), ("x", "numbers")],
)
def test_a_bad_prior_is_refused(prior, cause):
    with pytest.raises(api.InputError, match=cause):
        api.LiveLink(site={"codebook": {"beams": 8}}).prior(1.0, prior)
