"""Running nodes: recording labelled frames, and taking new models."""

import shutil
import subprocess

import pytest
from fleet.faults import FAULTS
from fleet.support import BEAMTRACK, SITE, Files, beamtrack, card_of, variant, version_of
from synthetic import GRID

from beam_tracking_ros.api import fleet
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.fleet.store import Store

pytest.importorskip("rclpy", reason="the nodes need the 'ros' extra or a ROS installation")

from fleet.driving import Vehicle
from nodes.harness import new_namespace
from std_srvs.srv import Trigger

LAP = 60  # frames, there and back


def start(rig, store, public_key, model, site=SITE, split=False, **options):
    rig.start(
        split, model=str(model), store=store, public_key=str(public_key), poll_period=0.1, feedback="none",
        max_delay=60.0, site=site.model_dump(exclude_none=True), **options,
    )  # fmt: skip


@pytest.fixture(scope="module")
def outboxes(bags, tmp_path_factory):
    """What the nodes of two vehicles recorded."""
    folders = [tmp_path_factory.mktemp("outbox") for _ in bags]
    for bag, folder in zip(bags, folders, strict=True):
        options = ["--model", "none", "--feedback", "sweep", "--rate", 0, "--namespace", new_namespace()]
        result = beamtrack(
            "run", "--bag", bag, *options, "--set", "delay=0", "--set", f"record_labelled={folder}"
        )
        assert result.returncode == 0, result.stderr
    return folders


def test_two_vehicles_upload_the_cloud_trains_and_a_running_tracker_gets_better(
    store, key, public_key, outboxes, weak_model, rig, tmp_path
):
    fleet.publish(weak_model, store, key)
    start(rig, store, public_key, "none")
    for number, outbox in enumerate(outboxes):
        Store(store).create()
        fleet.upload(own := shutil.copytree(outbox, tmp_path / f"vehicle{number}"), store, delete=True)
        assert not list(own.iterdir())
    vehicle = Vehicle(rig)
    vehicle.drive_until_logged(f"now serving model stable@{version_of(weak_model)}")
    before = vehicle.drive(LAP)

    (tmp_path / "config.yaml").write_text("sensors: [gnss]")
    train = ["fleet", "train", "--store", store, "--key", key, "--steps", "48"]
    train += ["--config", tmp_path / "config.yaml"]
    with subprocess.Popen([*BEAMTRACK, *train], stdout=subprocess.PIPE, text=True) as cloud:
        vehicle.drive_until(lambda: cloud.poll() is not None)
        said = cloud.stdout.read()
    version = fleet.status(store, public_key)["channels"]["stable"]["version"]
    assert cloud.returncode == 0 and f"Published {version}" in said
    vehicle.drive_until_logged(f"now serving model stable@{version}")
    after = vehicle.drive(LAP)

    print(f"{len(vehicle.stamps)} frames; loss {before:.2f} dB, then {after:.2f} dB")
    assert vehicle.missed_nothing and after < before / 4
    fleet.pull(store, public_key, pulled := tmp_path / "pulled.beam")
    assert card_of(pulled)["training"]["comparison"]["against"] == f"stable@{version_of(weak_model)}"
    assert sum(len(read_drives(bag)) for outbox in outboxes for bag in outbox.iterdir()) == 12


def test_the_old_model_serves_through_every_fault_and_a_restart_without_the_store(
    folder_store, key, public_key, weak_model, good_model, rig, tmp_path
):
    fleet.publish(weak_model, folder_store, key)
    start(rig, folder_store, public_key, "none")
    vehicle = Vehicle(rig)
    vehicle.drive_until_logged("now serving")
    fleet.publish(good_model, folder_store, key)
    vehicle.drive_until_logged(f"now serving model stable@{version_of(good_model)}")

    for reason, spoil in FAULTS.items():
        before = rig.log.count(reason)  # two faults share a message
        spoil(folder_store, key, weak_model, tmp_path)
        vehicle.drive_until_logged(reason, before + 1)
    files = Files(folder_store)
    for pointer in reversed(files.pointers()[1:]):
        del files[pointer]
    vehicle.drive_until_logged("an old pointer is not a rollback")
    shutil.rmtree(folder_store)
    vehicle.drive_until(lambda: "there is no store" in rig.status("tracker: model updates")["message"])
    assert vehicle.drive(LAP) < 2 and vehicle.missed_nothing and rig.log.count("now serving") == 2

    rig.processes[0].terminate()
    assert rig.processes[0].wait() == 0
    start(rig, folder_store, public_key, "none")
    rig.until(lambda: f"ready: model stable@{version_of(good_model)}" in rig.log)
    assert rig.call(Trigger, "tracker/rollback").success
    rig.until(lambda: rig.log.count(f"now serving model stable@{version_of(weak_model)}") == 2)


def test_fusion_in_another_process_follows_a_model_that_needs_other_frames(
    folder_store, key, public_key, weak_model, lidar_model, rig, tmp_path
):
    site = SITE.model_copy(update={"grid": GRID})
    fleet.publish(weak_model, folder_store, key)
    start(rig, folder_store, public_key, weak_model, site, split=True)
    vehicle = Vehicle(rig, lidar=True)
    vehicle.drive(5)
    for count, model in enumerate((lidar_model, variant(lidar_model, tmp_path / "again.beam")), 1):
        fleet.publish(model, folder_store, key)
        vehicle.drive_until_logged(f"now serving model stable@{version_of(model)}")
        vehicle.drive(10 * count)
    # By the second swap the tracker has forgotten the first model, and would refuse frames made for it.
    assert vehicle.missed_nothing and "another model" not in rig.log


def test_supports_collected_live_pass_to_a_model_from_the_store(
    folder_store, key, public_key, weak_model, rig, tmp_path
):
    fleet.publish(weak_model, folder_store, key)
    supports = {"collect_supports": True, "adapt_period": 0.1, "supports_file": str(tmp_path / "supports")}
    start(rig, folder_store, public_key, weak_model, **supports)
    vehicle = Vehicle(rig)
    vehicle.drive_until_logged("now serving")
    vehicle.drive(2 * LAP)

    # With no more frames, the set can neither grow nor be collected again.
    collected = rig.call(Trigger, "tracker/save_supports").message.split()[0]
    fleet.publish(successor := variant(weak_model, tmp_path / "successor.beam"), folder_store, key)
    name = f"stable@{version_of(successor)}"
    rig.until(
        lambda: (
            rig.status("tracker").get("model") == name
            and rig.status("tracker: supports")["adapted"] == "True"
        )
    )
    assert rig.status("tracker: supports")["supports"] == collected
    adapted = vehicle.drive(LAP)

    assert rig.call(Trigger, "tracker/clear_supports").success
    bare = vehicle.drive(10)  # too few frames for a new set
    assert vehicle.missed_nothing and adapted < bare / 4
    frames = len(vehicle.stamps)
    rig.until(lambda: int(rig.status("tracker")["forecasts"]) >= frames)
    assert rig.status("tracker")["model"] == name


def test_a_secret_in_the_url_stops_the_node_before_anything_shows_it(public_key):
    result = beamtrack("run", "--set", "store=s3://name:hunter22@fleet", "--set", f"public_key={public_key}")
    assert result.returncode == 2 and "environment" in result.stderr
    assert "hunter22" not in result.stdout + result.stderr
