import csv
import shutil
from pathlib import Path

import cv2
import numpy as np
import pymap3d
import pytest
import scipy.io
from recordings.made_up import SECOND, drives_of, write_ply

from beam_tracking_ros.api.conversion import convert
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives

CASES = Path(__file__).parents[1] / "cases" / "deepsense"
HEADER = "index,unit1_pwr_60ghz,unit1_loc,unit2_loc,unit1_beam,seq_index,time_stamp[UTC]"
TIMES = ["23-59-59-900", "00-00-00-0", "00-00-00-83", "00-00-01-0", "00-00-01-100", "00-00-01-200"]


@pytest.fixture
def scenario(tmp_path):
    """Passes 4 and 5, of three samples each. Sample n has its best beam at 10 + n."""
    folder = tmp_path / "scenario31"
    for unit in ("unit1", "unit2"):
        (folder / unit).mkdir(parents=True)
    (folder / "unit1/loc.txt").write_text("33.42\r\n-111.93\r\n\r\n")
    lines = [HEADER]
    for n, time in enumerate(TIMES):
        np.savetxt(folder / f"unit1/power_{n}.txt", np.where(np.arange(64) == 10 + n, 1.0, 0.01))
        np.savetxt(folder / f"unit2/loc_{n}.txt", [33.4201 + n * 1e-6 + n // 3 * 1e-4, -111.93])
        lines.append(
            f"{n + 1},./unit1/power_{n}.txt,./unit1/loc.txt,./unit2/loc_{n}.txt,"
            f"{11 + n},{4 + n // 3},['{time}']"
        )
    (folder / "scenario31.csv").write_text("\n".join(lines) + "\n")
    return folder


def edit(scenario, change):
    index = scenario / "scenario31.csv"
    index.write_bytes(change(index.read_text()).encode())


def add_column(scenario, name, pattern):
    cells = [name, *(pattern.format(n) for n in range(6))]
    edit(scenario, lambda text: "".join(f"{a},{b}\n" for a, b in zip(text.splitlines(), cells, strict=True)))


def converted(source, **options):
    result = convert("deepsense", source, source.parent / "bag", overwrite=True, **options)
    return drives_of(result.bag), {(skip.what, skip.count) for skip in result.skipped}


def best_beams(drives):
    return {n: [int(np.nanargmax(report.powers)) for report in drive["radio"]] for n, drive in drives.items()}


def test_passes_become_drives_with_their_own_steps_and_a_gap_between(scenario):
    drives, skipped = converted(scenario)
    assert (best_beams(drives), skipped) == ({4: [10, 11, 12], 5: [13, 14, 15]}, set())
    steps = np.diff([report.stamp for drive in drives.values() for report in drive["radio"]]) / SECOND
    assert steps.tolist() == [0.1, 0.083, 3.0, 0.1, 0.1]
    assert drives[4]["radio"][0].powers[9:12].tolist() == [-20, 0, -20]
    site = drives[5]["site"]
    assert (site.name, site.episode, site.base_station) == ("deepsense-31", 5, (33.42, -111.93, 0))


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text.replace(",", "\t").upper(),
        lambda text: text.replace("/", "\\"),
        lambda text: "Scenario 31, day,,,,,\n,,,,,,\n" + text.replace("\n", "\n\n") + ",,,,,,",
        lambda text: text.replace(",", " , ").replace("seq_index", "Seq Index"),
        lambda text: "\n".join([HEADER, *text.splitlines()[:0:-1]]),
        lambda text: text.replace(",4,", ",4.0,").replace("\n", ",\n"),
    ],
)
def test_an_index_saved_another_way_gives_the_same_drives(scenario, change):
    edit(scenario, change)
    drives, skipped = converted(scenario)
    assert (best_beams(drives), skipped) == ({4: [10, 11, 12], 5: [13, 14, 15]}, set())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            "unit1_pwr_60ghz",
            "unit1_pwr_60gz",
            "unknown column 'unit1_pwr_60gz'; did you mean 'unit1_pwr_60ghz'",
        ),
        (",5,", ",five,", "line 5: seq_index is 'five'"),
        ("['00-00-01-0']", "0.0000115", "line 5: .* not a time"),
        (HEADER, "", "no header row"),
    ],
)
def test_a_wrong_index_is_refused_and_no_bag_appears(scenario, old, new, cause):
    edit(scenario, lambda text: text.replace(old, new))
    with pytest.raises(InputError, match=f"scenario31.csv.*{cause}"):
        converted(scenario)
    assert [path.name for path in scenario.parent.iterdir()] == ["scenario31"]


