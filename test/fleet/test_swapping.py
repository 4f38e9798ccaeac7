"""What a link and its supports look like after a swap."""

from copy import copy

import numpy as np
import pytest
from fleet.support import SITE, variant
from synthetic import GRID, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.adaptation.carry_over import with_own_supports
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.nodes.tracker.model_fit import ModelFit
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link


def test_a_swap_keeps_the_belief_and_asks_for_no_new_sweep(bags, weak_model, good_model):
    link, drive = Link(api.load_model(weak_model), api.Policy(feedback="probe:3")), read_drives(bags[0])[0]
    for index, observation in zip(range(7), drive.observations(), strict=False):
        if index == 6:
            link.model = api.load_model(good_model)
        link.observe(observation)
        forecast = link.decide(observation.stamp)
        link.report(Report(observation.stamp, np.where(forecast.probes, drive.powers[index], np.nan)))
    assert forecast.probes.sum() == 3 and abs(forecast.beam - drive.best[6]) <= 2


def test_a_model_of_another_grid_is_refused_only_where_the_site_states_its_grid(weak_model, tmp_path):
    taller = GRID.model_copy(update={"shape": (33, 20, 7)})
    old = api.load_model(variant(weak_model, tmp_path / "old.beam", site={"grid": taller.model_dump()}))
    new = copy(old)
    new.card = old.card.model_copy(update={"views": {"voxels": GRID.shape}})
    frame = Observation(1, 0, 0, old.card.site, np.zeros(7), {}, {})

    def check(parameters):
        (fit := ModelFit(parameters)).observe([Delivery("", frame, 0)])
        fit.check(new, old)

    check(api.Site())
    check(api.Site(grid=GRID))
    with pytest.raises(api.InputError, match="this site's grid"):
        check(api.Site(grid=taller))


def map_probabilities(model, bag):
    """What the site's supports alone say of each frame of the first drive."""
    drive = read_drives(bag)[0]
    extractor = model.extractor(drive.site, model.card.codebook)
    return extractor(drive.motion, {}).mapped.probabilities[:, 0], drive.best


def test_a_new_model_gets_the_supports_as_if_it_had_been_adapted_itself(weak_model, good_model, tmp_path):
    elsewhere = SITE.model_copy(update={"name": "avenue", "base_station": (48.1, 11.501, 500.0)})
    bag = write_street_bag(tmp_path / "bag", 3, elsewhere)
    own = api.load_model(api.adapt(bag, weak_model, tmp_path / "own.beam"))
    carried = with_own_supports(api.load_model(good_model), own)
    direct = api.adapt(bag, good_model, tmp_path / "direct.beam")

    ours, theirs, bare = (
        np.array([forecast.probabilities for forecast, _ in api.forecasts(bag, model, "none", drives="0")])
        for model in (carried, direct, good_model)
    )
    assert np.allclose(ours, theirs, atol=1e-6) and not np.allclose(ours, bare, atol=1e-2)
    assert [site.name for site in carried.card.sites] == ["street", "avenue"]


def test_supports_join_those_of_a_model_that_knows_the_site_under_another_array_direction(
    weak_model, good_model, tmp_path
):
    other_lane = {"drives": 6, "road": 25.0}
    turned = write_street_bag(
        tmp_path / "turned", site=SITE.model_copy(update={"array_yaw": 1.2}), **other_lane
    )
    own, new = (
        api.load_model(api.adapt(turned, weak_model, tmp_path / "own.beam")),
        api.load_model(good_model),
    )
    carried = with_own_supports(new, own)

    probabilities, best = map_probabilities(
        carried, write_street_bag(tmp_path / "later", site=SITE, seed=5, **other_lane)
    )
    assert np.abs(probabilities.argmax(axis=1) - best).mean() < 1.5
    assert len(carried.site_maps[0]) == len(new.site_maps[0]) + len(own.site_maps[0])
