import csv
import zipfile
from pathlib import Path

import cv2
import h5py
import numpy as np
import pymap3d
import pytest
from recordings.made_up import SECOND, drives_of, write_pcd

from beam_tracking_ros.api.conversion import convert, inspect
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.arrays import direction_sine
from beam_tracking_ros.radio.channel import beam_powers
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.insite_paths import read_insite_paths
from beam_tracking_ros.sensing.maps.voxels import OBSTACLE, occupancy

HEADER = "Val,EpisodeID,SceneID,VehicleArrayID,VehicleName,x,y,z,rays,LOS"
BASE_STATION = np.array([746, 560, 4])


def write_table(path, episodes=2, scenes=1):
    """Two receivers, of which the first is invalid in episode 0."""
    rows = [
        f"{'I' if e == r == 0 else 'V'},{e},{s},{r},flow{r}.0,{750.25 + r},{500.5 + 10 * e + s},1.59,25,LOS=1"
        for e, s, r in np.ndindex(episodes, scenes, 2)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\r\n".join([HEADER, *rows, ""]))
    return path


def save(path, **arrays):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **arrays)


@pytest.fixture
def s008(tmp_path):
    return write_table(tmp_path / "s008/raw_data/CoordVehiclesRxPerScene_s008.csv").parents[1]


def converted(source, **options):
    result = convert("raymobtime", source, source.parent / "bag", overwrite=True, **options)
    return list(drives_of(result.bag).values()), {(skip.what, skip.count) for skip in result.skipped}


def labels_of(drives):
    return [int(np.nanargmax(report.powers)) for drive in drives for report in drive.get("radio", [])]


def site_position(drive):
    fix = drive["gnss"][0]
    return np.array(
        pymap3d.geodetic2enu(fix.latitude, fix.longitude, fix.altitude, *drive["site"].base_station)
    )


def dft_beam(azimuth, beams):
    """Where the dataset's makers say that one ray peaks."""
    return round(-beams / 2 * np.cos(azimuth)) % beams


@pytest.mark.parametrize("fields", [7, 8, 9])
def test_a_single_ray_gives_the_analytic_beam_pair(s008, fields):
    rays = np.full((1, 2, 5, 9), np.nan, np.float32)
    rays[0, :, 0] = [-80, 1e-7, 95, 60, 85, -140, 1, np.nan, 20]
    with h5py.File(s008 / "raw_data/rosslyn_mobile_60GHz_ts0.1s_V_Lidar_e1.hdf5", "w") as file:
        file["allEpisodeData"] = rays[..., :fields]
    drives, skipped = converted(s008)
    arrival = -140 - (110 if fields == 9 else 0)
    assert labels_of(drives) == [dft_beam(np.radians(60), 32) * 8 + dft_beam(np.radians(arrival), 8)] * 2
    assert skipped == {("rays", 1)}
    assert [drive["site"].episode for drive in drives] == [0, 1, 1]
    np.testing.assert_allclose(site_position(drives[2]), [751.25, 510.5, 1.59] - BASE_STATION, atol=1e-6)


def test_scans_and_pictures_go_to_their_vehicle_and_scene(s008):
    (s008 / "image_data/camera1").mkdir(parents=True)
    for run in (0, 1):
        cv2.imwrite(str(s008 / f"image_data/camera1/{run}.png"), np.full((2, 2), run, np.uint8))
        with zipfile.ZipFile(s008 / f"raw_data/scans_run{run:05}.zip", "w") as archive:
            scan = write_pcd(s008.parent / "scan.pcd", [(750, 505 + run, 2), (750, 900, 2)])
            archive.write(scan, "scans/flow1.000000.pcd")
    drives, skipped = converted(s008)
    assert [drives[n]["lidar"][0].points.tolist() for n in (0, 2)] == [[[4, -55, -2]], [[4, -54, -2]]]
    assert drives[1]["camera"][0].image == (s008 / "image_data/camera1/1.png").read_bytes()
    assert (skipped, drives[0]["site"].ground_z) == ({("scans", 1)}, -4)


