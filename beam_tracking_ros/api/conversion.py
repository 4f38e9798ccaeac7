"""Turn a published dataset into a bag, and see what a bag, a scan or a model holds."""

import zipfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import BAG, check_writable
from beam_tracking_ros.datasets.dataset import Conversion, Tally, write_dataset
from beam_tracking_ros.datasets.deepsense.source import open_deepsense
from beam_tracking_ros.datasets.raymobtime.source import open_raymobtime
from beam_tracking_ros.recordings.insite_paths import inspect_insite_paths
from beam_tracking_ros.recordings.inspection import inspect_recording, inspect_scan
from beam_tracking_ros.recordings.scans import SCAN_SUFFIXES


def convert(
    dataset: str,
    source: str | Path,
    bag: str | Path,
    *,
    storage: str = "mcap",
    overwrite: bool = False,
    step: float | None = None,
    scenario: int | None = None,
    index: str | Path | Sequence[str | Path] = (),
    transmitter: int | None = None,
    base_station: tuple[float, float, float] | None = None,
    matrices: bool = False,
) -> Conversion:
    """Write a "deepsense" or "raymobtime" download as a bag, and return what was written and skipped.

    `step` is the seconds between samples that have no stamps. For DeepSense, `scenario` picks one of several
    in a folder and `index` names CSVs with passes. For Raymobtime, `transmitter` picks one of several,
    `base_station` is its position in the scene, and `matrices` stores ready-made voxels instead of clouds.
    """
    source, bag, dataset = Path(source), Path(bag), dataset.lower()
    indexes = [Path(path) for path in ([index] if isinstance(index, str | Path) else index)]
    options: dict[str, dict[str, object]] = {
        "deepsense": {"--scenario": scenario, "--index": indexes or None},
        "raymobtime": {
            "--transmitter": transmitter,
            "--base-station": base_station,
            "--matrices": matrices or None,
        },
    }
    if dataset not in options:
        raise InputError(f"unknown dataset '{dataset}': choose {' or '.join(options)}")
    for owner, values in options.items():
        for option, value in values.items():
            if owner != dataset and value is not None:
                raise InputError(f"{option} is for {owner}, not {dataset}: leave it out")
    if step is not None and not 1e-6 <= step <= 2:
        raise InputError(f"--step {step:g}: give seconds, up to the 2 s that end a drive")
    if base_station is not None and not all(abs(value) < 1e7 for value in base_station):
        raise InputError("--base-station: give x, y and z in metres")
    if not source.exists():
        raise InputError(f"{source} does not exist")
    check_writable(bag, overwrite, BAG, [source, *indexes])
    tally = Tally()
    with ExitStack() as stack:
        if dataset == "deepsense":
            drives = open_deepsense(source, scenario, indexes, step, tally)
            tally.notes.append(
                "check the licence terms of your download before you share or sell anything of it"
            )
        else:
            drives = open_raymobtime(source, transmitter, base_station, step, matrices, tally, stack)
        return write_dataset(drives, tally, bag, storage, overwrite)


def inspect(path: str | Path, topics: dict[str, str] | None = None) -> dict[str, Any]:
    """Describe a bag or a scan as {"topics", "drives", "problems", ...}, or a model by its own description.

    Wireless InSite's paths (.p2m) give {"receivers", "problems"}.
    `topics` picks the bag's topic for an input, such as {"lidar/points": "/os1/points"}.
    """
    file = Path(path)
    if file.is_file() and file.suffix.lower() in SCAN_SUFFIXES:
        return inspect_scan(file)
    if file.is_file() and file.suffix.lower() == ".p2m":
        return inspect_insite_paths(file)
    if not file.exists() or (file.is_file() and (file.suffix == ".beam" or zipfile.is_zipfile(file))):
        from beam_tracking_ros.tracking.model import model  # onnxruntime is slow to import

        if file.exists() or str(path) in (model.UNTRAINED, *model.shipped_models()):
            return model.load_model(path).describe()
    return inspect_recording(file, topics or {})
