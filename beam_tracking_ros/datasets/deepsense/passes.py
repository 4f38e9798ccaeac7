"""Puts an index's samples in order, and groups them into passes with a stamp for each frame."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import numpy as np
import pymap3d

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.datasets.deepsense.index import (
    BASE_STATION,
    FILE_ROLES,
    POWERS,
    VEHICLE,
    Sample,
)
from beam_tracking_ros.datasets.deepsense.testbed import made_up_note
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

_DAY = 86_400 * SECOND
# Raw GPS moves up to 2 m between samples of scenario 5, and 6 m or more between its passes.
_JUMP_METRES, _JUMP_STEPS = 5.0, 5
T = TypeVar("T")


@dataclass(frozen=True)
class Pass:
    number: int
    episode: int
    samples: list[Sample]
    stamps: list[int]  # ns, one for each frame of each sample
    has_real_stamps: bool = False
    guessed_stamps: int = 0  # among the real ones


def _file_number(sample: Sample) -> int:
    files = sample.frames[-1]
    for role in (POWERS, VEHICLE, *FILE_ROLES):
        if role in files and role != BASE_STATION and (number := re.search(r"_(\d{1,9})", files[role].stem)):
            return int(number[1])
    raise InputError(
        f"{sample.row.place}: no file name in this row has a number "
        "to order it by: give an index with passes, with --index"
    )


def in_time(samples: Sequence[T], times: Sequence[int | None], step: int) -> list[tuple[T, int]]:
    """Each sample with a stamp of its own, in order. `times` are ns since midnight, not all unknown."""
    known = [time for time in times if time is not None]
    crosses_midnight = max(known) - min(known) > _DAY // 2
    # A sample without a time shares that of the one before it.
    time, sharing = known[0] - times.index(known[0]) * step, defaultdict(list)
    for sample, own in zip(samples, times, strict=True):
        time = time if own is None else own
        sharing[time + _DAY * (crosses_midnight and time < _DAY // 2)].append(sample)
    stamped = []
    for time, following in pairwise([*sorted(sharing), max(sharing) + _DAY]):
        apart = min(step, (following - time) // len(sharing[time]))
        stamped += [(sample, time + place * apart) for place, sample in enumerate(sharing[time])]
    return stamped


def notes_on_stamps(groups: list[Pass], step: int) -> Iterator[str]:
    if made_up := sum(not group.has_real_stamps for group in groups):
        yield f"{made_up_note(step)}, in {made_up} of {len(groups)} drives"
    if guessed := sum(group.guessed_stamps for group in groups):
        yield f"samples with no time of their own are put after the one before: {guessed}"


def _timed_pass(number: int, samples: list[Sample], step: int) -> Pass:
    known = {sample.time for sample in samples if sample.time is not None}
    if len(known) < len(samples):  # the times alone cannot give the order
        has_indices = len({sample.index for sample in samples} - {None}) == len(samples)
        samples = sorted(samples, key=(lambda sample: sample.index or 0) if has_indices else _file_number)
    if len(known) < min(2, len(samples)):
        return Pass(number, number, samples, [place * step for place in range(len(samples))])
    ordered, stamps = map(
        list, zip(*in_time(samples, [sample.time for sample in samples], step), strict=True)
    )
    return Pass(
        number, number, ordered, stamps, has_real_stamps=True, guessed_stamps=len(samples) - len(known)
    )


def numbered_passes(samples: list[Sample], step: int) -> list[Pass]:
    """By seq_index. Only the stamps of samples whose times are missing or repeat are made up."""
    groups: dict[int, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.pass_number or 0, []).append(sample)
    return [_timed_pass(number, group, step) for number, group in sorted(groups.items())]


def passes_by_position(
    samples: list[Sample], step: int, position: Callable[[Sample], tuple[float, float] | None]
) -> list[Pass]:
    """For the task layout: ordered by file number, cut where the vehicle jumps, and counted from 1."""
    samples = sorted(samples, key=_file_number)
    numbers = np.array([_file_number(sample) for sample in samples])
    cuts: set[int] = set((np.flatnonzero(np.diff(numbers) * step > DRIVE_GAP) + 1).tolist())
    known = {place: point for place, sample in enumerate(samples) if (point := position(sample))}
    if len(known) > 1:
        places, (latitudes, longitudes) = np.array(list(known)), np.array(list(known.values())).T
        east, north, _ = pymap3d.geodetic2enu(latitudes, longitudes, 0, latitudes[0], longitudes[0], 0)
        moves = np.hypot(np.diff(east), np.diff(north))
        cuts.update(places[1:][moves > max(_JUMP_METRES, _JUMP_STEPS * np.median(moves))])
    # A hole in the numbers is a sample that is not in this file, and it took its time.
    return [
        Pass(number, number, samples[start:stop], ((numbers[start:stop] - numbers[start]) * step).tolist())
        for number, (start, stop) in enumerate(pairwise([0, *sorted(cuts), len(samples)]), 1)
    ]


def windows(samples: list[Sample], step: int) -> list[Pass]:
    """Each window is a drive. Windows that share a file are one episode, so that no split parts them."""
    from scipy.sparse import coo_matrix, csgraph

    first_user: dict[Path, int] = {}
    links = [
        (place, first_user.setdefault(path, place))
        for place, sample in enumerate(samples)
        for files in sample.frames
        for role, path in files.items()
        if role != BASE_STATION
    ]
    ends = np.array(links, int).reshape(-1, 2).T
    graph = coo_matrix((np.ones(len(links)), tuple(ends)), shape=(len(samples), len(samples)))
    _, episodes = csgraph.connected_components(graph, directed=False)
    indices = [sample.index for sample in samples if sample.index is not None]
    numbers = indices if len(set(indices)) == len(samples) else range(len(samples))
    return [
        Pass(
            number,
            int(episode) if sample.pass_number is None else sample.pass_number,
            [sample],
            [frame * step for frame in range(len(sample.frames))],
        )
        for number, episode, sample in zip(numbers, episodes, samples, strict=True)
    ]
