"""Reads the training bags, and picks what they leave unsaid: sensors, base station and grid."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.drives.site_guess import grid_around
from beam_tracking_ros.drives.splits import Selection
from beam_tracking_ros.learning.presets import preset_named
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.recordings import topics as names
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.readings import Fix
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.card import ModelCard

logger = logging.getLogger(__name__)

SENSOR_TOPICS = {
    "gnss": (names.GNSS,),
    "lidar": (names.LIDAR, names.VOXELS),
    "objects": (names.OBJECTS, names.COORDINATES),
    "camera": (names.CAMERA, names.CAMERA_COMPRESSED),
    "radar": (names.RADAR_CUBE, names.RADAR_POINTS),
}


def read_training_drives(
    path: Path,
    settings: TrainingSettings,
    topics: dict[str, str] | None = None,
    selection: Selection | None = None,
    frozen: ModelCard | None = None,
) -> list[Drive]:
    """All of a bag's drives, with the views that the preset takes for those that `selection` may need.

    For a `frozen` model, they are read as that model would get them when it runs.
    """
    wanted = selection.may_need if selection else None
    if frozen is not None:
        return read_drives(path, frozen.views, settings.site, frozen.site, topics, wanted)
    fallback = Site()
    held: set[str] = set()
    with Bag(path, topics, whole=True) as bag:
        for _ in bag.each_link():
            held |= {sensor for sensor, own in SENSOR_TOPICS.items() if set(own) & set(bag.topics)}
            fixes = (fix for fix, _ in bag.readings([names.GNSS]) if isinstance(fix, Fix))
            if not fallback.base_station and (
                fix := next((f for f in fixes if math.isfinite(f.latitude)), None)
            ):
                # Any origin near the road will do for a map, if the bag names no base station.
                fallback = Site(
                    base_station=(fix.latitude, fix.longitude, float(np.nan_to_num(fix.altitude)))
                )
    sensors = held if settings.sensors is None else held & set(settings.sensors)
    views = preset_named(settings.preset).views(sensors, settings)
    drives = read_drives(path, views, settings.site, fallback, topics, wanted)
    if fallback.base_station is not None and drives[0].site.base_station == fallback.base_station:
        logger.warning("%s names no base station: the first fix stands in. Set site.base_station", path)
    gridless = any(drive.site.grid is None and drive.sensors & {"lidar", "objects"} for drive in drives)
    if gridless and any(view.startswith(("voxel", "coordinate")) for view in views):
        fallback = fallback.model_copy(update={"grid": grid_around(drives, bag.links[drives[0].link])})
        drives = read_drives(path, views, settings.site, fallback, topics, wanted)
    return drives


def view_shapes(drives: Sequence[Drive]) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {}
    for drive in drives:
        for frame in drive.spilled:
            for name, view in frame.items():
                shapes.setdefault(name, view.shape)
    return dict(sorted(shapes.items()))
