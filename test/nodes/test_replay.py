"""Bags through the real nodes."""

import csv
import json
import signal
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from nodes.harness import (
    BEAMTRACK,
    beamtrack,
    powers_of,
    probes_of,
    recorded,
    recorded_beams,
    replay,
    rows_of,
    stamp_of,
)
from PIL import Image as Picture
from rig import mixed_drive
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Image, NavSatFix, PointCloud2
from std_msgs.msg import String
from std_srvs.srv import Trigger
from synthetic import BEAMS, GRID, STEP, street_drive, street_site, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.evaluation.replay import ModelSystem, play
from beam_tracking_ros.radio.measuring import RADIOS
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import Cloud, Fix, Report, StaticTransforms, Transform, VoxelMatrix


def assert_equals_predict(recording, bag, model, feedback, passes=1, radio="ideal"):
    table = api.predict(bag, model, feedback, recording.with_suffix(".csv"), radio=radio)
    with table.open() as file:
        rows = list(csv.DictReader(file)) * passes
    forecasts, beams = recorded(recording, "/beam_forecast", PointCloud2), recorded_beams(recording)
    assert len(forecasts) == len(beams) == len(rows) / 5 > 0
    served = [each.beam for each, _ in api.forecasts(bag, model, feedback)] if not rows[0]["served"] else []
    for index, (forecast, beam) in enumerate(zip(forecasts, beams, strict=True)):
        points, now = rows_of(forecast), rows[5 * index]
        assert stamp_of(forecast) == int(now["stamp"].replace(".", ""))
        assert beam == int(now["served"] or served[index])
        if now["served"]:
            assert probes_of(forecast) == list(map(int, now["probes"].split()))
        for horizon, row in enumerate(rows[5 * index : 5 * index + 5]):
            top = [point for point in points if point["horizon"] == horizon][:10]
            assert " ".join(str(point["beam"]) for point in top) == row["beams"]
            assert " ".join(f"{point['probability']:.5g}" for point in top) == row["probabilities"]


def test_a_bag_looped_three_times_in_lockstep_equals_predict_on_each_pass(short_bag, tmp_path):
    """Only `none` learns nothing from one pass for the next."""
    replay(short_bag, tmp_path / "out", "--model", "none", "--rate", 0, "--set", "passes=3")
    assert_equals_predict(tmp_path / "out", short_bag, "none", "adaptive", passes=3)
    forecasts = recorded(tmp_path / "out", "/beam_forecast", PointCloud2)
    reports = recorded(tmp_path / "out", "/radio/powers", Image)
    assert [np.flatnonzero(np.isfinite(powers_of(each))).tolist() for each in reports] == list(
        map(probes_of, forecasts)
    )


@pytest.mark.parametrize("radio", ["typical", "slow"])
def test_a_late_and_noisy_radio_that_is_faster_than_the_sensors_equals_predict(radio, tmp_path):
    bag = mixed_drive(seconds=4, gnss_rate=2.0).write(tmp_path / "bag")
    replay(bag, tmp_path / "out", "--rate", 0, "--radio", radio)
    assert len(recorded_beams(tmp_path / "out")) == 80
    assert_equals_predict(tmp_path / "out", bag, "general", "adaptive", radio=radio)


def test_two_arrays_with_the_radios_own_ids_equal_predict(tmp_path):
    ids = np.random.default_rng(0).permutation(BEAMS).reshape(2, -1)
    arrays = [{"name": name, "codebook": {"ids": own}} for name, own in zip("ab", ids.tolist(), strict=True)]

    def by_id(_, __, reading):
        is_report = isinstance(reading, Report)
        return Report(reading.stamp, reading.powers[np.argsort(ids.ravel())]) if is_report else reading

    bag = write_street_bag(tmp_path / "bag", 1, street_site(codebook={"arrays": arrays}), by_id)
    replay(bag, tmp_path / "out", "--model", "none", "--rate", 0)
    assert_equals_predict(tmp_path / "out", bag, "none", "adaptive")
    assert recorded_beams(tmp_path / "out")[0] == ids.flat[next(street_drive(0))[-1].powers.argmax()]


