import os
import re
import subprocess
import time
import uuid
from pathlib import Path

import pytest
from fleet.support import ACCESS_KEY, SECRET_KEY, SITE, free_port
from synthetic import GRID, write_street_bag

from beam_tracking_ros import api
from beam_tracking_ros.api import fleet

RCLONE = Path(__file__).parents[2] / ".venv" / "s3" / "bin" / "rclone"


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    """No test may see the developer's credentials, or reach anything but this machine."""
    pytest.importorskip("s3fs", reason="the fleet needs the 'fleet' extra")
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_MAX_ATTEMPTS": "1",
        "XDG_STATE_HOME": str(tmp_path / "state"),
        "XDG_CACHE_HOME": str(tmp_path / "cache"),
        "GLOO_SOCKET_IFNAME": "lo",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    if not RCLONE.exists():
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("there is no S3 server: run scripts/install_s3_server.sh")
    folder = tmp_path_factory.mktemp("s3")
    (folder / "buckets" / "fleet").mkdir(parents=True)
    command = [RCLONE, "serve", "s3", folder / "buckets", "--addr", "127.0.0.1:0"]  # it picks a free port
    command += ["--auth-key", f"{ACCESS_KEY},{SECRET_KEY}", "--config", "", "--cache-dir", folder / "cache"]
    with (folder / "log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            while not (url := re.search(r"(http://127\.0\.0\.1:\d+)/", (folder / "log").read_text())):
                assert server.poll() is None, (folder / "log").read_text()
                time.sleep(0.05)
            yield url[1]
        finally:
            server.kill()


@pytest.fixture
def s3_store(s3_server, own_environment, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_server)
    return f"s3://fleet/{uuid.uuid4().hex}"


@pytest.fixture
def folder_store(tmp_path):
    return str(tmp_path / "store")


@pytest.fixture(params=["folder", "s3"])
def store(request):
    return request.getfixturevalue(f"{request.param}_store")


@pytest.fixture
def key(tmp_path, own_environment):
    fleet.keygen(tmp_path / "key")
    return tmp_path / "key"


@pytest.fixture
def public_key(key):
    return key.with_suffix(".pub")


@pytest.fixture(scope="session")
def bags(tmp_path_factory):
    """What two vehicles recorded on the street: positions and sweeps. Tests must not change them."""
    folder = tmp_path_factory.mktemp("bags")
    return [write_street_bag(folder / f"car{seed}", 6, SITE, seed=seed) for seed in (1, 2)]


@pytest.fixture(scope="session")
def weak_model(tmp_path_factory):
    """It has had one gradient step on another stretch of road, and has no map."""
    folder = tmp_path_factory.mktemp("weak")
    bag = write_street_bag(folder / "bag", drives=4, frames=12, seed=9, road=30.0)
    return api.train(bag, folder / "weak.beam", steps=1, sensors=[], hidden=8)


@pytest.fixture(scope="session")
def good_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    return api.train(
        write_street_bag(folder / "bag", 6, SITE, seed=8), folder / "good.beam", steps=48, hidden=8
    )


@pytest.fixture(scope="session")
def lidar_model(tmp_path_factory):
    folder, site = tmp_path_factory.mktemp("lidar"), SITE.model_copy(update={"grid": GRID})
    bag = write_street_bag(folder / "bag", 4, site, lidar=True, frames=12)
    return api.train(bag, folder / "lidar.beam", steps=1, hidden=8)


@pytest.fixture
def rig(tmp_path):
    rclpy = pytest.importorskip("rclpy", reason="the nodes need the 'ros' extra or a ROS installation")
    from nodes.harness import Rig
    from rclpy.signals import SignalHandlerOptions

    starts = not rclpy.ok()
    if starts:
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    rig = Rig(tmp_path)
    yield rig
    rig.close()
    if starts:
        rclpy.shutdown()
