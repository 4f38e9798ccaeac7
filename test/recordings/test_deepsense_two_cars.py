import shutil
from pathlib import Path

import numpy as np
import pymap3d
import pytest

from beam_tracking_ros.api.conversion import convert
from beam_tracking_ros.drives.drives import read_drives

CASE = Path(__file__).parents[1] / "cases" / "deepsense" / "v2v"
# Metres ahead and to the left of the receiver, with the beam in the middle of that side's array.
SIDES = {1: (20, 0, 32), 2: (0, -4, 96), 3: (-15, 0, 160), 4: (0, 4, 224)}


def download(folder, inner="", cells=False):
    """The receiver drives north-west at 10 m/s. In each pass, the other car keeps to one of its sides."""
    (files := folder / inner / "unit1").mkdir(parents=True)
    header = (CASE / "scenario36.csv").read_text().splitlines()[0]
    lines = [header + ",unit1_gps1_lat,unit1_gps1_lon,unit2_gps1_lat,unit2_gps1_lon" * cells]
    for n in range(16):
        ahead, left, beam = SIDES[n // 4 + 1]
        cars = (n + np.array([0, ahead + 1j * left])) * np.exp(0.75j * np.pi)
        places = np.transpose(pymap3d.enu2geodetic(cars.real, cars.imag, 0, 33.3, -111.8, 0)[:2])
        powers = np.where(np.arange(256) == beam, 1, 0.01).reshape(4, 64)
        for k, values in list(enumerate([*places, *powers]))[2 * cells :]:
            np.savetxt(files / f"{k}_{n}.txt", values)
        paths = ",".join(f"unit1/{k}_{n}.txt" for k in range(6))
        extra = "".join(f",{each:.9f}" for each in places.ravel()) * cells
        lines.append(f"{n},09-15-{n / 10:09.6f},{n // 4 + 1},{paths},{beam}{extra}")
    (folder / "scenario37.csv").write_text("\n".join(lines) + "\n")
    return folder


def bearing_errors(drive):
    """Degrees between the best beam's angle and the other car's direction, where that is known."""
    seen = drive.motion[:, 0] + 1j * drive.motion[:, 1]
    pointed = np.exp(1j * (drive.codebook.beam_angles[drive.best] + drive.site.array_yaw))
    return np.degrees(abs(np.angle(seen * pointed.conj())))[np.isfinite(seen)]


@pytest.mark.parametrize("layout", [{}, {"inner": "scenario37", "cells": True}])
def test_four_arrays_are_one_ring_and_the_other_car_is_seen_from_the_receiver(tmp_path, layout):
    result = convert("deepsense", download(tmp_path / "cars", **layout), tmp_path / "bag")
    assert [(skip.what, skip.count) for skip in result.skipped] == [("positions", 4)]  # no heading yet
    drives = read_drives(result.bag)
    assert [drive.number for drive in drives] == list(SIDES)
    for drive, (ahead, left, beam) in zip(drives, SIDES.values(), strict=True):
        assert drive.swept.all() and drive.best.tolist() == [beam] * 4
        assert drive.codebook.wraps and drive.site.name == "deepsense-37"
        assert drive.motion[-1, :2] == pytest.approx([ahead, left], abs=0.01)
        assert bearing_errors(drive).max() < 1


def test_a_missing_file_costs_only_its_own_array(tmp_path):
    (download(tmp_path / "cars") / "unit1/3_1.txt").unlink()
    result = convert("deepsense", tmp_path / "cars", tmp_path / "bag")
    assert ("powers", 1) in [(skip.what, skip.count) for skip in result.skipped]
    assert np.flatnonzero(np.isnan(read_drives(result.bag)[0].powers[1])).tolist() == list(range(64, 128))


def test_an_index_without_its_files_gives_labels(tmp_path):
    (drive,) = read_drives(convert("deepsense", CASE, tmp_path / "bag").bag)
    assert drive.bare_labels and drive.best.tolist() == [162]


def test_packed_sweeps_keep_their_times_and_a_repeated_one_loses_no_sweep(tmp_path):
    power = 0.01 + np.eye(256)[[255, 0, 1, 2, 70, 71]]
    seconds = [10.0, 10.2, 10.2, 10.3, 50.0, 50.1]
    np.savez(tmp_path / "scenario38.npz", seq_index=[9] * 4 + [13] * 2, second_of_day=seconds, power=power)
    drives = read_drives(convert("deepsense", tmp_path, tmp_path / "bag").bag)
    assert {drive.number: drive.best.tolist() for drive in drives} == {9: [255, 0, 1, 2], 13: [70, 71]}
    assert (np.diff(drives[0].stamps) / 1e9).tolist() == [0.2, 0.05, 0.05]


def test_in_scenario_36_the_best_beam_points_at_the_other_car(real_data, tmp_path):
    extract = real_data / "deepsense/scenario36"
    shutil.copy(extract / "scenario36_power.npz", tmp_path)
    header, *rows = (extract / "scenario36_positions.csv").read_text().splitlines()
    (tmp_path / "scenario36_positions.csv").write_text("\n".join([header, *rows[3000:4500], ""]))
    *driven, first, second = read_drives(convert("deepsense", tmp_path, tmp_path / "bag").bag)
    assert np.median(np.concatenate(list(map(bearing_errors, driven)))) < 5
    powers = np.load(extract / "scenario36_power.npz")["power"]
    np.testing.assert_allclose(np.r_[first.powers, second.powers], 10 * np.log10(powers), 1e-5)
