"""Site settings that a recording implies."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from beam_tracking_ros.drives.drives import Drive, fused
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.navigation.height import ANTENNA_HEIGHT
from beam_tracking_ros.sensing.navigation.poses import placed_points
from beam_tracking_ros.sensing.readings import Boxes, Cloud
from beam_tracking_ros.sensing.site import Grid
from beam_tracking_ros.tracking.inputs.geometry import DirectBeam, link_place

MARGIN = 15.0  # m around the track and the base station
FINEST_CELL, MOST_CELLS = 0.5, 400  # m; cells along a side
LAYERS, LAYER_HEIGHT = 10, 1.0
ROAD_FRAMES = 50  # in which the road is looked for
TALLEST_MAST = 30.0  # m
RECEIVE_GAIN = 2.0  # dB by which the best receive beam must lift the other transmit beams


def road_in_view(drive: Drive, topics: dict[str, str] | None) -> float | None:
    """The road's z, from the lowest things that a LIDAR or a detector at the site sees; None without one."""
    heights: list[float] = []
    with Bag(drive.bag, topics) as bag:
        frames = (each for each in fused(bag, Fusion(drive.site, keep_going=True)) if isinstance(each, Frame))
        for frame in islice(frames, ROAD_FRAMES):
            if frame.mounted_on.get("lidar") == "site" and (cloud := frame.reading(Cloud)):
                heights += placed_points(cloud.points, frame.poses["lidar"], 2000)[:, 2].tolist()
            elif frame.mounted_on.get("objects") == "site" and (boxes := frame.reading(Boxes)):
                undersides = boxes.centres - boxes.sizes * (0, 0, 0.5)
                heights += placed_points(undersides, frame.poses["objects"], 2000)[:, 2].tolist()
    return round(float(np.percentile(heights, 5)), 1) if heights else None


def direct_path_errors(
    motion: np.ndarray, best: np.ndarray, codebook: Codebook, yaw: float, on_vehicle: bool
) -> np.ndarray:
    """Beams from the direct path to the best one, for the frames that have both."""
    place = link_place(motion, yaw, on_vehicle)[best >= 0]
    direct = DirectBeam(codebook)(place[:, None, :2], place[:, 2])[:, 0]
    errors = codebook.rank_difference(direct, codebook.ranks[best[best >= 0]])
    return errors[np.isfinite(errors)]


def antenna_level(
    motion: np.ndarray, best: np.ndarray, codebook: Codebook, yaw: float, on_vehicle: bool
) -> float | None:
    """The z of the vehicle's antenna that the best beams imply; None unless they plainly do.

    A linear array measures y / sqrt(x^2 + y^2 + z^2), so from a mast a pass spans fewer beams.
    """
    levels, misfits, moved = -np.arange(0, TALLEST_MAST, 0.25), [], motion.copy()
    for level in levels:
        moved[:, 2] = level
        errors = direct_path_errors(moved, best, codebook, yaw, on_vehicle)
        if not len(errors):
            return None
        # A yaw fitted at another level shifts them all. The logarithm keeps reflections from pulling.
        misfits.append(np.log1p(np.square(errors - np.median(errors))).mean())
    return float(levels[np.argmin(misfits)]) if min(misfits) < 0.7 * misfits[0] else None


def receive_beams_of(sweeps: np.ndarray) -> int:
    """How many receive beams sweeps (n, pairs) in dB hold, as tx * receive_beams + rx; 1 for no pairs.

    The best receive beam lifts every transmit beam, so every receive_beams-th value from the best is high.
    One array has nothing like it: at even steps from its main lobe lie its nulls.
    """
    sweeps = sweeps[:: len(sweeps) // 500 + 1]
    size = sweeps.shape[1]
    if not len(sweeps):
        return 1
    sweeps = np.fmax(sweeps, np.nanmin(sweeps, axis=1, keepdims=True))  # a hole is a beam too weak to hear
    beams, best = np.arange(size), sweeps.argmax(axis=1)[:, None]
    gains = {1: RECEIVE_GAIN}
    for count in (count for count in range(2, size // 3) if size % count == 0):
        other_tx, same_rx = beams // count != best // count, beams % count == best % count
        gains[count] = sweeps[other_tx & same_rx].mean() - sweeps[other_tx & ~same_rx].mean()
    return max(gains, key=lambda count: gains[count])


def grid_around(drives: Sequence[Drive], topics: dict[str, str] | None = None) -> Grid:
    """A grid that holds the base station and the vehicle's track, from the road up."""
    positions = np.concatenate([drive.motion[:, :3] for drive in drives])
    positions = positions[np.isfinite(positions[:, 0])]
    low, high = np.percentile(positions, [0.5, 99.5], axis=0) if len(positions) else np.zeros((2, 3))
    low, high = np.floor(np.minimum(low, 0) - MARGIN), np.ceil(np.maximum(high, 0) + MARGIN)
    cell = max(FINEST_CELL, float(np.ceil(10 * (high - low)[:2].max() / MOST_CELLS) / 10))
    ground = drives[0].site.ground_z
    if ground is None:
        ground = road_in_view(drives[0], topics)
    if ground is None:
        ground = (float(np.median(positions[:, 2])) if len(positions) else 0.0) - ANTENNA_HEIGHT
    rows, columns = (int(side / cell) + 1 for side in (high - low)[:2])
    return Grid(
        origin=(float(low[0]), float(low[1]), round(ground + LAYER_HEIGHT / 2, 1)),
        step=(cell, cell, LAYER_HEIGHT),
        shape=(rows, columns, LAYERS),
    )


def sector_from_bearings(
    motion: np.ndarray, best: np.ndarray, codebook: Codebook, on_vehicle: bool
) -> Codebook | None:
    """Angles for beams that have none, if the best beam's index follows the bearing along a line."""
    from scipy.stats import theilslopes  # slow to import, and `train` does not need it

    beams, best = codebook.beams, best // codebook.receive_beams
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
    listed = tuple(np.round(angles, 4).tolist())
    return codebook.replaced(kind="listed", angles=listed)