def test_an_incomplete_download_converts_with_counts_and_no_label_points_at_a_nan(scenario):
    powers = np.loadtxt(scenario / "unit1/power_0.txt")
    powers[[10, 20]] = np.nan, 0.5  # the index's label is the NaN
    np.savetxt(scenario / "unit1/power_0.txt", powers)
    np.savetxt(scenario / "unit1/power_1.txt", powers[:40])
    np.savetxt(scenario / "unit1/power_3.txt", powers * np.nan)
    (scenario / "unit2/loc_4.txt").unlink()
    add_column(scenario, "unit1_rgb", "./unit1/camera/{}.jpg")
    edit(scenario, lambda text: text + "7,./unit1/pow")
    drives, skipped = converted(scenario)
    assert best_beams(drives) == {4: [20, 12], 5: [14, 15]}
    assert skipped == {("powers", 1), ("positions", 1), ("pictures", 6), ("rows", 1)}


def test_labels_stand_in_where_there_are_no_power_files(scenario):
    for path in scenario.glob("unit1/power_*"):
        path.unlink()
    drives, _ = converted(scenario)
    assert best_beams(drives) == {4: [10, 11, 12], 5: [13, 14, 15]}
    assert np.isfinite(drives[4]["radio"][0].powers).sum() == 1


def test_camera_scans_and_radar_are_converted_and_cut_files_are_skipped(scenario):
    cube = (np.arange(4 * 5 * 3).reshape(4, 5, 3) * 1j).astype(np.complex64)  # antenna, sample, chirp
    for n in range(6):
        cv2.imwrite(str(scenario / f"unit1/{n}.jpg"), np.full((8, 8, 3), 40 * n, np.uint8))
        write_ply(scenario / f"unit1/{n}.ply", [(n, 1, 2), (3, 4, 5)])
        np.save(scenario / f"unit1/{n}.npy", cube)
    for column, suffix in (("unit1_rgb", "jpg"), ("unit1_lidar", "ply"), ("unit1_radar", "npy")):
        add_column(scenario, column, f"./unit1/{{}}.{suffix}")
        cut = scenario / f"unit1/5.{suffix}"
        cut.write_bytes(cut.read_bytes()[:-6])
    drives, skipped = converted(scenario)
    assert skipped == {("pictures", 1), ("scans", 1), ("radar cubes", 1)}
    drive = drives[4]
    assert drive["camera"][1].image == (scenario / "unit1/1.jpg").read_bytes()
    assert drive["lidar"][2].points.tolist() == [[2, 1, 2], [3, 4, 5]]
    np.testing.assert_array_equal(drive["radar"][0].iq[2 * 3 + 1], cube[2, :, 1])
    assert {drive[sensor][0].frame_id for sensor in ("camera", "lidar", "radar")} == set(drive["site"].mounts)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("column", ["unit1_lidar", "unit1_lidar_SCR"])
def test_two_dimensional_scans_and_matlab_radar(scenario, column, order):
    scipy.io.savemat(scenario / "unit1/scan.mat", {"data": np.array([[0, 5], [np.pi / 2, 7]])[:, ::order]})
    scipy.io.savemat(scenario / "unit1/radar.mat", {"data": np.ones((4, 6, 2), complex)})
    add_column(scenario, column, "./unit1/scan.mat")
    add_column(scenario, "unit1_radar", "./unit1/radar.mat")
    drive = converted(scenario)[0][4]
    np.testing.assert_allclose(drive["lidar"][0].points, [[5, 0, 0], [0, 7, 0]], atol=1e-6)
    assert drive["radar"][0].iq.shape == (8, 6)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("angles", [np.linspace(-np.pi, np.pi, 216), np.linspace(2 * np.pi, 0, 460)])
@pytest.mark.parametrize("farthest", [0, 3, 40])
def test_a_scans_columns_are_told_apart_whatever_its_ranges(scenario, order, angles, farthest):
    ranges = np.random.default_rng(0).uniform(-farthest, farthest, len(angles)).clip(0)
    scipy.io.savemat(scenario / "unit1/scan.mat", {"data": np.column_stack([angles, ranges][::order])})
    add_column(scenario, "unit1_lidar", "./unit1/scan.mat")
    x, y, _ = converted(scenario)[0][4]["lidar"][0].points.T
    np.testing.assert_allclose(x + 1j * y, ranges * np.exp(1j * angles), atol=1e-4)


