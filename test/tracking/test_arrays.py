"""Planar arrays, beam pairs and several base stations, on the test rig."""

from dataclasses import replace

import array_rigs
import numpy as np
import pytest
import rig

from beam_tracking_ros import api
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.filter.order import filter_order
from beam_tracking_ros.tracking.lines.layout import grids_of


def beams_by_cell(**stated):
    codebook = Codebook(**stated)
    return [filter_order(codebook)[grid.cells].tolist() for grid in grids_of(codebook)]


def test_a_planar_array_is_a_grid_in_whatever_order_its_beams_are_listed():
    angles, elevations = [0.3, -0.3, 0.0, 0.0, 0.3, -0.3], [0.2, 0.0, 0.201, 0.0, 0.0, 0.199]
    assert beams_by_cell(angles=angles, elevations=elevations) == [[[1, 5], [3, 2], [4, 0]]]


def test_the_nearest_beam_fills_a_gap_in_a_short_row():
    stated = {"angles": [-0.4, 0.1, 0.4, -0.3, 0.3], "elevations": [0, 0, 0, 0.3, 0.3]}
    assert beams_by_cell(**stated) == [[[0, 3], [1, 4], [2, 4]]]


def test_pairs_and_arrays_each_get_their_axes():
    assert beams_by_cell(beams=2, receive_beams=2, receive_codebook={"beams": 2}) == [[[0, 1], [2, 3]]]
    assert beams_by_cell(angles=[0.2, -0.2, 0.2, -0.2]) == [[1, 0], [3, 2]]


@pytest.mark.parametrize("make", [array_rigs.planar, array_rigs.pairs])
def test_a_grid_is_tracked_better_than_the_same_beams_as_one_row(make):
    scene = make(2, 12)
    as_one_row = array_rigs.with_codebook(scene, beams=scene.powers.shape[1])
    ours, flat = (rig.drive(api.LiveLink(site=each.site), each, rig.TYPICAL) for each in (scene, as_one_row))
    assert ours.mean_loss < flat.mean_loss
    assert np.nanmedian(ours.loss) == 0
    assert ours.mean_probes < scene.powers.shape[1] / 6


def test_a_fixed_number_of_probes_is_shared_by_all_lines():
    scene = array_rigs.planar(2, 3)
    outcome = rig.drive(api.LiveLink(site=scene.site, feedback="probe:5"), scene, rig.TYPICAL)
    assert set(outcome.probes[1:]) == {5}


def test_a_link_hands_over_to_the_better_station_and_does_not_flutter():
    scene = array_rigs.two_stations(2, 15)
    outcome = rig.drive(api.LiveLink(site=scene.site), scene, rig.TYPICAL)
    alone = [scene.powers.max(axis=1) - half.max(axis=1) for half in np.split(scene.powers, 2, axis=1)]
    assert outcome.mean_loss < min(each.mean() for each in alone) / 2
    assert not array_rigs.undone_handovers(scene, outcome)


def test_a_station_that_hears_nothing_is_left_at_once_and_costs_few_probes():
    scene = array_rigs.two_stations(2, 5)
    powers = scene.powers.copy()
    powers[:, :64] = -85
    outcome = rig.drive(api.LiveLink(site=scene.site), replace(scene, powers=powers), rig.TYPICAL)
    assert outcome.beam[1:].min() >= 64
    assert outcome.mean_probes < 6


@pytest.mark.parametrize("make", [array_rigs.planar, array_rigs.pairs, array_rigs.two_stations])
def test_the_best_beam_alone_steers_every_line_and_array(make):
    scene = make(2, 5)
    link, losses = api.LiveLink(site=scene.site, feedback="best"), []
    for time, powers in zip(scene.times, scene.powers, strict=True):
        losses.append(powers.max() - powers[link.decide(time).beam])
        link.report(time, powers)
    assert np.mean(np.array(losses[1:]) < 1) > 0.8


@pytest.mark.parametrize("make", [array_rigs.planar, array_rigs.two_stations])
def test_a_model_trained_on_several_lines_knows_its_site(make, tmp_path):
    pytest.importorskip("torch", reason="training needs the 'train' extra")
    model = api.train(make(2, 15).write(tmp_path / "first"), tmp_path / "site.beam", steps=4)
    evaluation = api.evaluate(
        make(3, 5).write(tmp_path / "second"), [model, "general"], "none", radio="ideal"
    )
    ours, general = (each["horizons"][0]["loss_db"] for each in evaluation.results["models"].values())
    assert ours < 0.8 * general  # GNSS drifts by a beam or two between the drives
