"""Each kind of file in a download, as a function from a sample to its reading."""

import shutil
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit, require
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.common.tables import read_text
from beam_tracking_ros.datasets.dataset import label_report, power_report
from beam_tracking_ros.datasets.picture_files import read_picture
from beam_tracking_ros.datasets.raymobtime.files import Download
from beam_tracking_ros.datasets.raymobtime.matrices import as_cells
from beam_tracking_ros.datasets.raymobtime.rays import ray_powers, read_episode_rays
from beam_tracking_ros.datasets.raymobtime.samples import ReceiverSample
from beam_tracking_ros.datasets.raymobtime.scene import SceneFrame
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.array_files import StoredArray, read_array, reading_file
from beam_tracking_ros.recordings.scans import read_scan
from beam_tracking_ros.sensing.readings import Cloud, CoordinateMatrix, Stamped, VoxelMatrix

RAYS = "rays"
_LIDAR_RANGE = 100.0  # m from the receiver, as in the dataset's own voxels


@dataclass(frozen=True)
class DatasetPart:
    what: str
    file: Callable[[ReceiverSample], Path]
    read: Callable[[Path, ReceiverSample, int], Stamped]  # from that file, at a stamp


def _file_by(files: dict[int, Path], number: str) -> Callable[[ReceiverSample], Path]:
    folder = next(iter(files.values())).parent
    return lambda sample: files.get(getattr(sample, number), folder / f"({number} {getattr(sample, number)})")


def _entry(array: np.ndarray, *indices: int) -> np.ndarray:
    beyond = any(index >= size for index, size in zip(indices, array.shape, strict=False))
    if array.ndim < len(indices) or beyond:
        raise InputError(f"its array of shape {array.shape} has no entry {indices}")
    return array[indices]


def _by_row(
    what: str, paths: list[Path], name: str, count: int, stack: ExitStack, make: Callable
) -> DatasetPart:
    """The baseline arrays: one row for each valid sample, through the splits."""
    arrays = [stack.enter_context(StoredArray(path, name)) for path in paths]
    _check_rows(paths[0], sum(map(len, arrays)), count)
    starts = np.cumsum([0, *map(len, arrays)])

    def split(sample: ReceiverSample) -> int:
        return int(np.searchsorted(starts, sample.row, side="right")) - 1

    def read(_: Path, sample: ReceiverSample, stamp: int) -> Stamped:
        return make(stamp, arrays[split(sample)][sample.row - int(starts[split(sample)])])

    return DatasetPart(what, lambda sample: paths[split(sample)], read)


def _check_rows(path: Path, rows: int, samples: int) -> None:
    if rows != samples:
        raise InputError(
            f"{path}: {rows:,} rows cannot be paired with the CSV's {samples:,} valid rows: "
            "use the complete files of one dataset, or move this one away"
        )


def scans(download: Download, frame: SceneFrame) -> DatasetPart | None:
    files = download.numbered(r"scans_run(\d+)\.zip")
    if not files:
        return None
    require("open3d", "datasets")

    def read(path: Path, sample: ReceiverSample, stamp: int) -> Cloud:
        with tempfile.TemporaryDirectory(prefix="beamtrack-") as folder:
            scan = Path(folder, "scan.pcd")  # Open3D reads only from a path
            with reading_file(path), zipfile.ZipFile(path) as archive:
                members = {PurePosixPath(info.filename).name: info for info in archive.infolist()}
                member = members.get(f"{sample.vehicle}00000.pcd")
                if member is None:
                    raise InputError(f"it has no scan of '{sample.vehicle}'")
                check_limit("bytes", member.file_size, MAX_MESSAGE_BYTES)
                with archive.open(member) as packed, scan.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)
            try:
                points = read_scan(scan)
            except InputError as error:
                raise InputError(str(error).removeprefix(f"{scan}: ")) from None
        in_range = np.linalg.norm(points - sample.position, axis=1) < _LIDAR_RANGE
        return Cloud(stamp, "site", frame.to_site(points[in_range]))

    return DatasetPart("scans", _file_by(files, "run"), read)


def pictures(download: Download) -> DatasetPart | None:
    """The first camera's pictures, one a scene."""

    def is_of_a_camera(path: Path) -> bool:
        return any(part.lower().startswith(("cam", "ima")) for part in path.parts[-3:])

    paths = list(filter(is_of_a_camera, download.named(r"\d\.(png|jpe?g)")))
    if not paths:
        return None
    files = download.numbered(r"(\d+)\.\w+", [path for path in paths if path.parent == paths[0].parent])
    return DatasetPart("pictures", _file_by(files, "run"), lambda path, _, stamp: read_picture(path, stamp))


def _episode_matrices(what: str, files: dict[int, Path], name: str, kind: type, axes: int) -> DatasetPart:
    episode = lru_cache(maxsize=1)(read_array)

    def read(path: Path, sample: ReceiverSample, stamp: int) -> Stamped:
        matrices = episode(path, name)
        scenes = matrices[None] if matrices.ndim == axes + 1 else matrices  # a lone scene has no axis
        return kind(stamp, as_cells(_entry(scenes, sample.scene, sample.receiver)))

    return DatasetPart(what, _file_by(files, "episode"), read)