def write_awkward_bag(path):
    """A slow GNSS, a LIDAR on a static transform that drops out, and a radio with its own timing."""
    random = np.random.default_rng(3)
    stamped = []
    for index, (fix, cloud, sweep) in enumerate(street_drive(1, frames=40, lidar=True)):
        stamped += [replace(fix, stamp=fix.stamp - 7_000_000)] * (index % 2 == 0)
        lowered = replace(cloud, frame_id="mast", points=cloud.points - np.float32([0, 0, 1]))
        stamped += [lowered] * (not 12 <= index < 24)
        for half in range(2):
            powers = np.where(np.arange(BEAMS) % 2 == half, sweep.powers, np.nan)
            stamped += [Report(sweep.stamp + int(random.uniform(-0.6, 0.6) * STEP), powers)] * (index != 30)
    with BagWriter(path) as writer:
        writer.write(StaticTransforms((Transform("site", "mast", (0, 0, 1), (0, 0, 0, 1)),)))
        writer.start_drive(0, street_site(grid=GRID))
        for reading in sorted(stamped, key=lambda each: each.stamp):
            writer.write(reading)
    return path


def test_split_processes_equal_predict_on_sensors_that_disagree(street_model, tmp_path):
    bag = write_awkward_bag(tmp_path / "bag")
    result = replay(
        bag, tmp_path / "out", "--model", street_model, "--rate", 0, "--split", "--feedback", "probe:3"
    )
    assert_equals_predict(tmp_path / "out", bag, street_model, "probe:3")
    assert "unknown frame" not in result.stderr


def test_a_radio_alone_with_no_model_and_no_codebook_equals_predict(tmp_path):
    def radio_only(_, __, reading):
        return reading if isinstance(reading, Report) else None

    bag = write_street_bag(tmp_path / "bag", drives=2, site=street_site(codebook=None), change=radio_only)
    replay(bag, tmp_path / "out", "--model", "none", "--rate", 0)
    assert_equals_predict(tmp_path / "out", bag, "none", "adaptive")


def test_ready_made_matrices_reach_the_network(street_model, tmp_path):
    def as_matrix(_, frame, reading):
        if not isinstance(reading, Cloud):
            return reading
        cells = -np.random.default_rng(frame).integers(2, size=GRID.shape, dtype=np.int8)
        cells[16, 2, 3], cells[frame, 14, 1] = -2, -3
        return VoxelMatrix(reading.stamp, cells)

    bag = write_street_bag(tmp_path / "bag", drives=1, lidar=True, change=as_matrix)
    replay(bag, tmp_path / "out", "--model", street_model, "--rate", 0, "--feedback", "none")
    assert_equals_predict(tmp_path / "out", bag, street_model, "none")
    assert len(recorded(tmp_path / "out", "/fusion/voxels", Image)) == 30


