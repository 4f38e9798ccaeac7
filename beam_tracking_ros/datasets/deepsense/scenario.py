"""A scenario's own files, as its index lists them."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.tables import Table
from beam_tracking_ros.datasets.dataset import Dataset, DatasetDrive, Tally, label_report
from beam_tracking_ros.datasets.deepsense import index, passes, sensor_files, testbed
from beam_tracking_ros.datasets.deepsense.index import FileFinder, Sample
from beam_tracking_ros.datasets.picture_files import CAMERA_FRAME, read_picture
from beam_tracking_ros.sensing.readings import Fix, Stamped
from beam_tracking_ros.sensing.site import Chirp, Mount

_DEFAULT_BASE_STATION = "unit1/GPS_data/gps_location.txt"  # the task layout does not list it
# In the order of writing: a frame's report comes last.
_READERS: dict[str, Callable[[Path, int], Stamped]] = {
    index.LIDAR: sensor_files.read_lidar,
    index.SCR_LIDAR: sensor_files.read_lidar,
    index.CAMERA: read_picture,
    index.RADAR: sensor_files.read_radar,
    index.VEHICLE: sensor_files.read_fix,
    index.POWERS: sensor_files.read_powers,
}
_FRAMES = {
    index.LIDAR: sensor_files.LIDAR_FRAME,
    index.SCR_LIDAR: sensor_files.LIDAR_FRAME,
    index.CAMERA: CAMERA_FRAME,
    index.RADAR: sensor_files.RADAR_FRAME,
}


def _without_repeats(samples: list[Sample], tally: Tally) -> list[Sample]:
    unique: dict[tuple[frozenset, ...], Sample] = {}
    for sample in samples:
        files = tuple(frozenset(frame.items()) for frame in sample.frames)
        if unique.setdefault(files, sample) is not sample:
            tally.skip("rows", "an earlier row names the same files", sample.row.table.path)
    return list(unique.values())


def _group(samples: list[Sample], step: int, tally: Tally) -> list[passes.Pass]:
    kinds = {(len(sample.frames) > 1, sample.pass_number is not None): sample for sample in samples}
    if len(kinds) > 1:
        names = " and ".join(sample.row.table.path.name for sample in kinds.values())
        raise InputError(f"{names} are different kinds of index: convert them one at a time")
    if len(samples[0].frames) > 1:
        return passes.windows(samples, step)
    if samples[0].pass_number is not None:
        return passes.numbered_passes(samples, step)
    tally.notes.append("drives are cut where the position jumps; --index gives the real passes")
    unreported = Tally()  # these files are read again, and counted then

    def position(sample: Sample) -> tuple[float, float] | None:
        path = sample.frames[0].get(index.VEHICLE)
        return unreported.read("", sensor_files.read_position, path) if path else None

    return passes.passes_by_position(samples, step, position)


def indexed_scenario(
    tables: list[Table], roots: list[Path], scenario: int | None, step: float | None, tally: Tally
) -> Dataset:
    finder = FileFinder(roots)
    samples = [sample for table in tables for sample in index.read_samples(table, finder, tally)]
    samples = _without_repeats(samples, tally)
    if not samples:
        raise InputError(f"{tables[0].path} has no rows")
    listed = [item for sample in samples for frame in sample.frames for item in frame.items()]
    present = {role for role, path in listed if path.exists()}
    if any(path.suffix.lower() == ".ply" and path.exists() for _, path in listed):
        require("open3d", "datasets")  # a missing library is not a damaged file
    # The two 2-D scans of a sample show the same moment; the unfiltered one is what a live sensor gives.
    has_plain_scans = index.LIDAR in present or index.SCR_LIDAR not in present
    roles = [role for role in _READERS if role != (index.SCR_LIDAR if has_plain_scans else index.LIDAR)]
    # An official label may point at a NaN power, so labels are used only where there are no power files.
    uses_labels = index.POWERS not in present
    if uses_labels and any(sample.label is not None for sample in samples):
        tally.notes.append("there are no power files, so the reports are bare labels")
    mounts = {_FRAMES[role]: Mount(parent="site") for role in _FRAMES if role in present}
    rig: dict[str, object] = {"mounts": mounts or None, "chirp": Chirp() if index.RADAR in present else None}
    if flies := index.HEIGHT in present:
        rig["airborne"] = True
        tally.notes.append("a fix's altitude is unit2_height, taken as feet above the array, in metres")
    if mounts:
        tally.notes.append("the sensors' poses are not published: each is put at the array, facing east")
    step_ns = testbed.step_of(scenario or testbed.scenario_in(*(path for _, path in listed[:1])), step)
    groups = _group(samples, step_ns, tally)
    tally.notes += passes.notes_on_stamps(groups, step_ns)

    @cache
    def base_station(path: Path | None) -> tuple[float, float] | None:
        path = path or finder.find(_DEFAULT_BASE_STATION)
        return tally.read(index.BASE_STATION, sensor_files.read_position, path)

    def at_height(fix: Fix, files: dict[str, Path]) -> Iterator[Fix]:
        """A fix without its height is left out, since it would put the drone on the ground."""
        path = files.get(index.HEIGHT)
        if path and (height := tally.read(index.HEIGHT, sensor_files.read_height, path)) is not None:
            yield replace(fix, altitude=height)

    def readings(group: passes.Pass) -> Iterator[Stamped]:
        stamps = iter(group.stamps)
        for sample in group.samples:
            for files, stamp in zip(sample.frames, stamps, strict=False):
                for role in roles:
                    if role in files and (reading := tally.read(role, _READERS[role], files[role], stamp)):
                        yield from (
                            at_height(reading, files) if flies and isinstance(reading, Fix) else [reading]
                        )
            if uses_labels and sample.label is not None:
                place = sample.row.place
                yield from tally.attempt(index.LABEL, place, label_report, stamp, sample.label, testbed.BEAMS)

    def drive(group: passes.Pass) -> DatasetDrive:
        stations = (files.get(index.BASE_STATION) for files in group.samples[0].frames)
        station = next(filter(None, stations), None)
        note = "the date is made up" if group.has_real_stamps else testbed.made_up_note(step_ns)
        # The challenge mixes scenarios in one index, and names them in its paths.
        number = scenario or testbed.scenario_in(station)
        site = testbed.testbed_site(number, group.episode, base_station(station), note)
        return DatasetDrive(group.number, site.model_copy(update=rig), readings(group))

    return Dataset(len(groups), map(drive, groups))
