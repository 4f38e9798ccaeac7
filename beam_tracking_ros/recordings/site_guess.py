"""Site settings that a recording implies."""

from collections.abc import Sequence

import numpy as np

from beam_tracking_ros.recordings.drives import Drive
from beam_tracking_ros.sensing.site import Grid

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