def test_ready_made_voxels_are_unchanged_and_baseline_gains_follow_the_valid_rows(s008):
    cells = np.random.default_rng(0).integers(-2, 2, (2, 2, 20, 200, 10), np.int8)
    for episode in (0, 1):
        save(s008 / f"lidar_data_s008/obstacles_e_{episode}.npz", obstacles_matrix_array=cells[episode])
    gains = np.full((3, 8, 32), 0.1, complex)
    gains[[0, 1, 2], [1, 2, 3], [30, 20, 10]] = 1j
    for split, rows in (("train", [0]), ("validation", [1]), ("test", [2])):
        save(s008 / f"baseline_data/beam_output/beams_output_{split}.npz", output_classification=gains[rows])
    drives, skipped = converted(s008)
    assert (labels_of(drives), skipped) == ([30 * 8 + 1, 20 * 8 + 2, 10 * 8 + 3], set())
    np.testing.assert_array_equal(
        [drive["voxels"][0].cells for drive in drives], cells.reshape(4, 20, 200, 10)[1:]
    )
    (s008 / "baseline_data/beam_output/beams_output_train.npz").unlink()
    with pytest.raises(InputError, match="2 rows cannot be paired with the CSV's 3 valid rows"):
        converted(s008)


def test_labels_stay_with_their_rows_when_a_spreadsheet_sorted_and_saved_the_table(s008):
    table = s008 / "raw_data/CoordVehiclesRxPerScene_s008.csv"
    (s008 / "beam_test_label.csv").write_text("\ufeff7\n8\n9\n\n", encoding="utf-8")
    rows = [row.replace(",", ";").replace(".", ",") for row in table.read_text().splitlines()]
    table.write_text("\n".join(["Vehicles;;;", rows[0].upper(), *rows[:0:-1]]))
    drives, _ = converted(s008)
    assert labels_of(drives) == [7, 8, 9]
    np.testing.assert_allclose(site_position(drives[0]), [751.25, 500.5, 1.59] - BASE_STATION, atol=1e-6)


