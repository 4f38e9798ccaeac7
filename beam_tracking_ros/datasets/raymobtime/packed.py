"""s010 as one .npz of positions (POS), voxels (LIDAR) and labels (Y). Each row is a drive of one frame."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.datasets.dataset import Dataset, DatasetDrive, Tally, power_report
from beam_tracking_ros.datasets.raymobtime import scene
from beam_tracking_ros.datasets.raymobtime.matrices import as_cells
from beam_tracking_ros.recordings.array_files import StoredArray, read_array
from beam_tracking_ros.sensing.readings import Cloud, Stamped, VoxelMatrix

PACKED_ARRAYS = {"POS", "LIDAR", "Y"}
_OBSTACLE = 1


def packed_rows(path: Path, name: str, frame: scene.SceneFrame, matrices: bool, tally: Tally) -> Dataset:
    positions = read_array(path, "POS")
    count = len(positions)
    site = frame.site(name, scene.PAIRS).model_copy(update={"grid": frame.grid()})
    tally.notes.append(scene.NOTE)

    def readings(position: np.ndarray, cells: np.ndarray, gains: np.ndarray) -> Iterator[Stamped]:
        if matrices:
            yield VoxelMatrix(0, as_cells(cells))
        else:
            occupied = np.column_stack(np.unravel_index(np.flatnonzero(cells == _OBSTACLE), cells.shape))
            yield Cloud(0, "site", frame.to_site(occupied * scene.GRID_STEP + scene.GRID_ORIGIN))
        if np.isfinite(position).all():
            yield frame.fix(0, position)
        else:
            tally.skip("positions", "it is not finite", path)
        # One-hot gains become a bare label, because a beam without power counts as not measured.
        yield from tally.attempt("labels", path, power_report, 0, np.abs(gains).astype(float) ** 2)

    def drives() -> Iterator[DatasetDrive]:
        with StoredArray(path, "LIDAR") as voxels, StoredArray(path, "Y") as labels:
            shapes = (positions.shape, voxels.shape, labels.shape)
            expected = ((count, 3), (count, *scene.GRID_SHAPE), (count, scene.PAIRS.size))
            if shapes != expected:
                raise InputError(f"{path}: POS, LIDAR and Y have the shapes {shapes}, not {expected}")
            for row, position in enumerate(positions):
                row_site = site.model_copy(update={"episode": row})
                yield DatasetDrive(row, row_site, readings(position, voxels[row], labels[row]))

    return Dataset(count, drives(), has_matrices=True)
