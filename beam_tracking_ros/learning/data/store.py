"""The store's bags as drives to train on."""

import fcntl
import logging
from collections import Counter
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.fleet.bags import download_bag
from beam_tracking_ros.fleet.store import Store, StoreError, digest
from beam_tracking_ros.learning.data.bags import read_training_drives
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.recordings.topics import BASE_STATION
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.model import Model

logger = logging.getLogger(__name__)


def read_store(
    store: Store,
    bags: list[str],
    folder: Path,
    settings: TrainingSettings,
    topics: dict[str, str],
    current: Model | None,
) -> list[Drive]:
    """The labelled drives, each once. One vehicle's bad bag must not stop the fleet's training."""
    drives: dict[str, Drive] = {}
    shared = current.card.site if current else Site()
    for identity in bags:
        try:
            with (folder / "download.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)  # a machine's workers share the folder
                path = download_bag(store, identity, folder)
            site = settings.site.over(_unstated(path, topics, shared))
            read = read_training_drives(path, settings.model_copy(update={"site": site}), topics)
        except StoreError:
            raise
        except InputError as error:
            logger.warning("Left out the bag %s: %s", identity[:16], error)
            continue
        shared = shared.over(read[0].site)
        for drive in read:
            if (drive.best >= 0).any():
                drives.setdefault(digest(drive.stamps.tobytes() + drive.powers.tobytes()), drive)
    if not drives:
        raise InputError(f"{store.name} holds no measured powers: record with feedback:=sweep, and upload")
    return _of_one_codebook(list(drives.values()), current)


def _unstated(path: Path, topics: dict[str, str], shared: Site) -> Site:
    """The part of `shared` that a bag is silent on. Else each bag would get a guess of its own."""
    with Bag(path, topics, whole=True) as bag:
        stated = bag.first_site()
        placed = stated.base_station is not None or BASE_STATION in bag.topics
    return Site(
        base_station=None if placed else shared.base_station, grid=None if stated.grid else shared.grid
    )


def _of_one_codebook(drives: list[Drive], current: Model | None) -> list[Drive]:
    """The drives with the current model's codebook; without one, with the commonest."""
    commonest = Counter(drive.codebook for drive in drives).most_common(1)[0][0]
    wanted = (current and current.card.codebook) or commonest
    kept = [
        drive
        for drive in drives
        if drive.powers.shape[1] == wanted.size
        and wanted.same_beams((drive.site.codebook or wanted).turned_like(wanted))
    ]
    if not kept:
        raise InputError(
            f"no stored drive has the channel's {wanted.size} beams: train for another --channel"
        )
    if len(kept) < len(drives):
        logger.warning("Left out %d drives of another codebook", len(drives) - len(kept))
    return kept
