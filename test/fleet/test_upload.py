"""Sending bags."""

import itertools
import os
import shutil

import pytest
from fleet.killing import killed_at
from fleet.support import Files, files_of

from beam_tracking_ros.api import fleet
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet import bags as transfer
from beam_tracking_ros.fleet.store import Store


@pytest.fixture
def bag(bags, tmp_path, monkeypatch):
    """A copy that travels in three pieces and its metadata."""
    size = max(map(len, files_of(bags[0]).values())) // 3 + 1
    monkeypatch.setattr(transfer, "PART_BYTES", size)
    monkeypatch.setenv("TEST_PART_BYTES", str(size))
    return shutil.copytree(bags[0], tmp_path / "outbox" / bags[0].name)


def test_a_bag_is_stored_once_under_whatever_name(store, bag, tmp_path):
    (first,) = fleet.upload(bag, store)
    again = fleet.upload([bag.parent, shutil.copytree(bag, tmp_path / "renamed")], store)
    assert first.sent_bytes == sum(map(len, files_of(bag).values()))
    assert [(each.outcome, each.sent_bytes) for each in again] == [("already stored", 0)] * 2
    assert Files(store).bags() == [files_of(bag)]


def test_a_kill_at_any_write_loses_nothing_and_the_next_upload_sends_the_rest(store, bag, bags):
    content, resent = files_of(bag), []
    for step in itertools.count():
        shutil.copytree(bags[0], bag, dirs_exist_ok=True)
        Store(fresh := f"{store}/{step}").create()
        killed = killed_at(step, fleet.upload, bag, fresh, delete=True)
        if not bag.exists() or files_of(bag) != content:
            assert Files(fresh).bags() == [content]
        resent.append(sum(each.sent_bytes for each in fleet.upload(bag.parent, fresh, delete=True)))
        assert Files(fresh).bags() == [content]
        assert not list(bag.parent.rglob("*.mcap"))
        if not killed:
            break
    assert resent == sorted(resent, reverse=True) and len(set(resent)) == 5


def test_delete_makes_no_store(store, bag):
    content = files_of(bag)
    with pytest.raises(InputError, match="--delete makes no store"):
        fleet.upload(bag, store, delete=True)
    files = Files(store)
    assert files_of(bag) == content and not files.system.exists(files.root)


def test_a_mistyped_bucket_is_not_created(s3_store, bag, monkeypatch):
    import s3fs

    calls, call = [], s3fs.S3FileSystem._call_s3

    async def noting(self, method, *arguments, **options):
        calls.append(method)
        if method == "put_object":  # as AWS answers; the server of these tests would make the bucket itself
            raise FileNotFoundError("The specified bucket does not exist")
        return await call(self, method, *arguments, **options)

    monkeypatch.setattr(s3fs.S3FileSystem, "_call_s3", noting)
    with pytest.raises(InputError, match="bucket does not exist"):
        fleet.upload(bag, "s3://mistyped/fleet")
    assert "put_object" in calls and "create_bucket" not in calls


@pytest.mark.parametrize(("chosen", "disabled"), [(None, True), ("false", False)])
def test_s3_may_ask_the_metadata_service_for_keys_only_if_the_user_says_so(monkeypatch, chosen, disabled):
    from botocore.utils import IMDSFetcher

    monkeypatch.delenv("AWS_EC2_METADATA_DISABLED")
    if chosen:
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", chosen)
    Store("s3://fleet/store")  # neither this nor the fetcher connects until it is used
    assert IMDSFetcher()._disabled is disabled


def test_a_file_system_like_sftp_gets_no_foreign_option_and_connects_late_and_again(bag):
    import fsspec
    from fsspec.implementations.memory import MemoryFileSystem

    connections = []

    class Connecting(MemoryFileSystem):
        protocol, store, pseudo_dirs = "connecting", {}, [""]

        def __init__(self):  # as paramiko, it refuses options that it does not know
            super().__init__()
            connections.append(self)

    fsspec.register_implementation("connecting", Connecting, clobber=True)
    store = Store("connecting://fleet")
    assert not connections
    store.create()
    connections[0].info = lambda path: 1 / 0  # the connection breaks
    with pytest.raises(InputError, match="cannot be used"):
        store.check()
    store.check()
    assert len(connections) == 2


def test_a_damaged_copy_is_repaired_before_the_bag_is_deleted(store, bag):
    content = files_of(bag)
    fleet.upload(bag, store)
    files = Files(store)
    part = files.under("parts")[0]
    files[part] = bytes(len(files[part]))
    fleet.upload(bag, store, delete=True)
    assert files.bags() == [content] and not bag.exists()


def test_a_store_that_garbles_what_it_gets_costs_no_bag(folder_store, bag, monkeypatch):
    content, write = files_of(bag), Store.write
    Store(folder_store).create()
    monkeypatch.setattr(Store, "write", lambda self, name, part: write(self, name, part[::-1]))
    (result,) = fleet.upload(bag, folder_store, delete=True)
    assert result.failed and "does not give back" in result.outcome
    assert files_of(bag) == content


def test_an_unfinished_bag_waits_until_it_is_quiet_and_is_never_deleted(folder_store, bag):
    Store(folder_store).create()
    (bag / "metadata.yaml").unlink()
    next(bag.iterdir()).touch()  # the copy is as old as the test run
    assert "still being recorded" in fleet.upload(bag.parent, folder_store, delete=True)[0].outcome
    assert fleet.status(folder_store)["bags"] == 0
    os.utime(next(bag.iterdir()), (0, 0))
    fleet.upload(bag.parent, folder_store, delete=True)
    assert Files(folder_store).bags() == [files_of(bag)]


def test_only_bags_are_sent_and_a_bad_one_fails_alone(folder_store, bag):
    content = files_of(bag)
    Store(folder_store).create()
    (bag / "notes.txt").write_text("private")
    (bag.parent / "broken.db3").write_text("no bag")
    broken, whole = fleet.upload(bag.parent, folder_store, delete=True)
    assert broken.failed and broken.bag.exists() and not whole.failed
    assert Files(folder_store).bags() == [content]
    assert files_of(bag) == {"notes.txt": b"private"}


def test_a_listing_cannot_write_outside_the_cache(folder_store, bag, tmp_path):
    fleet.upload(bag, folder_store)
    files, opened = Files(folder_store), Store(folder_store)
    (listing,) = files.under("bags")
    files[listing] = files[listing].replace(b'"car1.mcap"', b'"../../escaped.mcap"')
    with pytest.raises(InputError, match="damaged"):
        transfer.download_bag(opened, transfer.stored_bags(opened)[0], tmp_path / "downloads")
    assert not list(tmp_path.rglob("escaped.mcap"))
