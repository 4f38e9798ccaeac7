"""Wireless InSite's path files (.p2m), from which Raymobtime's rays are made."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import read_text


@dataclass(frozen=True, eq=False)
class PropagationPath:
    """Angles are rad: azimuth anticlockwise from +x, zenith down from +z."""

    power: float  # dBm
    phase: float  # NaN in files that have none
    delay: float  # s
    arrival_zenith: float
    arrival_azimuth: float
    departure_zenith: float
    departure_azimuth: float
    interactions: str  # such as Tx-R-Rx
    points: np.ndarray  # (interactions + 2, 3) m, from the transmitter to the receiver


def _path(lines: Iterator[list[str]]) -> PropagationPath:
    _, bounces, power, *rest = next(lines)
    degrees, delay, *angles = map(float, rest if len(rest) == 6 else ["nan", *rest])
    phase, arrival_zenith, arrival_azimuth, zenith, azimuth = np.radians([degrees, *angles]).tolist()
    (interactions,) = next(lines)
    points = np.array([next(lines) for _ in range(int(bounces) + 2)], float).reshape(int(bounces) + 2, 3)
    return PropagationPath(
        float(power), phase, delay, arrival_zenith, arrival_azimuth, zenith, azimuth, interactions, points
    )


def read_insite_paths(path: str | Path) -> dict[int, list[PropagationPath]]:
    """Each receiver's paths, by the receiver's number."""
    line_number = 0

    def content() -> Iterator[list[str]]:
        nonlocal line_number
        for line in read_text(Path(path)).splitlines():
            line_number += 1
            if words := line.partition("#")[0].split():
                yield words

    lines = content()
    receivers = {}
    try:
        (count,) = map(int, next(lines))
        for _ in range(count):
            number, paths = map(int, next(lines))
            if paths:
                next(lines)  # total power and delays
            receivers[number] = [_path(lines) for _ in range(paths)]
    except StopIteration:
        raise InputError(f"{path} is cut off after line {line_number}: copy it again") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{path}, line {line_number}: this is not InSite's paths format") from None
    return receivers


def inspect_insite_paths(path: Path) -> dict[str, Any]:
    """For each receiver: how many paths it has, whether the direct one is among them, and the strongest."""
    receivers: dict[str, dict[str, Any]] = {}
    for number, paths in read_insite_paths(path).items():
        facts = receivers[str(number)] = {"paths": len(paths)}
        facts["line_of_sight"] = any(len(each.points) == 2 for each in paths)
        if paths:
            strongest = max(paths, key=lambda each: each.power)
            facts["strongest"] = {
                "interactions": strongest.interactions,
                "power_dbm": strongest.power,
                "delay_ns": round(strongest.delay * 1e9, 3),
                "departure_azimuth_deg": round(math.degrees(strongest.departure_azimuth), 3),
                "arrival_azimuth_deg": round(math.degrees(strongest.arrival_azimuth), 3),
            }
    reached = any(facts["paths"] for facts in receivers.values())
    return {"receivers": receivers, "problems": [] if reached else [f"{path.name}: no receiver has a path"]}
