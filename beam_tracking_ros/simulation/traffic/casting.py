"""Picks an episode's traffic and the cars that carry its receivers."""

import math
from dataclasses import dataclass, replace

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.simulation.scene import MountedSensor, Scene
from beam_tracking_ros.simulation.traffic.driving import drive
from beam_tracking_ros.simulation.traffic.sumo import Trace
from beam_tracking_ros.simulation.traffic.vehicles import Traffic, wrapped
from beam_tracking_ros.simulation.world.meshes import VEHICLE_SIZES

LONGEST_PASS = 30.0  # s
_ATTEMPTS, _SEARCH_TIME = 200, 3000.0  # give up after so many draws, or so many s of traffic
_ANY_CAR = (3.6, 1.6, 1.35), (5.4, 2.0, 1.95)  # m, from a city car to a van


@dataclass(frozen=True, eq=False)
class Cast:
    traffic: Traffic
    receivers: list[int]  # vehicles
    duration: float  # s from time 0
    look_alikes: tuple[tuple[int, int], ...] = ()  # a vehicle, and the receiver that it looks like


def longest_duration(scene: Scene) -> float:
    return LONGEST_PASS if scene.steps is None else scene.steps * scene.step


def cast_episode(scene: Scene, trace: Trace | None, random: np.random.Generator) -> Cast:
    """Draw traffic until enough cars stay in the area, or one crosses it."""
    duration = longest_duration(scene)
    for _ in range(min(_ATTEMPTS, math.ceil(_SEARCH_TIME / duration))):
        traffic = trace.stretch(duration, random) if trace else drive(scene, duration, random)
        covered = _covered(scene, traffic.poses) & traffic.linkable
        if scene.steps is None:
            cast = _whole_pass(traffic, covered, scene.step, random)
        else:
            cast = _staying(traffic, covered, scene.traffic.receivers, duration, random)
        if cast is not None:
            return _with_bodies(cast, scene, random)
    wanted = (
        f"no car crosses `area` within {duration:g} s: let a lane run through it, or set `steps`"
        if scene.steps is None
        else f"{scene.traffic.receivers} car(s) never stay in `area` for {duration:g} s: "
        "enlarge it, add traffic, or lower `steps` or traffic.receivers"
    )
    raise InputError(f"{scene.traffic.sumo or scene.name}: {wanted}")


def _with_bodies(cast: Cast, scene: Scene, random: np.random.Generator) -> Cast:
    """Sizes change after the drive, by less than the gap that standing cars keep."""
    sizes, cars = cast.traffic.sizes, np.flatnonzero(cast.traffic.kinds == "car")
    carries = any(isinstance(each, MountedSensor) and each.mount == "vehicle" for _, each in scene.sensors)
    if scene.traffic.linked_car == "red":
        sizes[cast.receivers] = VEHICLE_SIZES["car"]
    else:
        sizes[cars] = random.uniform(*_ANY_CAR, (len(cars), 3))
        if carries:  # the site states one height for the sensors on its roof
            sizes[cast.receivers, 2] = VEHICLE_SIZES["car"][2]
    others = np.setdiff1d(cars, cast.receivers)
    alike = others[random.random(len(others)) < scene.traffic.look_alikes]
    models = random.choice(cast.receivers, len(alike))
    sizes[alike] = sizes[models]
    return replace(cast, look_alikes=tuple(zip(alike.tolist(), models.tolist(), strict=True)))


def _covered(scene: Scene, poses: np.ndarray) -> np.ndarray:
    area, station = scene.area, scene.base_stations[0]
    x, y = poses[..., 0], poses[..., 1]
    inside = (area.x[0] <= x) & (x <= area.x[1]) & (area.y[0] <= y) & (y <= area.y[1])
    if area.sector is not None:
        bearings = np.arctan2(y - station.position[1], x - station.position[0])
        inside &= np.abs(wrapped(bearings - station.yaw)) <= area.sector / 2
    return inside


def _staying(
    traffic: Traffic, covered: np.ndarray, count: int, duration: float, random: np.random.Generator
) -> Cast | None:
    if traffic.times[-1] < duration:
        return None
    first, last = np.searchsorted(traffic.times, [0, duration], side="right")
    cars = np.flatnonzero(covered[max(0, first - 1) : last + 1].all(axis=0))
    if len(cars) < count:
        return None
    return Cast(traffic, random.choice(cars, count, replace=False).tolist(), duration)


def _whole_pass(
    traffic: Traffic, covered: np.ndarray, step: float, random: np.random.Generator
) -> Cast | None:
    passes = []
    for car in range(covered.shape[1]):
        crossings = np.flatnonzero(np.diff(covered[:, car]))[int(covered[0, car]) :]
        if len(crossings) >= 2:
            start, end = traffic.times[[crossings[0] + 1, crossings[1]]]
            if start >= 0 and step < end - start <= LONGEST_PASS:
                passes.append((car, start, end))
    if not passes:
        return None
    car, start, end = passes[random.integers(len(passes))]
    start += random.uniform(0, step)  # or every pass would open at the same spot
    return Cast(replace(traffic, times=traffic.times - start), [car], end - start)
