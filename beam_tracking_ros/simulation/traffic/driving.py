"""The built-in traffic: the intelligent driver model on each lane, with changing wishes and stops."""

import numpy as np

from beam_tracking_ros.common.errors import check_limit
from beam_tracking_ros.simulation.scene import Mix, Scene, TrafficSettings
from beam_tracking_ros.simulation.traffic.lanes import CentreLine
from beam_tracking_ros.simulation.traffic.vehicles import Traffic
from beam_tracking_ros.simulation.world.meshes import VEHICLE_SIZES

_TICK = 0.02  # s
_WARM_UP = 6.0  # s before time 0, so that an episode can open on a stop or a queue
_MOST_VEHICLE_SECONDS = 500_000  # about 1 GB
_ACCELERATION = 2.0  # m/s^2
_BRAKING = 3.0  # m/s^2
_HEADWAY = 1.0  # s
_STANDING_GAP = 2.0  # m
_WISH_TIME = 10.0  # s that a driver keeps a wished speed, on average


def drive(scene: Scene, duration: float, random: np.random.Generator) -> Traffic:
    """Traffic from before time 0 until `duration`."""
    lines = [CentreLine(lane) for lane in scene.lanes]
    queues = [
        _fill(line.length, lane.mix or scene.traffic.mix, scene.traffic.gap, random)
        for lane, line in zip(scene.lanes, lines, strict=True)
    ]
    kinds, sizes, starts = (np.concatenate(part) for part in zip(*queues, strict=True))
    lanes = np.repeat(np.arange(len(lines)), [len(queue[0]) for queue in queues])

    # Each lane is driven as a loop: its first vehicle follows its last, one lap on.
    leaders = np.concatenate([np.roll(np.flatnonzero(lanes == lane), -1) for lane in range(len(lines))])
    laps = np.array([line.length for line in lines])[lanes] * (leaders <= np.arange(len(lanes)))
    to_bumper = laps - (sizes[:, 0] + sizes[leaders, 0]) / 2
    times = np.arange(-_WARM_UP, duration + 2 * _TICK, _TICK)
    check_limit(f"{scene.name}: vehicles times seconds", len(kinds) * np.ptp(times), _MOST_VEHICLE_SECONDS)
    distances = _follow(starts, leaders, to_bumper, len(times), scene.traffic, random)

    poses = np.empty((*distances.shape, 3))
    for index, (lane, line) in enumerate(zip(scene.lanes, lines, strict=True)):
        along = distances[:, lanes == index]
        lane_poses = line.at(along)
        if not lane.closed:  # absent for a tick, so that nothing is drawn between the end and the start
            lane_poses[1:][np.diff(along // line.length, axis=0) > 0] = np.nan
        poses[:, lanes == index] = lane_poses
    linked = np.array([lane.linked for lane in scene.lanes])[lanes]
    return Traffic(kinds, sizes, linked & (kinds == "car"), times, poses)


def _fill(
    length: float, mix: Mix, gap: tuple[float, float], random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Kinds, sizes and distances of the vehicles that fit on a lane; at least one."""
    most = int(length / VEHICLE_SIZES["car"][0]) + 1
    names = sorted(mix)
    shares = np.array([mix[name] for name in names])
    kinds = random.choice(names, most, p=shares / shares.sum())
    sizes = np.array([VEHICLE_SIZES[kind] for kind in kinds])
    sizes *= 1 + random.uniform(-1, 1, sizes.shape) * (0.12, 0.03, 0.08)
    ends = np.cumsum(sizes[:, 0] + random.uniform(*gap, most).clip(_STANDING_GAP))
    count = max(1, int(np.searchsorted(ends, length)))
    centres = ends - sizes[:, 0] / 2 + random.uniform(0, length)
    return kinds[:count], sizes[:count], centres[:count]


def _follow(
    starts: np.ndarray,
    leaders: np.ndarray,
    to_bumper: np.ndarray,
    ticks: int,
    settings: TrafficSettings,
    random: np.random.Generator,
) -> np.ndarray:
    """(ticks, vehicles) distance along the lane."""
    count = len(starts)
    wishes = random.uniform(*settings.speed, count)
    speeds = np.minimum(wishes, (starts[leaders] - starts + to_bumper).clip(0) / _HEADWAY)
    waits = np.zeros(count)  # s left of a stop, which run once the vehicle stands
    distances = np.tile(starts, (ticks, 1))
    for tick in range(1, ticks):
        changes, stops, draws = random.random((3, count))
        wishes = np.where(changes < _TICK / _WISH_TIME, np.interp(draws, (0, 1), settings.speed), wishes)
        stopping = stops < _TICK * settings.stops / 60
        waits = np.where(
            stopping, np.interp(draws, (0, 1), settings.stop_time), waits - _TICK * (speeds == 0)
        )

        here = distances[tick - 1]
        gaps = (here[leaders] - here + to_bumper).clip(0.1)
        closing = (speeds - speeds[leaders]) / (2 * np.sqrt(_ACCELERATION * _BRAKING))
        wanted_gaps = _STANDING_GAP + (speeds * (_HEADWAY + closing)).clip(0)
        free = np.where(waits > 0, -_BRAKING, (_ACCELERATION * (1 - (speeds / wishes) ** 4)).clip(-_BRAKING))
        speeds = (speeds + _TICK * (free - _ACCELERATION * (wanted_gaps / gaps) ** 2)).clip(0)
        distances[tick] = here + _TICK * speeds
    return distances
