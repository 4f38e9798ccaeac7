"""What a link and its supports look like after a swap."""

import numpy as np
import pytest
from fleet.support import SITE, variant
from synthetic import GRID, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.adaptation.carry_over import with_own_supports
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.link import Link


@pytest.mark.parametrize("rehearsed_at", [0, 3, 5, None])
def test_after_a_swap_the_link_is_one_that_had_the_new_model_all_along(
    bags, weak_model, good_model, rehearsed_at
):
    old, new, policy = api.load_model(weak_model), api.load_model(good_model), api.Policy(feedback="sweep")
    swapped, unbroken, drive, understudy = Link(old, policy), Link(new, policy), read_drives(bags[0])[0], None
    for index, observation in enumerate(drive.observations()):
        if index == rehearsed_at:
            understudy = swapped.understudy(new)
        if index == 6:
            swapped.swap(new, understudy)
        ours, theirs = swapped.forecast(observation), unbroken.forecast(observation)
        assert np.allclose(ours.probabilities, theirs.probabilities, atol=1e-6) == (index >= 6)
        if index:  # each report comes a frame late, and so changes what an understudy has already run
            for link in (swapped, unbroken):
                link.report(Report(int(drive.stamps[index - 1]), drive.powers[index - 1]))


def test_a_model_of_another_grid_is_refused_only_where_the_site_states_its_grid(
    weak_model, lidar_model, tmp_path
):
    taller = GRID.model_copy(update={"shape": (33, 20, 7)})
    old = api.load_model(variant(weak_model, tmp_path / "old.beam", site={"grid": taller.model_dump()}))
    new, bag = api.load_model(lidar_model), write_street_bag(tmp_path / "bag", 1, SITE, lidar=True, frames=3)

    def driven(overrides):
        link = Link(old, api.Policy())
        for observation in read_drives(bag, new.card.views, overrides, old.card.site)[0].observations():
            link.forecast(observation)
        return link

    (unstated := driven(api.Site())).swap(new)
    with pytest.raises(api.InputError, match="this site's grid"):
        (stated := driven(api.Site(grid=taller))).swap(new)
    assert (unstated.model, stated.model) == (new, old)


def map_chances(model, bag):
    """What the site's supports alone say of each frame of the first drive."""
    drive = read_drives(bag)[0]
    extractor = model.extractor(drive.site, model.card.codebook)
    return extractor(drive.motion, drive.elapsed(0.1), {})["map"][:, 0, 0], drive.best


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

    chances, best = map_chances(
        carried, write_street_bag(tmp_path / "later", site=SITE, seed=5, **other_lane)
    )
    assert np.abs(chances.argmax(axis=1) - best).mean() < 1.5
    assert len(carried.site_maps[0]) == len(new.site_maps[0]) + len(own.site_maps[0])
