"""Our few-shot tracker, and supports from a bag."""

import subprocess
import sys

import numpy as np
import pytest
from few_shot.roadside import crossing_passes, rig_site, write_roadside_bag
from synthetic import ANGLES

from beam_tracking_ros import api
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.drives.sampling import balanced_sample, shots_of_each
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.tracking.site.beam_directions import fit_sines

SINES = np.sin(ANGLES)


def beams_off(bag, model, drive, feedback="none"):
    """The mean distance of the forecasts from the best beams."""
    chosen = [forecast.beams[0, 0] for forecast, _ in api.forecasts(bag, model, feedback, drives=[drive])]
    return np.abs(chosen - read_drives(bag)[drive].best).mean()


def supports_at(beams, seen):
    return np.c_[seen, np.ones(len(beams))], np.square(np.arange(32) - np.array(beams)[:, None]) * 3.0


@pytest.mark.parametrize("truth", [np.sin(ANGLES - 0.12), 0.8 * SINES, -SINES])
def test_beams_without_supports_are_placed_by_their_neighbours(truth):
    beams = np.arange(0, 32, 3)
    assert fit_sines(SINES, *supports_at(beams, truth[beams])) == pytest.approx(truth, abs=0.02)


def test_supports_that_saw_another_vehicle_do_not_bend_the_fit():
    beams = np.arange(32)
    seen = np.where(beams % 5 == 0, 0.6, np.sin(ANGLES + 0.1))
    assert fit_sines(SINES, *supports_at(beams, seen)) == pytest.approx(np.sin(ANGLES + 0.1), abs=0.005)


def test_without_supports_the_directions_stay():
    assert fit_sines(SINES, np.zeros((0, 2)), np.zeros((0, 32))) == pytest.approx(SINES)


def test_samples_thin_common_beams_first():
    best = np.r_[np.zeros(100, int), 1, 1, 2, np.full(50, 3)]
    assert np.bincount(best[shots_of_each(best, 5)]).tolist() == [5, 2, 1, 5]
    assert np.bincount(best[balanced_sample(best, 23)]).tolist() == [10, 2, 1, 10]
    assert len(balanced_sample(best, 3)) == 3


@pytest.mark.parametrize("feedback", ["none", "best", "sweep", "probe:3", "adaptive"])
def test_it_finds_the_beam_under_every_feedback(home_bag, sighted_model, feedback):
    assert beams_off(home_bag, sighted_model, 7, feedback) < 0.6


@pytest.mark.parametrize("sensor", ["camera", "lidar", "radar"])
def test_any_sensor_may_be_missing(sighted_model, tmp_path, sensor):
    assert beams_off(write_roadside_bag(tmp_path / "bag", 1, without=[sensor]), sighted_model, 0) < 1.2


@pytest.mark.parametrize("car", [0, 1])
def test_without_a_position_recent_beams_tell_two_crossing_cars_apart(sighted_model, tmp_path, car):
    with BagWriter(tmp_path / "bag") as writer:
        writer.start_drive(0, rig_site())
        for readings, reports in crossing_passes():
            for reading in (*readings, reports[car]):
                writer.write(reading)
    _, *choices = [served for _, served in api.forecasts(tmp_path / "bag", sighted_model, "adaptive")]
    misses = np.abs(choices - read_drives(tmp_path / "bag")[0].best[1:])
    assert np.mean(misses <= 1) > 0.8 and np.median(misses[-8:]) == 0


def test_the_supports_of_one_drive_do_not_outvote_a_clear_sighting(away_bag, sighted_model, tmp_path):
    adapted = api.adapt(away_bag, sighted_model, tmp_path / "away.beam", drives="0")
    assert max(beams_off(away_bag, adapted, drive) for drive in (1, 2, 3)) < 0.7


def test_two_drives_bring_up_a_turned_rig_without_torch(away_bag, sighted_model, tmp_path):
    out = tmp_path / "away.beam"
    program = "import sys; sys.modules['torch'] = None; from beam_tracking_ros.cli.main import main; main()"
    arguments = ["adapt", away_bag, "--model", sighted_model, "--out", out, "--drives", "0,1"]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)
    assert beams_off(away_bag, sighted_model, 3) > 2
    assert beams_off(away_bag, out, 3) < 0.7
    before, after = api.load_model(sighted_model), api.load_model(out)
    assert after.file.graphs == before.file.graphs
    drive = read_drives(away_bag, ["birds_eye"])[3]
    cleared = after.background(drive.site).removed_from("birds_eye", drive.views(16)["birds_eye"])
    assert np.ptp(np.nonzero(cleared)[1]) <= 1  # the car's row, without this site's wall


def test_shots_limit_the_supports_of_each_beam(away_bag, sighted_model, tmp_path):
    model = api.load_model(api.adapt(away_bag, sighted_model, tmp_path / "one.beam", shots=1, drives="0-2"))
    assert np.bincount(model.file.arrays["sites/0/losses"].argmin(axis=1)).max() == 1
    assert beams_off(away_bag, model, 3) < 0.7


def test_the_default_tracker_takes_camera_and_radar_with_a_codebook_that_runs_backwards(
    tmp_path, monkeypatch
):
    import few_shot.roadside as scene

    forwards = scene.true_powers
    monkeypatch.setattr(scene, "true_powers", lambda *place: forwards(*place)[::-1].copy())
    bag = write_roadside_bag(tmp_path / "bag", 6, rig_site(codebook=None), without=["lidar"])
    model = api.load_model(api.train(bag, tmp_path / "default.beam", drives="0-4", steps=96))
    assert model.sensors == ["camera", "radar"]
    assert beams_off(bag, model, 5) < 1.2


def test_the_default_tracker_joins_its_strips_with_the_other_sensors(tmp_path, monkeypatch):
    import few_shot.roadside as scene
    from synthetic import BASE_STATION, GRID, street_drive

    passes = scene.roadside_pass

    def with_fixes(number):
        for (fix, _), readings in zip(street_drive(number, frames=32), passes(number), strict=True):
            yield [type(fix)(readings[0].stamp, fix.latitude, fix.longitude, fix.altitude), *readings]

    monkeypatch.setattr(scene, "roadside_pass", with_fixes)
    site = rig_site(grid=GRID).model_copy(update={"base_station": BASE_STATION})
    bag = write_roadside_bag(tmp_path / "bag", 4, site)
    model = api.train(bag, tmp_path / "joint.beam", steps=2)
    adapted = api.load_model(api.adapt(bag, model, tmp_path / "adapted.beam", drives="0"))
    assert set(adapted.card.views) == {"voxel_strip", "camera", "birds_eye", "radar"}
    assert next(api.forecasts(bag, adapted, "none"))[0].probabilities.sum(axis=1) == pytest.approx(1)


def test_bad_input_is_named(away_bag, sighted_model, street_bag, tmp_path):
    out = tmp_path / "out.beam"
    with pytest.raises(InputError, match="nothing to adapt"):
        api.adapt(away_bag, "none", out)
    with pytest.raises(InputError, match="--shots"):
        api.adapt(away_bag, sighted_model, out, shots=0)
    silent = write_roadside_bag(tmp_path / "silent", 1, without=["radio"])
    with pytest.raises(InputError, match="silent has no sweeps"):
        api.adapt(silent, sighted_model, out)
    for preset in ("few-shot", "paper-few-shot"):
        with pytest.raises(InputError, match="needs a camera, a LIDAR or a radar"):
            api.train(street_bag, out, preset=preset, sensors=["gnss"])
    assert not out.exists()
