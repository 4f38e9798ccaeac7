"""The samples of a dataset: one receiver in one scene."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import Table
from beam_tracking_ros.datasets.dataset import Tally

_COLUMNS = {"val", "episodeid", "sceneid", "vehiclearrayid", "txid", "rxid", "vehiclename", "x", "y", "z"}


@dataclass(frozen=True, eq=False)
class ReceiverSample:
    episode: int
    scene: int
    receiver: int
    row: int  # among the valid ones: label files and baseline arrays follow this
    run: int  # scenes since the dataset's first: scans and pictures follow this
    vehicle: str = ""
    position: np.ndarray | None = None  # m in the scene frame


def read_samples(path: Path, transmitter: int | None, tally: Tally) -> list[ReceiverSample]:
    """The valid rows of a CoordVehiclesRxPerScene file."""
    table = Table(
        path, lambda name: name.replace("_", "") in _COLUMNS, "Val,EpisodeID,SceneID,VehicleArrayID"
    )
    valid = table.require("val")
    episode, scene = table.require("episodeid", "episode_id"), table.require("sceneid", "scene_id")
    receiver = table.require("vehiclearrayid", "rxid", "vehicle_array_id", "rx_id")
    name = table.require("vehiclename", "vehicle_name")
    axes = [table.require(axis) for axis in "xyz"]
    if table.is_cut_off:
        tally.skip("rows", "the file ends in the middle of a row", path)
    rows = table.rows
    if "txid" in table.columns:
        known = sorted({row.integer("txid") for row in rows})
        if transmitter not in known and (transmitter is not None or len(known) > 1):
            raise InputError(f"{path} has the transmitters {known}: pick one with --transmitter")
        rows = [row for row in rows if transmitter in (None, row.integer("txid"))]
    lines: dict[tuple[int, int, int], int] = {}
    found = {}
    for row in rows:
        key = (row.integer(episode), row.integer(scene), row.integer(receiver))
        if row.text(valid).upper() not in ("V", "I"):
            raise row.fault(valid, "not V or I")
        if min(key) < 0:
            raise InputError(f"{path}, line {row.line}: episodes, scenes and receivers count from 0")
        if lines.setdefault(key, row.line) != row.line:
            raise InputError(f"{path}, line {row.line}: the same sample as line {lines[key]}: keep one")
        if row.text(valid).upper() == "V":
            found[key] = (row.text(name), np.array([row.number(axis) for axis in axes]))
    scenes = 1 + max((key[1] for key in lines), default=0)
    # The files that follow the rows do so in the order of generation, however a spreadsheet sorted this one.
    return [
        ReceiverSample(*key, place, key[0] * scenes + key[1], *found[key])
        for place, key in enumerate(sorted(found))
    ]


def samples_of_labels(labels: np.ndarray) -> list[ReceiverSample]:
    """Where no CSV is at hand: the finite entries of (episode, scene, receiver) labels."""
    keys = np.argwhere(np.isfinite(labels)).tolist()
    return [ReceiverSample(e, s, r, place, e * labels.shape[1] + s) for place, (e, s, r) in enumerate(keys)]