def case(name, tmp_path):
    return drives_of(convert("deepsense", CASES / name, tmp_path / "bag").bag)


def seconds_of(drive):
    return [(report.stamp - drive["radio"][0].stamp) / SECOND for report in drive["radio"]]


def test_an_index_in_a_subfolder_finds_its_files_above(tmp_path):
    drives = case("index_in_subfolder/future-1/scenario18_series.csv", tmp_path)
    assert best_beams(drives) == {1: [11, 12], 2: [13, 14]}


def test_a_series_columns_are_known_by_their_paths(tmp_path):
    drives = case("series_x_y", tmp_path)
    assert best_beams(drives) == {1: [11, 12, 13], 2: [12, 13, 14]}
    assert [fix.stamp for fix in drives[2]["gnss"]] == [report.stamp for report in drives[2]["radio"][:2]]


def test_one_repeated_time_leaves_the_others_real(tmp_path):
    drives = case("one_repeated_time", tmp_path)
    assert best_beams(drives) == {1: [11, 12, 13, 14, 15]}
    assert seconds_of(drives[1]) == pytest.approx([0, 0.092, 0.184, 0.976, 1.068], abs=1e-3)


def test_a_missing_time_leaves_the_others_real(scenario):
    edit(scenario, lambda text: text.replace("['23-59-59-900']", "").replace("['00-00-01-100']", ""))
    drives, _ = converted(scenario)
    assert best_beams(drives) == {4: [10, 11, 12], 5: [13, 14, 15]}
    assert [seconds_of(drive) for drive in drives.values()] == [[0, 0.092, 0.175], [0, 0.092, 0.2]]


def test_microseconds_without_leading_zeros_keep_their_order(tmp_path):
    drives = case("short_microseconds", tmp_path)
    assert best_beams(drives) == {1: [11, 12, 13, 14, 15]}
    assert seconds_of(drives[1])[3] == pytest.approx(0.276129)


def test_a_folder_finds_its_one_subfolder_of_indexes_and_lists_several(tmp_path):
    download = shutil.copytree(CASES / "index_in_subfolder", tmp_path / "download")
    assert best_beams(converted(download)[0]) == {1: [11, 12], 2: [13, 14]}
    shutil.copytree(download / "future-1", download / "future-5")
    with pytest.raises(InputError, match="indexes in future-1, future-5: name one"):
        converted(download)
    assert best_beams(converted(download / "future-5")[0]) == {1: [11, 12], 2: [13, 14]}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("scenario41.csv", "index,unit1_pwr1,unit3_rgb", "scenarios 40 and 41, with distributed"),
        ("Scenario43/all.csv", "frame,iq", "scenarios 42 to 44, on indoor"),
        ("train.csv", "scenario,x1_unique_index,y1_unit1_overall-beam", "challenge's windows are not"),
    ],
)
def test_a_family_that_is_not_read_is_refused_by_name(tmp_path, name, text, cause):
    index = tmp_path / "download" / name
    index.parent.mkdir(parents=True)
    index.write_text(text + "\n")
    for source in (index, tmp_path / "download"):
        with pytest.raises(InputError, match=cause):
            converted(source)


def test_the_drone_keeps_its_height(scenario):
    for n in range(5):
        (scenario / f"unit2/height_{n}.txt").write_text(f"{100 + 10 * n}\n")  # feet
    add_column(scenario, "unit2_height", "./unit2/height_{}.txt")
    _, skipped = converted(scenario)
    first, _ = read_drives(scenario.parent / "bag")
    assert first.motion[:, 2] == pytest.approx([30.48, 33.53, 36.58], abs=0.01)
    assert skipped == {("heights", 1)}


def test_the_task_layout_is_ordered_by_file_number_and_cut_at_the_jump(scenario):
    rows = [f"./unit2/loc_{n}.txt,./unit1/power_{n}.txt" for n in (4, 0, 2, 5, 1, 3)]
    edit(scenario, lambda _: "\n".join(["unit2_loc_1,unit1_pwr_1", *rows]))
    drives, _ = converted(scenario)
    assert best_beams(drives) == {1: [10, 11, 12], 2: [13, 14, 15]}
    assert "made up" in drives[1]["site"].note


