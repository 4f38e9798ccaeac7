"""Publishing, pulling and rolling back."""

import base64
import itertools
import json
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fleet.faults import FAULTS
from fleet.killing import killed_at
from fleet.support import ACCESS_KEY, SECRET_KEY, Files, beamtrack, variant, version_of

from beam_tracking_ros.api import fleet
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet.store import Store


@pytest.fixture
def versions(weak_model, tmp_path):
    return [variant(weak_model, tmp_path / f"v{number}.beam") for number in range(3)]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "vehicle.beam"


def test_rolling_back_twice_goes_two_versions_back(store, key, public_key, versions, out):
    for model in versions:
        fleet.publish(model, store, key)
    for model in reversed(versions):
        fleet.pull(store, public_key, out)
        assert out.read_bytes() == model.read_bytes()
        if model != versions[0]:
            fleet.rollback(store, key)
    with pytest.raises(InputError, match="no earlier version"):
        fleet.rollback(store, key)

    fleet.rollback(store, key, to=version_of(versions[2]))
    channel = fleet.status(store, public_key)["channels"]["stable"]
    assert channel["version"] == version_of(versions[2])
    assert [each["action"] for each in channel["history"]] == ["publish"] * 3 + ["rollback"] * 3


def test_each_fault_is_refused_with_its_reason_and_the_old_model_stays(
    store, key, public_key, versions, out, tmp_path
):
    fleet.publish(versions[0], store, key)
    fleet.pull(store, public_key, out)
    for reason, spoil in FAULTS.items():
        spoil(store, key, versions[0], tmp_path)
        with pytest.raises(InputError, match=reason):
            fleet.pull(store, public_key, out)
        assert out.read_bytes() == versions[0].read_bytes()
    fleet.publish(versions[1], store, key)
    fleet.pull(store, public_key, out)
    assert out.read_bytes() == versions[1].read_bytes()


def test_an_old_pointer_put_back_is_no_rollback(store, key, public_key, versions, out):
    for model in versions[:2]:
        fleet.publish(model, store, key)
    fleet.pull(store, public_key, out)
    files = Files(store)
    old, new = files.pointers()

    files[new] = files[old]
    with pytest.raises(InputError, match="old pointer under a new name"):
        fleet.pull(store, public_key, out)
    del files[new]
    with pytest.raises(InputError, match="older than the accepted"):
        fleet.pull(store, public_key, out)
    assert out.read_bytes() == versions[1].read_bytes()

    fleet.publish(versions[2], store, key)  # as after restoring the store from a backup
    fleet.pull(store, public_key, out)
    assert out.read_bytes() == versions[2].read_bytes()


def test_publishers_at_once_lose_nothing(store, key, public_key, versions, out, monkeypatch):
    fleet.publish(versions[0], store, key)
    all_have_read, write = threading.Barrier(2, timeout=60), Store.write

    def write_together(self, name, content):
        if name.startswith("channels/"):
            all_have_read.wait()
        write(self, name, content)

    with monkeypatch.context() as patch, ThreadPoolExecutor(2) as pool:
        patch.setattr(Store, "write", write_together)
        list(pool.map(lambda model: fleet.publish(model, store, key), versions[1:]))

    pulled = set()
    for _ in range(2):
        fleet.pull(store, public_key, out)
        pulled.add(out.read_bytes())
        fleet.rollback(store, key)
    assert pulled == {model.read_bytes() for model in versions[1:]}


def test_a_kill_at_any_write_of_publish_leaves_a_whole_version(store, key, public_key, versions, out):
    fleet.publish(versions[0], store, key)
    for step in itertools.count():
        model = variant(versions[0], out.with_name(f"next{step}.beam"))
        before = fleet.pull(store, public_key, out).version
        killed = killed_at(step, fleet.publish, model, store, key)
        assert fleet.pull(store, public_key, out).version in (before, version_of(model))
        fleet.publish(model, store, key)
        fleet.pull(store, public_key, out)
        assert out.read_bytes() == model.read_bytes()
        if not killed:
            break
    assert step >= 2


def test_a_kill_at_any_write_of_pull_leaves_a_whole_model(folder_store, key, public_key, versions, out):
    for model in versions:
        fleet.publish(model, folder_store, key)
        fleet.pull(folder_store, public_key, out)
    for step in itertools.count():
        before, model = out.read_bytes(), variant(versions[0], out.with_name(f"next{step}.beam"))
        fleet.publish(model, folder_store, key)
        killed = killed_at(step, fleet.pull, folder_store, public_key, out)
        assert out.read_bytes() in (before, model.read_bytes())
        fleet.pull(folder_store, public_key, out)
        assert out.read_bytes() == model.read_bytes()
        if not killed:
            break
    assert step >= 6


