"""Site settings that a recording implies."""

from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.site import Grid
from beam_tracking_ros.tracking.inputs.geometry import link_place

MARGIN = 15.0  # m around the track and the base station
FINEST_CELL, MOST_CELLS = 0.5, 400  # m; cells along a side
LAYERS, LAYER_HEIGHT = 10, 1.0
ANTENNA_HEIGHT = 1.6  # m above the road, where the road's height is not stated


def grid_around(drives: Sequence[Drive]) -> Grid:
    """A grid that holds the base station and the vehicle's track, from the road up."""
    positions = np.concatenate([drive.motion[:, :3] for drive in drives])
    positions = positions[np.isfinite(positions[:, 0])]
    low, high = np.percentile(positions, [0.5, 99.5], axis=0) if len(positions) else np.zeros((2, 3))
    low, high = np.floor(np.minimum(low, 0) - MARGIN), np.ceil(np.maximum(high, 0) + MARGIN)
    cell = max(FINEST_CELL, float(np.ceil(10 * (high - low)[:2].max() / MOST_CELLS) / 10))
    ground = drives[0].site.ground_z
    if ground is None:
        ground = (float(np.median(positions[:, 2])) if len(positions) else 0.0) - ANTENNA_HEIGHT
    rows, columns = (int(side / cell) + 1 for side in (high - low)[:2])
    return Grid(
        origin=(float(low[0]), float(low[1]), round(ground + LAYER_HEIGHT / 2, 1)),
        step=(cell, cell, LAYER_HEIGHT),
        shape=(rows, columns, LAYERS),
    )


def sector_from_bearings(
    motion: np.ndarray, best: np.ndarray, beams: int, on_vehicle: bool
) -> Codebook | None:
    """Angles for beams that have none, if the best beam's index follows the bearing along a line."""
    from scipy.stats import theilslopes  # slow to import, and `train` does not need it

    place = link_place(motion, 0.0, on_vehicle)
    usable = np.flatnonzero(np.isfinite(place[:, 0]) & (best >= 0))
    usable = usable[:: len(usable) // 500 + 1]
    if len(np.unique(best[usable])) < max(beams // 4, 3):
        return None
    directions = place[usable, 0] + 1j * place[usable, 1]
    bearings = np.angle(directions / np.exp(1j * np.angle(directions)).sum())
    slope, intercept, *_ = theilslopes(bearings, best[usable], method="joint")
    misfit = np.median(np.abs(bearings - slope * best[usable] - intercept))
    if not 0 < abs(slope) * (beams - 1) <= np.pi or misfit > 0.1 * abs(slope) * beams:
        return None
    angles = slope * (np.arange(beams) - (beams - 1) / 2)
    return Codebook(kind="listed", beams=beams, angles=tuple(np.round(angles, 4).tolist()))