@pytest.mark.parametrize("labelled", [True, False])
def test_challenge_windows_are_drives_and_overlapping_ones_one_episode(scenario, labelled):
    for n in range(12):
        np.save(scenario / f"unit1/{n}.npy", np.full((4, 2, 2), n, np.complex64))
    lines = [
        "index," + "".join(f"unit1_radar_{k}," for k in range(1, 6)) + "unit2_loc_1,unit2_loc_2,unit1_loc"
    ]
    for row, (first, position) in enumerate([(0, 0), (1, 1), (7, 4)], 1):
        cubes = "".join(f"unit1/{first + k}.npy," for k in range(5))
        lines.append(f"{row},{cubes}unit2/loc_{position}.txt,unit2/loc_{position + 1}.txt,unit1/loc.txt")
    labels = [",unit1_beam", ",64", ",1", ",9"] if labelled else [""] * 4
    edit(scenario, lambda _: "\n".join(map("".join, zip(lines, labels, strict=True))))
    drives, _ = converted(scenario)
    assert [drive["site"].episode for drive in drives.values()] == [0, 0, 1]
    cubes = drives[2]["radar"]
    assert [cube.iq[0, 0] for cube in cubes] == [1, 2, 3, 4, 5]
    assert [fix.stamp for fix in drives[2]["gnss"]] == [cube.stamp for cube in cubes[:2]]
    assert [report.stamp for report in drives[2].get("radio", [])] == [cubes[-1].stamp] * labelled
    if labelled:
        assert best_beams(drives) == {1: [63], 2: [0], 3: [8]}


def test_the_source_is_never_overwritten(scenario):
    (scenario / "metadata.yaml").touch()
    with pytest.raises(InputError, match="would replace the source"):
        convert("deepsense", scenario / "scenario31.csv", scenario, overwrite=True)


def test_scenario_5_is_the_same_from_arrays_task_files_and_index(real_data, tmp_path):
    data = real_data / "deepsense"
    indexes = sorted(data.glob("index_csv/scenario5_*.csv"))
    sources = [
        (data / "position_power", {"scenario": 5}),
        (data / "Scenario5", {}),
        (data / "Scenario5/development_dataset", {"index": indexes}),
    ]
    arrays, *others = (
        drives_of(convert("deepsense", source, tmp_path / "bag", overwrite=True, **options).bag)
        for source, options in sources
    )
    rows = [row for path in indexes for row in csv.DictReader(path.read_text().splitlines())]
    official = {}
    for row in sorted(rows, key=lambda row: int(row["index"])):
        official.setdefault(int(row["seq_index"]), []).append(int(row["unit1_beam_index"]) - 1)
    assert best_beams(arrays) == official
    for drives in others:
        assert best_beams(drives) == official
        for number, drive in drives.items():
            np.testing.assert_allclose(
                [fix.latitude for fix in drive["gnss"]],
                [fix.latitude for fix in arrays[number]["gnss"]],
                rtol=1e-10,
            )


def test_the_codebook_turns_the_same_way_as_the_vehicle(real_data, tmp_path):
    with pytest.raises(InputError, match="scenarios 1, 3, 5, 8, 9: pick one with --scenario"):
        convert("deepsense", real_data / "deepsense/position_power", tmp_path / "bag")
    source = real_data / "deepsense/position_power/scenario1_unit2_loc_1-2422.npy"
    drives = drives_of(convert("deepsense", source, tmp_path / "bag").bag)
    site = drives[1]["site"]
    fixes = np.array([(fix.latitude, fix.longitude) for drive in drives.values() for fix in drive["gnss"]])
    east, north, _ = pymap3d.geodetic2enu(*fixes.T, 0, *site.base_station)
    bearings = np.angle((east + 1j * north) / np.mean(east + 1j * north))
    angles = site.codebook.beam_angles[np.concatenate(list(best_beams(drives).values()))]
    assert np.polyfit(angles, bearings, 1)[0] == pytest.approx(1, abs=0.15)


def test_the_fixed_links_runs_are_drives(real_data, tmp_path):
    shutil.copy(real_data / "deepsense/scenario17/scenario17_power_blockage.npz", tmp_path)
    result = convert("deepsense", tmp_path, tmp_path / "bag")
    assert (result.drives, result.readings) == (11, {"radio": 9522})
