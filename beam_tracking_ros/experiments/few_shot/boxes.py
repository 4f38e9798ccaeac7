"""DeepSense's real boxes, drawn as pictures beside their measured powers."""

import itertools
import tempfile
from pathlib import Path

import numpy as np

from beam_tracking_ros.api.conversion import convert
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import read_drives
from beam_tracking_ros.recordings.writer import BagWriter
from beam_tracking_ros.sensing.readings import Picture, Report
from beam_tracking_ros.sensing.site import Mount, Site

WIDTH, HEIGHT = 512, 96  # wide, so that a box's edge keeps its place within a column of the views
COLUMNS = ("row", "cx", "cy", "w", "h")
_RIG = Site(mounts={"camera": Mount(parent="site")})


def drawn_bags(folder: Path, out: Path) -> list[Path]:
    """A bag in `out` for each `boxes/scenarioN_boxes.csv` of `folder`; powers are in `position_power`."""
    bags = []
    for table in sorted(folder.glob("boxes/scenario*_boxes.csv")):
        name = table.name.removesuffix("_boxes.csv")
        if (number := name.removeprefix("scenario")).isdecimal():
            bags.append(out / f"{name}-drawn")
            _write(table, folder / "position_power", int(number), bags[-1])
    return bags


def _write(table: Path, arrays: Path, scenario: int, bag: Path) -> None:
    """Frames without a box are left out, and so are the positions: a box is already the link's."""
    boxes = _read_boxes(table)
    with tempfile.TemporaryDirectory() as work:
        convert("deepsense", arrays, Path(work, "bag"), scenario=scenario)
        drives = read_drives(Path(work, "bag"))
    if max(boxes) >= sum(map(len, drives)):
        raise InputError(f"{table}: {arrays} has no row {max(boxes)}")
    rows = itertools.count()
    with BagWriter(bag, overwrite=True) as writer:
        for drive in drives:
            writer.start_drive(drive.number, drive.site.over(_RIG))
            for stamp, powers in zip(drive.stamps.tolist(), drive.powers, strict=True):
                if (box := boxes.get(next(rows))) is not None:
                    writer.write(Picture(stamp, "camera", _picture(box)))
                    writer.write(Report(stamp, powers))


def _read_boxes(table: Path) -> dict[int, np.ndarray]:
    """By row of the arrays: centre and size as shares of the picture."""
    try:
        named = np.genfromtxt(table, delimiter=",", names=True)
        rows = np.column_stack([named[name] for name in COLUMNS])
    except (ValueError, IndexError):
        rows = np.zeros((0, len(COLUMNS)))
    boxes = {int(row[0]): row[1:] for row in rows if np.isfinite(row).all()}
    if not boxes:
        raise InputError(f"{table} holds no boxes: it needs the columns {', '.join(COLUMNS)}")
    return boxes


def _picture(box: np.ndarray) -> np.ndarray:
    """White on black. A pixel is as bright as the share of it that the box covers."""
    across, down = (
        np.diff(np.arange(count + 1).clip(count * (centre - size / 2), count * (centre + size / 2)))
        for count, centre, size in zip((WIDTH, HEIGHT), box[:2], box[2:], strict=True)
    )
    return np.rint(255 * np.outer(down, across)).astype(np.uint8)[..., None].repeat(3, axis=2)
