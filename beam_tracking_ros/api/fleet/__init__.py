"""The `fleet` commands. Only `train` needs torch."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from beam_tracking_ros.api.fleet.training import train
from beam_tracking_ros.api.options import Bags, PathLike, as_model, bag_paths
from beam_tracking_ros.common.defaults import DEFAULT_CHANNEL
from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_MODEL_BYTES
from beam_tracking_ros.common.outputs import MODEL, check_writable, whole_output
from beam_tracking_ros.fleet.bags import Upload, find_bags, stored_bags, upload_bag
from beam_tracking_ros.fleet.channels import Channel, runnable
from beam_tracking_ros.fleet.edge import Edge
from beam_tracking_ros.fleet.keys import PrivateKey, PublicKey, generate_keys
from beam_tracking_ros.fleet.pointers import Pointer
from beam_tracking_ros.fleet.store import Store, StoreError
from beam_tracking_ros.tracking.model.file import ModelFile

__all__ = ["keygen", "publish", "pull", "rollback", "status", "train", "upload", "uploads"]

_FIRST_UPLOAD = "check the URL and the mount; --delete makes no store, so begin a new one without it"


def keygen(key: PathLike) -> Path:
    """Write a private key, and give the path of its public key."""
    return generate_keys(Path(key).expanduser())


def publish(model: PathLike, store: PathLike, key: PathLike, *, channel: str = DEFAULT_CHANNEL) -> Pointer:
    """Put a model in force, without comparing it with anything."""
    signer, path = PrivateKey(key), Path(model).expanduser()
    target = Channel(Store(store), channel, signer.public)
    content = _read_model(path) if path.is_file() else as_model(model).file.to_bytes()
    runnable(content, str(model))
    target.store.create()
    return target.publish(content, signer)


def rollback(
    store: PathLike, key: PathLike, *, to: str | None = None, channel: str = DEFAULT_CHANNEL
) -> Pointer:
    """Put an earlier version in force again: `to`, or the one before."""
    signer = PrivateKey(key)
    return Channel(Store(store).check(), channel, signer.public).roll_back(signer, to)


def pull(
    store: PathLike,
    public_key: PathLike,
    out: PathLike,
    *,
    channel: str = DEFAULT_CHANNEL,
    cache: PathLike | None = None,
    overwrite: bool = False,
) -> Pointer:
    """Write the version in force to `out`. Without `overwrite` it replaces only a version of this channel."""
    out, edge = Path(out).expanduser(), Edge(store, public_key, channel, cache)
    edge.channel.store.check_outside(out)
    check_writable(out, True, MODEL, [public_key])
    if (name := edge.newest_name()) is None:
        raise InputError(
            f"the channel '{channel}' of {edge.channel.store.name} is empty: publish to it first"
        )
    release = edge.fetch(name)
    model = runnable(release.content, release.name)
    present = _read_model(out) if out.exists() and not overwrite else None
    if present is not None and present != release.content:
        if not edge.knows(present):
            raise InputError(f"{out} is not from this channel: choose another name, or pass --overwrite")
        ours, theirs = ModelFile.read(present, str(out)).card.codebook, model.card.codebook
        if ours and theirs and not ours.same_beams(theirs):
            raise InputError(
                f"refused: {release.name} is for another codebook than {out}: "
                "pass --overwrite if the radio has changed"
            )
    edge.accept(release)
    if present != release.content:
        with whole_output(out, overwrite=True) as draft:
            draft.write_bytes(release.content)
    return release.pointer


def status(store: PathLike, public_key: PathLike | None = None) -> dict[str, Any]:
    """Each channel's pointers, oldest first, and the number of bags. Only a key tells what is genuine."""
    key, opened = None if public_key is None else PublicKey.read(public_key), Store(store).check()
    channels = {name: _describe(Channel(opened, name, key)) for name in opened.names("channels")}
    return {
        "store": opened.name,
        "verified": bool(key),
        "bags": len(stored_bags(opened)),
        "channels": channels,
    }


def upload(bags: Bags, store: PathLike, *, delete: bool = False) -> list[Upload]:
    """Send bags, or folders of bags. With `delete`, each goes once its stored copy is verified."""
    return list(uploads(bags, store, delete=delete))


def uploads(bags: Bags, store: PathLike, *, delete: bool = False) -> Iterator[Upload]:
    """`upload`, one bag at a time. A bad bag fails alone."""
    found = find_bags(bag_paths(bags))
    # A store made on the spot may be a mistyped one, or the bare mount point of a disk that is not there.
    opened = Store(store).check(_FIRST_UPLOAD) if delete else Store(store).create()
    for bag in found:
        try:
            yield upload_bag(opened, bag, delete)
        except StoreError:
            raise
        except (InputError, OSError) as error:
            yield Upload(bag, str(error), failed=True)


def _describe(channel: Channel) -> dict[str, Any]:
    history, names = channel.history(), channel.pointer_names()
    in_force = bool(history) and names[-1:] == [history[-1].name]
    return {
        "version": history[-1].version if in_force else None,
        "history": [
            {"version": p.version, "action": p.action, "time": p.time, "size": p.size} for p in history
        ],
        "refused": sorted(set(names) - {pointer.name for pointer in history}),
    }


def _read_model(path: Path) -> bytes:
    check_limit(f"{path}: bytes", path.stat().st_size, MAX_MODEL_BYTES)
    return path.read_bytes()