def voxels(download: Download, count: int, stack: ExitStack) -> DatasetPart | None:
    if files := download.numbered(r"obstacles_e_?(\d+)\.npz"):
        return _episode_matrices("voxel matrices", files, "obstacles_matrix_array", VoxelMatrix, 3)
    if paths := [path for path in download.holding("input") if "lidar" in path.name.lower()]:
        return _by_row(
            "voxel matrices", paths, "input", count, stack, lambda at, cells: VoxelMatrix(at, as_cells(cells))
        )
    return None


def coordinates(download: Download, scenes: int, stack: ExitStack) -> DatasetPart | None:
    name = "position_matrix_array"
    if files := download.numbered(r"positions?_e_?(\d+)\.npz"):
        return _episode_matrices("coordinate matrices", files, name, CoordinateMatrix, 2)
    path = download.only(download.holding(name))
    if path is None:
        return None
    runs = stack.enter_context(StoredArray(path, name))
    # A whole episode at a time: its receivers go through the same scenes, and going back would start over.
    episode = lru_cache(maxsize=1)(lambda number: runs.rows(number * scenes, (number + 1) * scenes))

    def read(_: Path, sample: ReceiverSample, stamp: int) -> Stamped:
        unused_axis = (0,) * (len(runs.shape) == 5)
        matrix = _entry(episode(sample.episode), sample.scene, *unused_axis, sample.receiver)
        return CoordinateMatrix(stamp, as_cells(matrix))

    return DatasetPart("coordinate matrices", lambda _: path, read)


def _gain_report(stamp: int, gains: np.ndarray, codebook: Codebook) -> Stamped:
    """From magnitudes or complex amplitudes, (rx, tx) as stored."""
    if gains.size != codebook.size:
        raise InputError(f"it has {gains.size} gains a sample, not {codebook.size}")
    is_rx_first = gains.shape == (codebook.receive_beams, codebook.beams)
    return power_report(stamp, np.abs(gains.T if is_rx_first else gains).astype(float).ravel() ** 2)


def _label_list(path: Path, count: int, codebook: Codebook) -> DatasetPart:
    labels = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        if cell := text.strip(' \t,;"'):
            if not (cell.isdecimal() and len(cell) < 10):
                raise InputError(f"{path}, line {line}: '{cell[:40]}' is not a label: keep one number a line")
            labels.append(int(cell))
    _check_rows(path, len(labels), count)
    return DatasetPart(
        "labels", lambda _: path, lambda _, s, stamp: label_report(stamp, labels[s.row], codebook.size)
    )


def _episode_gains(path: Path, codebook: Codebook, stack: ExitStack) -> DatasetPart:
    episode = lru_cache(maxsize=1)(stack.enter_context(StoredArray(path, "channel_array")).__getitem__)

    def read(_: Path, sample: ReceiverSample, stamp: int) -> Stamped:
        return _gain_report(stamp, _entry(episode(sample.episode), sample.scene, sample.receiver), codebook)

    return DatasetPart("gains", lambda _: path, read)


def _label_array(path: Path, codebook: Codebook) -> DatasetPart:
    labels = read_array(path, "beam_index_array")

    def read(_: Path, sample: ReceiverSample, stamp: int) -> Stamped:
        label = _entry(labels, sample.episode, sample.scene, sample.receiver)
        if label.size != 1 or not np.isfinite(label):
            raise InputError("the sample has no label")
        return label_report(stamp, int(label.item()), codebook.size)

    return DatasetPart("labels", lambda _: path, read)


def _ray_gains(files: dict[int, Path], codebook: Codebook) -> DatasetPart:
    require("h5py", "datasets")
    episode = lru_cache(maxsize=1)(read_episode_rays)

    def read(path: Path, sample: ReceiverSample, stamp: int) -> Stamped:
        rays = _entry(episode(path), sample.scene, sample.receiver)
        return power_report(stamp, ray_powers(rays, codebook, seed=sample.row))

    return DatasetPart(RAYS, _file_by(files, "episode"), read)


def reports(download: Download, count: int, codebook: Codebook, stack: ExitStack) -> DatasetPart | None:
    """The dataset's own gains or labels if it has them: those made from rays differ with their phases."""
    if path := download.only(download.holding("channel_array")):
        return _episode_gains(path, codebook, stack)
    if paths := download.holding("output_classification"):
        report = partial(_gain_report, codebook=codebook)
        return _by_row("gains", paths, "output_classification", count, stack, report)
    if path := download.only(download.holding("beam_index_array")):
        return _label_array(path, codebook)
    # A file named rowsfirst holds the same labels as rx * 32 + tx.
    if path := download.only([p for p in download.named(r"label.*\.csv") if "rowsfirst" not in p.name]):
        return _label_list(path, count, codebook)
    if files := download.numbered(r"_e(\d+)\.(hdf5|h5)"):
        return _ray_gains(files, codebook)
    return None
