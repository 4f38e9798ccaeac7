"""Choosing drives. Episodes stay whole; a recording with too few of them is cut into time blocks."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

BLOCKS_PER_PART = 3
VALIDATION_EVERY = 8  # episodes


def episode_of(drive: Drive) -> tuple[Path, int]:
    return drive.bag, drive.episode


@dataclass(frozen=True)
class DriveList:
    """Drive numbers, written 1,2,5-9."""

    ranges: tuple[range, ...]

    @classmethod
    def parse(cls, text: str | Iterable[int]) -> "DriveList":
        text = text if isinstance(text, str) else ",".join(map(str, text))
        ranges = []
        for part in text.strip(", ").split(","):
            match = re.fullmatch(r"\s*(\d{1,18})\s*(?:-\s*(\d{1,18})\s*)?", part)
            if not match or int(match[2] or match[1]) < int(match[1]):
                raise InputError(f"'{text}' is not a list of drives: write it like 1,2,5-9")
            ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
        return cls(tuple(ranges))

    def __contains__(self, number: int) -> bool:
        return any(number in each for each in self.ranges)

    def pick(self, drives: Sequence[Drive]) -> list[Drive]:
        numbers = {drive.number for drive in drives}
        for each in self.ranges:
            if not any(number in each for number in numbers):
                named = each.start if len(each) == 1 else f"{each.start}-{each.stop - 1}"
                raise InputError(
                    f"{drives[0].bag} has no drive {named}: they run from {min(numbers)} to {max(numbers)}"
                )
        return [drive for drive in drives if drive.number in self]


@dataclass(frozen=True)
class Selection:
    """`--drives` and `--fold`. The fold's episodes are the test: learning leaves them out."""

    drives: DriveList | None = None
    fold: tuple[int, int] | None = None

    @classmethod
    def parse(cls, drives: str | Iterable[int] | None = None, fold: str | None = None) -> "Selection":
        parts = None
        if fold is not None:
            match = re.fullmatch(r"\s*(\d{1,6})\s*/\s*(\d{1,6})\s*", fold)
            if not match or not int(match[1]) < int(match[2]) or int(match[2]) < 2:
                raise InputError(f"'{fold}' is not a fold: write I/N with I below N and N from 2, like 0/5")
            parts = int(match[1]), int(match[2])
        return cls(None if drives is None else DriveList.parse(drives), parts)

    def may_need(self, number: int, episode: int) -> bool:
        return self.drives is None or number in self.drives

    def for_learning(self, drives: Sequence[Drive]) -> list[Drive]:
        return self._pick(drives, test=False)

    def for_testing(self, drives: Sequence[Drive]) -> list[Drive]:
        return self._pick(drives, test=True)

    def _pick(self, drives: Sequence[Drive], test: bool) -> list[Drive]:
        picked = list(drives) if self.drives is None else self.drives.pick(drives)
        if self.fold is None:
            return picked
        index, count = self.fold
        picked = [drive for drive in in_parts(picked, count) if (drive.episode % count == index) == test]
        if not picked:
            raise InputError(f"{drives[0].bag}: fold {index}/{count} leaves no drive: choose another fold")
        return picked


def in_parts(drives: Sequence[Drive], parts: int) -> list[Drive]:
    """The drives, with those of any bag that has fewer than `parts` episodes cut into time blocks."""
    result = []
    for bag in dict.fromkeys(drive.bag for drive in drives):
        own = [drive for drive in drives if drive.bag == bag]
        episodes = sorted({drive.episode for drive in own})
        if len(episodes) >= parts:
            result += own
            continue
        count = math.ceil(BLOCKS_PER_PART * parts / len(episodes))
        for drive in own:
            result += _blocks(drive, count, episodes.index(drive.episode) * count)
    return result


def _blocks(drive: Drive, count: int, first_episode: int) -> list[Drive]:
    """Equal stretches of time, each without its last moments, so that no block leaks into the next.

    Links that drive at the same time are cut at the same moments.
    """
    first, last = drive.traffic or (int(drive.frame_stamps[0]), int(drive.frame_stamps[-1]))
    times = drive.frame_stamps - first  # so that no frame is in two blocks
    length = (last - first + 1) / count
    guard = min(DRIVE_GAP, length / 5)
    opens, closes = length * np.arange(count), np.r_[length * np.arange(1, count) - guard, length * count]
    starts, ends = np.searchsorted(times, [opens, closes]).tolist()
    blocks = []
    for place, (start, end) in enumerate(zip(starts, ends, strict=True)):
        if end > start:
            blocks.append(drive.block(slice(start, end), first_episode + place))
            blocks[-1].traffic = drive.traffic and (first + int(opens[place]), first + int(closes[place]))
    return blocks


def hold_out(drives: Sequence[Drive], every: int = VALIDATION_EVERY) -> tuple[list[Drive], list[Drive]]:
    """(training, validation): one episode in `every`, spread evenly, validates."""
    episodes = list(dict.fromkeys(map(episode_of, drives)))
    if len(episodes) < 4:
        drives = in_parts(drives, every)
        episodes = list(dict.fromkeys(map(episode_of, drives)))
    if len(episodes) < 2:
        raise InputError(f"{drives[0].bag}: too few frames to keep any for validation: record more")
    held = set(episodes[min(every, len(episodes)) // 2 :: every])
    return [d for d in drives if episode_of(d) not in held], [d for d in drives if episode_of(d) in held]


def unlearnt(drives: Sequence[Drive], learnt_from: Iterable[tuple[str, int, int]]) -> list[Drive]:
    """The drives of episodes that share no frame with what a model learnt from."""
    spans: dict[str, list[tuple[int, int]]] = {}
    for fingerprint, first, end in learnt_from:
        spans.setdefault(fingerprint, []).append((first, end))
    seen = {
        episode_of(drive)
        for drive in drives
        if any(
            first < drive.span[2] and drive.span[1] < end for first, end in spans.get(drive.fingerprint, ())
        )
    }
    return [drive for drive in drives if episode_of(drive) not in seen]