def test_a_tracking_set_gives_a_drive_for_each_receiver_of_each_episode(tmp_path):
    folder, random = tmp_path / "t001", np.random.default_rng(0)
    voxels = random.integers(-3, 1, (2, 3, 2, 6, 5, 10), np.int8)  # episode, scene, receiver
    coordinates = random.integers(0, 11, (6, 2, 2, 4, 7)).astype(float)
    gains = random.random((2, 3, 2, 64, 1))
    for tx in (1, 2):
        write_table(folder / f"CoordVehiclesRxPerScene_tx{tx}.csv", scenes=3)
        for e in (0, 1):
            save(
                folder / f"Lidar/obstacles_tx{tx}_3D/obstacles_e_{e}.npz",
                obstacles_matrix_array=voxels[e] * tx,
            )
        save(folder / f"Coord/gradient_matrix_positions_t001_tx{tx}.npz", position_matrix_array=coordinates)
        save(folder / f"Beams/Channel_array_beam_output_tx{tx}_t001.npz", channel_array=gains)
    with pytest.raises(InputError, match=r"transmitters \[1, 2\]: pick one with --transmitter"):
        converted(folder)
    drives, skipped = converted(folder, transmitter=2, base_station=(700, 500, 5))
    assert (len(drives), skipped) == (3, set())
    last = drives[-1]
    np.testing.assert_array_equal([matrix.cells for matrix in last["voxels"]], 2 * voxels[1, :, 1])
    np.testing.assert_array_equal(
        [matrix.cells[..., 0] for matrix in last["coordinates"]], coordinates[3:, 0, 1]
    )
    np.testing.assert_allclose(
        [r.powers for r in last["radio"]], 20 * np.log10(gains[1, :, 1, :, 0]), rtol=1e-5
    )
    assert np.diff([report.stamp for report in last["radio"]]).tolist() == [SECOND // 50] * 2
    np.testing.assert_allclose(site_position(last), [51.25, 10.5, -3.41], atol=1e-6)


def test_a_tracking_set_without_a_table_follows_its_labels(tmp_path):
    save(tmp_path / "t002/beam_output_t002.npz", beam_index_array=np.array([[[5, np.nan], [6, 63]]]))
    drives, _ = converted(tmp_path / "t002")
    assert [labels_of([drive]) for drive in drives] == [[5, 6], [63]]


def test_s010_clouds_give_the_datasets_own_voxels_positions_and_labels(real_data, tmp_path):
    folder = real_data / "raymobtime/s010"
    with np.load(folder / "s010_unnormalized_labels.npz") as arrays:
        rows = {name: arrays[name][::40] for name in ("POS", "LIDAR", "Y")}
    save(tmp_path / "s010/s010.npz", **rows)
    drives, _ = converted(tmp_path / "s010")
    assert labels_of(drives) == np.loadtxt(folder / "beam_test_label_columnsfirst.csv")[::40].tolist()
    for drive, position, cells in zip(drives, rows["POS"], rows["LIDAR"], strict=True):
        voxels = occupancy(drive["lidar"][0].points, np.eye(4), drive["site"].grid)
        np.testing.assert_array_equal(voxels == OBSTACLE, cells == 1)
        np.testing.assert_allclose(site_position(drive), position - BASE_STATION, atol=1e-6)


def test_the_beam_from_geometry_matches_s009s_line_of_sight_labels(real_data, tmp_path):
    folder = real_data / "raymobtime/s009"
    drives = drives_of(convert("raymobtime", folder, tmp_path / "bag").bag)
    rows = csv.DictReader((folder / "CoordVehiclesRxPerScene_s009.csv").read_text().splitlines())
    in_sight = [n for n, row in enumerate(row for row in rows if row["Val"] == "V") if row["LOS"] == "LOS=1"]
    hits = []
    for drive in map(drives.get, in_sight):
        east, north, _ = site_position(drive)
        sine = direction_sine(np.arctan2([north], [east]), drive["site"].array_yaw)
        hits.append(
            beam_powers(drive["site"].codebook, np.ones(1), sine).argmax() // 8 == labels_of([drive])[0] // 8
        )
    assert (len(drives), len(hits)) == (9638, 1473)
    assert np.mean(hits) >= 0.94


def test_insite_paths_give_the_direct_paths_beam_where_it_dominates(real_data):
    codebook, dominated = Codebook(kind="dft", beams=32), 0
    for file in real_data.glob("raymobtime/insite_paths/*/*.p2m"):
        receivers = read_insite_paths(file)
        assert [len(paths) for paths in receivers.values()] == [25] * 10
        for paths in receivers.values():
            (direct,) = (path for path in paths if path.interactions == "Tx-Rx")
            east, north, _ = direct.points[1] - direct.points[0]
            if all(direct.power >= path.power + 3 for path in paths if path is not direct):
                amplitudes = np.array([10 ** (path.power / 20) for path in paths])
                sines = direction_sine([path.departure_azimuth for path in paths], -np.pi / 2)
                # The files hold no phases; with independent ones, the paths' powers add.
                powers = beam_powers(codebook, np.diag(amplitudes), sines).sum(axis=0)
                assert powers.argmax() == dft_beam(np.arctan2(north, east), 32)
                dominated += 1
    assert dominated >= 10


def test_a_cut_or_foreign_paths_file_is_refused(tmp_path):
    path = tmp_path / "paths.p2m"
    whole = "# comment\n2\n1 0\n2 1\n-90 1e-7 0\n1 0 -90 45 1e-7 90 180 90 0\nTx-Rx\n0 0 0\n30 0 0\n"
    path.write_text(whole)
    receivers = read_insite_paths(path)
    assert (receivers[1], receivers[2][0].arrival_azimuth, receivers[2][0].phase) == ([], np.pi, np.pi / 4)
    for text, cause in ((whole[:-7], "cut off after line 8"), ("a b", "line 1")):
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            read_insite_paths(path)


def test_inspect_shows_each_receivers_strongest_path(tmp_path):
    direct = "1 0 -95 1e-7 90 180 90 0\nTx-Rx\n0 0 0\n30 0 0\n"
    reflected = "2 1 -90 2e-7 90 120 90 60\nTx-R-Rx\n0 0 0\n15 26 0\n30 0 0\n"
    text = f"3\n1 0\n2 2\n-89 1e-7 0\n{direct}{reflected}3 1\n-90 2e-7 0\n{reflected}"
    (tmp_path / "paths.p2m").write_text(text)
    receivers = inspect(tmp_path / "paths.p2m")["receivers"]
    assert [(r["paths"], r["line_of_sight"]) for r in receivers.values()] == [
        (0, False),
        (2, True),
        (1, False),
    ]
    assert list(receivers["2"]["strongest"].values()) == ["Tx-R-Rx", -90, 200, 60, 120]


def test_a_users_own_run_is_found_by_its_columns(tmp_path):
    folder = Path(__file__).parents[1] / "cases" / "raymobtime" / "own_run"
    assert convert("raymobtime", folder, tmp_path / "bag").readings == {"gnss": 3}
