"""The paper's network has no input for a position. It gets the track that ours gets, drawn into its views."""

import numpy as np
import torch
from torch import Tensor

from beam_tracking_ros.drives.spill import disk_array
from beam_tracking_ros.learning.export import as_tensors
from beam_tracking_ros.networks.tracker.azimuth import (
    TRACK_WIDTH,
    beside_track,
    on_track,
    polar_cells,
    track_of,
)
from beam_tracking_ros.sensing.maps.sector import REACH
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.site.beam_directions import position_inputs

CHUNK = 128  # frames
LEVEL = 128  # of the track, which the network scales to 1


def with_tracks(views: Arrays, places: np.ndarray, field_of_view: float) -> Arrays:
    """Each square view with one more channel, if any of the `places` is known."""
    known, marked = np.isfinite(places[:, 0]), dict(views)
    for name in (name for name in views if f"has_{name}" in views and known.any()):
        count, channels, side, _ = views[name].shape
        marked[name] = disk_array((count, channels + 1, side, side), np.uint8)
        marked[name][:, :-1] = views[name]
        for frames in np.array_split(np.flatnonzero(known), count // CHUNK + 1):
            track = track_of(as_tensors(position_inputs(places[frames]), "cpu"))
            marked[name][frames, -1] = LEVEL * _drawn(name, side, field_of_view, *track).numpy()
    return marked


def _drawn(view: str, side: int, field_of_view: float, start: Tensor, way: Tensor) -> Tensor:
    """(n, side or 1, side) from 0 to 1, in the view's own geometry."""
    falling = 1 - (torch.arange(side) + 0.5) / side
    if view.startswith("camera"):
        azimuths = ((2 * falling - 1) * np.tan(field_of_view / 2)).atan()
        return 1 / (1 + (beside_track(azimuths, start, way)[1] / TRACK_WIDTH) ** 4)
    square = REACH * torch.stack(torch.meshgrid(falling, falling - 0.5, indexing="ij"))
    return on_track(polar_cells(side, side) if view.startswith("radar") else square, start, way)