@pytest.fixture(scope="module")
def scenario_5(real_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenario5")
    api.convert("deepsense", real_data / "deepsense" / "Scenario5", folder / "bag")
    return folder / "bag", api.train(folder / "bag", folder / "model.beam", drives="1-8", steps=32)


@pytest.mark.parametrize("options", [("--feedback", "best"), ("--feedback", "adaptive", "--split")])
def test_every_frame_of_deepsense_scenario_5_equals_predict(scenario_5, options, tmp_path):
    bag, model = scenario_5
    replay(bag, tmp_path / "out", "--model", model, "--rate", 0, *options)
    assert len(recorded_beams(tmp_path / "out")) == 2300
    assert_equals_predict(tmp_path / "out", bag, model, options[1])


@pytest.fixture(scope="module")
def cloudless_bag(tmp_path_factory):
    """A timed replay waits for nobody. This bag fits the queues whole; of clouds they keep only a few."""
    return write_street_bag(tmp_path_factory.mktemp("cloudless") / "bag", drives=2, frames=20, seed=5)


def test_a_timed_replay_closes_the_loop(cloudless_bag, tmp_path):
    options = ("--rate", 0.5, "--feedback", "probe:3", "--set", "max_delay=60")
    replay(cloudless_bag, tmp_path / "out", "--model", "none", *options)
    sweeps = {stamp_of(each): powers_of(each) for each in recorded(cloudless_bag, "/radio/powers", Image)}
    forecasts = recorded(tmp_path / "out", "/beam_forecast", PointCloud2)
    assert max(map(stamp_of, forecasts)) < max(sweeps) + 10**9
    # When a frame is late, the radio begins a slot, with a stamp that the bag lacks.
    assert len(set(map(stamp_of, forecasts)) & sweeps.keys()) > len(sweeps) / 2
    asked, answered = list(map(probes_of, forecasts)), set()
    for report in recorded(tmp_path / "out", "/radio/powers", Image):
        measured = np.flatnonzero(np.isfinite(powers_of(report)))
        assert (powers_of(report)[measured] == sweeps[stamp_of(report)][measured]).all()
        answered |= {stamp_of(report)} if len(measured) == 3 and measured.tolist() in asked else set()
    assert len(answered) > len(sweeps) / 2  # on a loaded machine it sweeps for longer


def test_a_timed_replay_imposes_the_noise_of_evaluate(cloudless_bag, tmp_path):
    replay(cloudless_bag, tmp_path / "out", "--rate", 4, "--radio", "slow", "--feedback", "sweep")
    system, policy = ModelSystem(api.load_model("none")), api.Policy(feedback="sweep")
    played = play(system, read_drives(cloudless_bag), policy, Conditions(RADIOS["slow"]))
    reports = map(powers_of, recorded(tmp_path / "out", "/radio/powers", Image))
    measured = [powers for powers in reports if np.isfinite(powers).any()]
    assert np.array_equal(measured, [slot.readings for slot in played])


def test_a_loop_in_simulated_time_is_recorded_pass_after_pass(cloudless_bag, tmp_path):
    settings = ("passes=2", "clock=publish", "use_sim_time=true", "max_delay=60", "rate=4", "feedback=sweep")
    replay(cloudless_bag, tmp_path / "out", "--model", "none", *(f"--set={each}" for each in settings))
    stamps = list(map(stamp_of, recorded(cloudless_bag, "/gnss/fix", NavSatFix)))
    assert list(map(stamp_of, recorded(tmp_path / "out", "/gnss/fix", NavSatFix))) == stamps * 2
    assert list(map(stamp_of, recorded(tmp_path / "out", "/beam_forecast", PointCloud2))) == stamps * 2


def test_a_sweep_recording_holds_the_inputs_and_the_site_parameters(short_bag, tmp_path):
    options = ("--rate", 0, "--feedback", "sweep", "--set", "site.array_yaw=1.25")
    replay(short_bag, tmp_path / "out", "--model", "none", *options)
    for topic, kind in (("/lidar/points", PointCloud2), ("/gnss/fix", NavSatFix), ("/radio/powers", Image)):
        assert recorded(tmp_path / "out", topic, kind) == recorded(short_bag, topic, kind)
    site = json.loads(recorded(tmp_path / "out", "/site", String)[-1].data)
    assert (site["array_yaw"], site["name"]) == (1.25, "street")


def test_sensor_nodes_in_processes_of_their_own_share_one_clock(rig, short_bag):
    # Still in its delay, the follower would take the running clock for one that it has joined late.
    rig.start_executable("gnss_node", bag=short_bag, clock="follow", delay=0.0)
    rig.start_executable("lidar_node", bag=short_bag, clock="publish", paused=True, rate=4)
    fixes, clouds, ticks = (
        rig.listen("gnss/fix", NavSatFix),
        rig.listen("lidar/points"),
        rig.listen("/clock", Clock),
    )
    rig.until(lambda: rig.node.count_subscribers("/clock") == 2)
    assert not (fixes or clouds or ticks)
    assert rig.call(Trigger, "lidar_player/resume").success
    rig.until(lambda: len(fixes) == len(clouds) == 40)
    assert fixes == recorded(short_bag, "/gnss/fix", NavSatFix)
    assert [process.wait(60) for process in rig.processes] == [0, 0]


def children_of(process):
    return Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()


def large_segments(pid):
    """The shared memory that our transport profile adds."""
    mappings = Path(f"/proc/{pid}/maps").read_text().splitlines()
    segments = {Path(line.split()[-1]) for line in mappings if "/dev/shm/fastrtps" in line}
    return [each for each in segments if each.exists() and each.stat().st_size > 2**25]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@pytest.mark.parametrize(
    ("stop", "status"), [(signal.SIGINT, 0), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_stopping_leaves_a_whole_recording_and_nothing_else(rig, short_bag, tmp_path, stop, status):
    options = ["--bag", short_bag, "--model", "none", "--loop", "--rate", "4", "--record", tmp_path / "out"]
    process = rig.spawn([*BEAMTRACK, "run", "--namespace", rig.namespace, *options])
    forecasts = rig.listen("beam_forecast")
    rig.until(lambda: len(forecasts) > 5)
    children = children_of(process)
    large = [segment for pid in children for segment in large_segments(pid)]
    process.send_signal(stop)
    assert process.wait(60) == status
    rig.until(lambda: not any(map(is_running, children)))
    assert len(children) == 2 and not any(each.exists() for each in large)
    assert len(recorded(tmp_path / "out", "/beam_forecast", PointCloud2)) > 5
    assert "Traceback" not in rig.log


def test_a_recording_is_readable_after_its_node_is_killed(rig, tmp_path, monkeypatch):
    monkeypatch.setenv("FASTDDS_BUILTIN_TRANSPORTS", "DEFAULT")  # a kill would leave our large segment behind
    rig.start(model="none", record=str(tmp_path / "out"))
    for fix, _ in street_drive(0):
        rig.send(fix)

    def fixes_on_disk():
        with Bag(tmp_path / "out") as bag:
            return sum(isinstance(reading, Fix) for reading, _ in bag.readings())

    rig.until(lambda: list(tmp_path.glob("out/*.mcap")) and fixes_on_disk() == 30)
    rig.processes[0].kill()
    rig.processes[0].wait()
    assert fixes_on_disk() == 30 and not (tmp_path / "out" / "metadata.yaml").exists()


def test_the_demo_prints_the_live_loss_and_leaves_an_animation(short_bag, street_model, tmp_path):
    result = beamtrack("demo", "--bag", short_bag, "--model", street_model, "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    sweeps = np.array(list(map(powers_of, recorded(short_bag, "/radio/powers", Image))))
    forecasts = recorded(tmp_path / "recording", "/beam_forecast", PointCloud2)
    scored = [index for index in range(40) if index % 20]
    losses = (sweeps.max(axis=1) - sweeps[range(40), recorded_beams(tmp_path / "recording")])[scored]
    probes = np.mean([len(probes_of(forecasts[index])) for index in scored])
    live = next(line for line in result.stdout.splitlines() if "live:" in line).split()
    assert (live[-4], live[-2]) == (f"{losses.mean():.3f}", f"{probes:.2f}")
    assert "repeat-last-beam" in result.stdout and "nearest-position" in result.stdout
    with Picture.open(tmp_path / "demo.gif") as animation:
        assert animation.n_frames == 20
    assert "exists" in beamtrack("demo", "--bag", short_bag, "--model", "none", "--out", tmp_path).stderr


def test_an_animation_needs_no_sensor_and_no_angles(tmp_path):
    from beam_tracking_ros.api.running import animate

    site = street_site(codebook=None, array_yaw=None)
    bag = write_street_bag(
        tmp_path / "bag", 2, site, lambda _, __, r: r if isinstance(r, Report) else None, frames=6
    )
    with Picture.open(animate(bag, tmp_path / "a.gif", "none", "sweep", drive=1)) as animation:
        assert animation.n_frames == 6


@pytest.mark.parametrize("rate", [0, 4])
def test_a_bag_of_linear_powers_is_replayed_and_recorded_in_its_own_unit(rate, tmp_path):
    def linear(number, frame, reading):
        return (
            replace(reading, powers=10 ** (reading.powers / 10)) if isinstance(reading, Report) else reading
        )

    plain, bag = write_street_bag(tmp_path / "plain", 1), write_street_bag(tmp_path / "bag", 1, change=linear)
    replay(bag, tmp_path / "out", "--rate", rate, "--radio", "typical", "--set", "site.power_unit=linear")
    (true,), (heard,) = read_drives(plain), read_drives(tmp_path / "out")
    assert np.nanmedian(np.abs(heard.powers[: len(true)] - true.powers[: len(heard)])) < 1
    assert recorded_beams(tmp_path / "out")[-1] == pytest.approx(true.best[-1], abs=3)