def test_the_cache_keeps_two_versions_and_rolls_back_without_a_download(
    folder_store, key, public_key, versions, out, tmp_path
):
    for model in versions:
        fleet.publish(model, folder_store, key)
        fleet.pull(folder_store, public_key, out, cache=tmp_path / "kept")
    assert {version_of(each) for each in (tmp_path / "kept").rglob("*.beam")} == set(
        map(version_of, versions[1:])
    )
    fleet.rollback(folder_store, key)
    shutil.rmtree(f"{folder_store}/models")
    fleet.pull(folder_store, public_key, out, cache=tmp_path / "kept")
    assert out.read_bytes() == versions[1].read_bytes()


def test_files_of_the_user_are_not_replaced(folder_store, key, public_key, versions):
    fleet.publish(versions[0], folder_store, key)
    before = versions[1].read_bytes(), key.read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        fleet.pull(folder_store, public_key, versions[1])
    with pytest.raises(InputError, match="exists"):
        fleet.keygen(key)
    assert (versions[1].read_bytes(), key.read_bytes()) == before


def test_what_cannot_serve_is_not_published(folder_store, key, public_key, versions, tmp_path):
    (cut := tmp_path / "cut.beam").write_bytes(versions[0].read_bytes()[:-100])
    for model, signer, reason in [
        (cut, key, "damaged"),
        ("none", key, "knows no site"),
        (versions[0], public_key, "private key"),
    ]:
        with pytest.raises(InputError, match=reason):
            fleet.publish(model, folder_store, signer)
    with pytest.raises(InputError, match="there is no store"):
        fleet.status(folder_store)


def test_a_store_of_a_later_release_is_left_alone(folder_store, key, versions):
    fleet.publish(versions[0], folder_store, key)
    files = Files(folder_store)
    files["store.json"] = b'{"format": 2}'
    with pytest.raises(InputError, match=r"newer format 2.*upgrade"):
        fleet.publish(versions[1], folder_store, key)
    assert len(files.pointers()) == 1


@pytest.mark.skipif(not shutil.which("openssl"), reason="it needs the openssl command")
def test_openssl_verifies_a_pointer_as_documented(folder_store, key, public_key, versions, tmp_path):
    fleet.publish(versions[0], folder_store, key)
    files = Files(folder_store)
    envelope = json.loads(files[files.pointers()[0]])
    compact = json.dumps(envelope["pointer"], sort_keys=True, separators=(",", ":"))
    (tmp_path / "message").write_text(f"beamtrack channel pointer\n{compact}")
    (tmp_path / "signature").write_bytes(base64.b64decode(envelope["signature"]))
    command = f"openssl pkeyutl -verify -rawin -pubin -inkey {public_key.name} -in message -sigfile signature"
    assert subprocess.run(command.split(), cwd=tmp_path, capture_output=True).returncode == 0
    assert key.stat().st_mode & 0o077 == 0


def test_the_commands_of_a_vehicle_need_no_torch(folder_store, key, public_key, versions, bags, out):
    fleet.publish(versions[0], folder_store, key)
    without_torch = (
        "import sys; sys.modules['torch'] = None; from beam_tracking_ros.cli.main import main; main()"
    )
    for command, said in [
        (["pull", "--public-key", public_key, "--out", out], version_of(versions[0])),
        (["upload", bags[0]], "stored"),
        (["status"], "Signatures were not checked"),
    ]:
        arguments = [sys.executable, "-c", without_torch, "fleet", *command, "--store", folder_store]
        result = subprocess.run(arguments, capture_output=True, text=True)
        assert result.returncode == 0 and said in result.stdout, result.stderr


def test_credentials_are_never_shown(s3_store, s3_server, key, versions, monkeypatch):
    with pytest.raises(InputError, match="environment") as in_url:
        fleet.status(f"s3://{ACCESS_KEY}:{SECRET_KEY}@fleet/prefix")
    with pytest.raises(InputError, match="environment") as in_query:
        fleet.status(f"{s3_server}/fleet?token={SECRET_KEY}")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "a-mistaken-secret")
    denied = beamtrack("fleet", "publish", versions[0], "--store", s3_store, "--key", key)
    assert denied.returncode == 2 and len(denied.stderr.splitlines()) == 1 and "credentials" in denied.stderr
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://user:endpoint-secret@127.0.0.1:not-a-port")
    with pytest.raises(InputError) as in_endpoint:
        fleet.status(s3_store)

    shown = f"{in_url.value} {in_query.value} {denied.stdout} {denied.stderr} {in_endpoint.value}"
    assert not any(
        secret in shown for secret in (ACCESS_KEY, SECRET_KEY, "mistaken-secret", "endpoint-secret")
    )
