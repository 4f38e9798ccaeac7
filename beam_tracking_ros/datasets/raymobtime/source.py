"""A Raymobtime download as drives: one for each receiver of each episode."""

import re
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.datasets.dataset import Dataset, DatasetDrive, Tally
from beam_tracking_ros.datasets.picture_files import CAMERA_FRAME
from beam_tracking_ros.datasets.raymobtime import parts, scene
from beam_tracking_ros.datasets.raymobtime.files import Download
from beam_tracking_ros.datasets.raymobtime.packed import PACKED_ARRAYS, packed_rows
from beam_tracking_ros.datasets.raymobtime.samples import ReceiverSample, read_samples, samples_of_labels
from beam_tracking_ros.recordings.array_files import array_names, read_array
from beam_tracking_ros.sensing.readings import SECOND, Stamped
from beam_tracking_ros.sensing.site import Mount, Vector

_TRACKING_STEP, _SELECTION_STEP = 0.02, 0.1  # s between scenes, in the t and the s datasets
_ROSSLYN_SETS = ("s008", "s009", "s010")


def _set_name(*paths: Path) -> str:
    """Such as s008 or t001, from the first file or folder name that has one; else empty."""
    for name in [path.name for path in paths] + [path.resolve().parent.name for path in paths]:
        if match := re.search(r"(?<![a-z])[st]0\d\d(?!\d)", name.lower()):
            return match[0]
    return ""


def _site_name(name: str, transmitter: int | None = None) -> str:
    return "-".join(filter(None, ["raymobtime", name, "" if transmitter is None else f"tx{transmitter}"]))


def _samples(
    download: Download, table: Path | None, transmitter: int | None, tally: Tally
) -> list[ReceiverSample]:
    if table:
        return read_samples(table, transmitter, tally)
    if path := download.only(download.holding("beam_index_array")):
        labels = read_array(path, "beam_index_array")
        if labels.ndim != 3:
            raise InputError(f"{path}: the labels' shape is {labels.shape}, not (episode, scene, receiver)")
        return samples_of_labels(labels)
    raise InputError(
        f"{download.folder} holds no CoordVehiclesRxPerScene CSV, no beam_index_array and no packed .npz: "
        "name the folder of one dataset"
    )


def open_raymobtime(
    source: Path,
    transmitter: int | None,
    base_station: Vector | None,
    step: float | None,
    matrices: bool,
    tally: Tally,
    stack: ExitStack,
) -> Dataset:
    """Files that stay open while the drives are read are left on `stack`."""
    rosslyn = scene.SceneFrame(base_station or scene.ROSSLYN_BASE_STATION)
    if source.suffix.lower() == ".npz" and set(array_names(source)) >= PACKED_ARRAYS:
        return packed_rows(source, _site_name(_set_name(source)), rosslyn, matrices, tally)
    download = Download(source if source.is_dir() else source.parent, transmitter, tally)
    is_table = not source.is_dir() and source.suffix != ".npz"
    tables = [source] if is_table else download.coordinate_tables()
    if source.is_dir() and (packed := download.holding(*PACKED_ARRAYS)):
        download.only([*tables, *packed])
        return packed_rows(packed[0], _site_name(_set_name(packed[0])), rosslyn, matrices, tally)
    table = download.only(tables)
    samples = _samples(download, table, transmitter, tally)
    if not samples:
        raise InputError(f"{table or source} has no valid sample")
    name = _set_name(*tables, source, *download.named(r"\.(npz|hdf5)"))
    is_tracking = name.startswith("t") or bool(download.holding("beam_index_array"))
    codebook = scene.TRACKING_BEAMS if is_tracking else scene.PAIRS
    step_ns = round((step or (_TRACKING_STEP if is_tracking else _SELECTION_STEP)) * SECOND)
    in_rosslyn = not is_tracking and name in ("", *_ROSSLYN_SETS)
    tally.notes.append(f"{scene.NOTE}; scenes are {step_ns / SECOND:g} s apart")
    frame = rosslyn
    if table and not (base_station or in_rosslyn):
        x, y, _ = np.mean([s.position for s in samples if s.position is not None], axis=0).round().tolist()
        frame = scene.SceneFrame((x, y, 0.0))
        tally.notes.append(
            f"the base station is put amid the vehicles, at {x:g} {y:g} 0: give --base-station"
        )

    scenes = 1 + max(sample.scene for sample in samples)
    scans = None if matrices or not table else parts.scans(download, frame)
    pictures = parts.pictures(download)
    voxels = None if scans else parts.voxels(download, len(samples), stack)
    coordinates = parts.coordinates(download, scenes, stack)
    reports = parts.reports(download, len(samples), codebook, stack)
    if reports is None:
        tally.notes.append("there are no rays, gains or labels, so the bag cannot be trained on")
    # Which end of the link t001's and t002's own labels belong to is not documented.
    knows_yaw = (base_station or in_rosslyn) and not (is_tracking and reports and reports.what != parts.RAYS)
    site = frame.site(_site_name(name, transmitter), codebook).model_copy(
        update={
            "array_yaw": scene.ARRAY_YAW if knows_yaw else None,
            "grid": frame.grid() if in_rosslyn and (scans or voxels) else None,
            "ground_z": -frame.base_station[2] if scans and in_rosslyn else None,
            "mounts": {CAMERA_FRAME: Mount(parent="site")} if pictures else None,
        }
    )

    def readings(track: list[ReceiverSample]) -> Iterator[Stamped]:
        for sample in track:
            stamp = sample.scene * step_ns
            if sample.position is not None:
                yield frame.fix(stamp, sample.position)
            for part in filter(None, [scans, pictures, voxels, coordinates, reports]):
                if reading := tally.read(part.what, part.read, part.file(sample), sample, stamp):
                    yield reading

    tracks: dict[tuple[int, int], list[ReceiverSample]] = {}
    for sample in samples:
        tracks.setdefault((sample.episode, sample.receiver), []).append(sample)
    drives = (
        DatasetDrive(number, site.model_copy(update={"episode": episode}), readings(track))
        for number, ((episode, _), track) in enumerate(sorted(tracks.items()))
    )
    return Dataset(len(tracks), drives, has_matrices=bool(voxels or coordinates))
