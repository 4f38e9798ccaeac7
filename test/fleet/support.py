"""What the fleet's tests share."""

import hashlib
import io
import json
import socket
import subprocess
import sys
import zipfile
from pathlib import Path

from synthetic import street_site

# The array's stated direction is off by six beams, so that only what a model has learnt here can help it.
SITE = street_site(array_yaw=1.88)
ACCESS_KEY, SECRET_KEY = "fleet-test-access", "fleet/test+secret"
BEAMTRACK = [sys.executable, "-m", "beam_tracking_ros.cli.main"]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def beamtrack(*arguments):
    return subprocess.run([*BEAMTRACK, *map(str, arguments)], capture_output=True, text=True, timeout=250)


def torchrun(*arguments, restarts=0):
    """The command for two workers on this machine."""
    place = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    launcher = [sys.executable, "-m", "torch.distributed.run", *place, f"--max-restarts={restarts}"]
    return [*launcher, *map(str, arguments)]


def version_of(model):
    return hashlib.sha256(Path(model).read_bytes()).hexdigest()[:12]


def card_of(model):
    with zipfile.ZipFile(model) as archive:
        return json.loads(archive.read("card.json"))


def variant(model, path, **changes):
    """A copy of a model file with other values in its card."""
    card = card_of(model) | {"training": {"copy": Path(path).name}} | changes
    with zipfile.ZipFile(model) as source, zipfile.ZipFile(packed := io.BytesIO(), "w") as copy:
        for name in source.namelist():
            copy.writestr(name, json.dumps(card) if name == "card.json" else source.read(name))
    Path(path).write_bytes(packed.getvalue())
    return Path(path)


class Files:
    """A store as anybody with write access sees it, without our own code."""

    def __init__(self, url):
        import fsspec

        self.system, self.root = fsspec.core.url_to_fs(
            url, use_listings_cache=False, skip_instance_cache=True
        )

    def __getitem__(self, name):
        return self.system.cat_file(f"{self.root}/{name}")

    def __setitem__(self, name, content):
        self.system.pipe_file(f"{self.root}/{name}", content)

    def __delitem__(self, name):
        self.system.rm_file(f"{self.root}/{name}")

    def under(self, folder):
        paths = self.system.ls(f"{self.root}/{folder}", detail=False)
        return sorted(f"{folder}/{name}" for path in paths if not (name := Path(path).name).startswith("."))

    def pointers(self):
        return self.under("channels/stable")

    def bags(self):
        """Each stored bag's files, put together from their pieces."""
        manifests = [json.loads(self[name]) for name in self.under("bags")]
        return [
            {name: b"".join(self[f"parts/{part}"] for part in parts) for name, parts in each["files"].items()}
            for each in manifests
        ]


def files_of(bag):
    return {file.name: file.read_bytes() for file in Path(bag).iterdir()}


def force(store, key, content):
    """Sign and publish bytes that `publish` would refuse, as a later release or a faulty one might."""
    from beam_tracking_ros.fleet.channels import Channel
    from beam_tracking_ros.fleet.keys import PrivateKey
    from beam_tracking_ros.fleet.store import Store

    signer = PrivateKey(key)
    Channel(Store(store), "stable", signer.public).publish(content, signer)
