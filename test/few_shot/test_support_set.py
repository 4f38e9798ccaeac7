"""Supports collected from a stream of frames and sweeps."""

from dataclasses import replace

import numpy as np
import pytest
from few_shot.roadside import rig_site

from beam_tracking_ros import api
from beam_tracking_ros.adaptation.support_set import SupportSet
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.model.model import Model


@pytest.fixture(scope="module")
def model(sighted_model):
    return api.load_model(sighted_model)


@pytest.fixture(scope="module")
def drives(away_bag, model):
    return read_drives(away_bag, model.card.views)


def fed(supports, drives, measured=slice(None), lag=0):
    for drive in drives:
        reports = []
        for observation, recorded in zip(drive.observations(), drive.powers, strict=True):
            powers = np.full_like(recorded, np.nan)
            powers[measured] = recorded[measured]
            reports.append(Report(observation.stamp, powers))
            supports.see("", observation)
            if len(reports) > lag:
                supports.see("", reports.pop(0))
    supports.see("", None)
    return supports


@pytest.mark.parametrize("lag", [0, 1])
def test_each_support_is_a_frame_with_its_own_sweep_and_each_beam_keeps_its_newest(model, drives, lag):
    examples = fed(SupportSet(model, 2), drives, lag=lag).snapshot().examples
    recorded = {stamp: (d, index) for d in drives for index, stamp in enumerate(d.stamps.tolist())}
    for example in examples:
        drive, index = recorded[example.stamp]
        assert np.array_equal(example.powers, drive.powers[index])
        assert np.array_equal(example.window[0]["camera"], drive.views(index)["camera"])
    counts = np.bincount([example.powers.argmax() for example in examples])
    assert counts.max() == 2 and np.median(counts) == 2
    assert np.mean([example.stamp >= drives[2].stamps[0] for example in examples]) > 0.85


def test_probes_are_no_supports(model, drives):
    assert len(fed(SupportSet(model, 2), drives[:1], slice(10, 13))) == 0


def test_a_waiting_car_gives_no_model(model, drives, tmp_path):
    drive = drives[0]
    waiting = replace(drive, powers=drive.powers[[5] * len(drive)], spilled=[drive.spilled[5]] * len(drive))
    supports = fed(SupportSet(model, 5), [waiting])
    assert len(supports) == 4  # one a second
    assert supports.snapshot().adapted(tmp_path) is None


def test_a_saved_set_gives_the_same_model_and_it_fits_the_site(model, drives, away_bag, tmp_path):
    first, again, path = (
        fed(SupportSet(model, 5), drives[:2]).snapshot(),
        SupportSet(model, 5),
        tmp_path / "s",
    )
    first.save(path)
    again.load(path)
    file = again.snapshot().adapted(path)
    assert file.to_bytes() == first.adapted(path).to_bytes()
    chosen = [
        each.beams[0, 0] for each, _ in api.forecasts(away_bag, Model(file, "live"), "none", drives="3")
    ]
    assert np.abs(chosen - drives[3].best).mean() < 0.7


def test_general_takes_the_radios_size_from_the_sweeps_and_remembers_the_site(street_bag, tmp_path):
    general, path = api.load_model("general"), tmp_path / "s"
    fed(SupportSet(general, 3), read_drives(street_bag)[:4]).snapshot().save(path)
    (again := SupportSet(general, 3)).load(path)
    file = again.snapshot().adapted(path)
    assert file.card.codebook.size == 32 and file.card.input_signature == general.card.input_signature
    assert file.arrays["sites/0/memory/places"].sum() > len(again) / 4
    chosen = [each.beam for each, _ in api.forecasts(street_bag, Model(file, "live"), "none", drives="8")]
    assert np.abs(chosen - read_drives(street_bag)[8].best).mean() < 1.5


def test_another_site_starts_a_new_set(model, drives):
    moved = replace(drives[1].block(slice(0, 5), 0), site=rig_site("elsewhere"))
    assert len(fed(SupportSet(model, 5), [drives[0], moved])) <= 5


def test_a_foreign_or_cut_file_is_refused_by_name(model, drives, sighted_model, tmp_path):
    with pytest.raises(InputError, match=r"few-shot\.beam does not hold supports"):
        SupportSet(model, 5).load(sighted_model)
    path = tmp_path / "cut.supports"
    fed(SupportSet(model, 1), drives[:1]).snapshot().save(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"cut\.supports is damaged"):
        SupportSet(model, 5).load(path)


def test_a_newer_model_with_the_same_inputs_takes_the_set_over(model, drives, sighted_model, tmp_path):
    supports = fed(SupportSet(model, 5), drives[:1])
    successor = supports.for_model(api.load_model(sighted_model), 5)
    assert len(successor) == len(supports) > 0
    assert successor.snapshot().adapted(tmp_path).card.input_signature == model.card.input_signature
