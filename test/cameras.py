"""A pinhole camera and its detector for the drives of `rig.py`. It stands near the array, and looks north."""

import numpy as np
import rig

FIELD_OF_VIEW, PLACE = np.radians(110), np.array([0.5, 0.0])  # rad; m east and north
CAR = 4.5, 1.5  # m long and high
JITTER, MISSED = 0.003, 0.05  # shares of the picture, and of the boxes


def boxes_of(positions, yaw=0.0):
    """(n, 4) for cars at `positions` (n, 2), NaN outside the picture. `yaw` turns the camera to the right."""
    east, north = (positions - PLACE).T
    right, depth = east * np.cos(yaw) - north * np.sin(yaw), east * np.sin(yaw) + north * np.cos(yaw)
    scale = 0.5 / np.tan(FIELD_OF_VIEW / 2) / np.maximum(depth, 1)
    boxes = np.column_stack(
        [0.5 + right * scale, 0.5 + 2 * rig.BELOW_ARRAY * scale, CAR[0] * scale, 2 * CAR[1] * scale]
    )
    return np.where((np.abs(boxes[:, :1] - 0.5) < 0.5), boxes, np.nan)


def film(scene, kind="honest"):
    """For each slot, the boxes of the link, two other cars and a parked one; None without a picture.

    It `lies` by never showing the link, is `turned` by 15 degrees or `stops` halfway, or shows `noise`.
    """
    count, random = len(scene.times), np.random.default_rng([scene.seed, 7])
    seconds = scene.times - rig.START
    ticks = (seconds / rig.TICK).astype(int)
    others = [
        rig.mixed_route(scene.seed + seed, seconds[-1] + 21)[0][ticks + seed * 10] for seed in (100, 200)
    ]
    cars = [*others, np.tile([-6.0, 19.0], (count, 1)), *([] if kind == "lies" else [scene.positions])]
    late = np.arange(count) >= count // 2
    boxes = np.stack([boxes_of(car, np.radians(15) * late * (kind == "turned")) for car in cars], axis=1)
    boxes += random.normal(0, JITTER, boxes.shape)
    if kind == "noise":
        boxes[:, :, 0] = random.random(boxes.shape[:2])
    seen = np.isfinite(boxes[:, :, 0]) & (random.random(boxes.shape[:2]) > MISSED)
    return [
        None if kind == "stops" and late[slot] else random.permutation(boxes[slot, seen[slot]])
        for slot in range(count)
    ]


class Filmed:
    """Stands in for a link in `rig.drive`, and hands it each slot's boxes, `delay` slots late."""

    def __init__(self, link, scene, boxes, delay=0):
        self.report, self.fix, self._link = link.report, link.fix, link
        self._pictures = iter([(None, None)] * delay + list(zip(scene.times.tolist(), boxes, strict=True)))

    def decide(self, time):
        taken, boxes = next(self._pictures)
        if boxes is not None:
            self._link.detections(taken, boxes)
        return self._link.decide(time)
