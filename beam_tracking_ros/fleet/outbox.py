"""A folder of bags that wait for `fleet upload`. When it is full it takes no more; it never deletes."""

import math
import os
import time
import uuid
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.codecs import encode
from beam_tracking_ros.recordings.writer import LiveRecorder
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.readings import Reading, Report, StaticTransforms
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

BAG_BYTES = 256 * 2**20  # before compression
BAG_SECONDS = 600.0
MESSAGE_OVERHEAD, BAG_OVERHEAD = 512, 65_536  # upper bounds on what MCAP and the metadata add
FULL_SECONDS = 1.0  # between two looks at whether an upload has made room


@dataclass
class _OpenBag:
    recorder: LiveRecorder
    opened: float = field(default_factory=time.monotonic)
    written: float = field(default_factory=time.monotonic)
    size: int = 0
    time: int = 0  # of the last frame, ns
    site: Site | None = None
    transforms: StaticTransforms = field(default_factory=lambda: StaticTransforms(()))
    stamps: dict[str, int] = field(default_factory=dict)  # of each sensor's last reading


class Outbox:
    """Each link has a bag of its own."""

    def __init__(self, folder: Path, limit_bytes: int) -> None:
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{folder} is a file: name a folder for the labelled frames")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._limit = folder, limit_bytes
        self._bags: dict[str, _OpenBag] = {}
        self._room, self._found_full = 0, -math.inf

    def write(self, link: str, frame: Frame, label: Report, transforms: StaticTransforms) -> None:
        """Raises InputError while the folder is full."""
        bag = self._bags.get(link)
        if bag and (frame.stamp <= bag.time or bag.size > BAG_BYTES):
            self._finish(link)
        messages = self._messages(self._bags.get(link), frame, label, transforms)
        if _size(messages) + BAG_OVERHEAD > self._room:
            self._make_room(BAG_OVERHEAD + _size(messages := self._messages(None, frame, label, transforms)))
        if link not in self._bags:
            name = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{uuid.uuid4().hex[:8]}"
            self._room -= BAG_OVERHEAD
            self._bags[link] = _OpenBag(LiveRecorder(self.folder / name))
        bag = self._bags[link]
        self._room -= _size(messages)
        bag.size, bag.time, bag.written = bag.size + _size(messages), frame.stamp, time.monotonic()
        bag.site, bag.transforms = _site(frame), transforms
        bag.stamps |= {sensor: reading.stamp for sensor, reading in frame.readings.items()}
        try:
            for message in messages:
                bag.recorder.write_raw(*message, frame.stamp)
        except OSError:
            self._finish(link)
            self._room, self._found_full = 0, time.monotonic()
            raise

    def finish_idle(self, seconds: float) -> None:
        """Finish the bags that have got nothing for so long, and those that have been open for long."""
        now = time.monotonic()
        with ExitStack() as finishing:  # one bag's failure must not leave the others unfinished
            for link, bag in self._bags.items():
                if now - bag.written >= seconds or now - bag.opened > BAG_SECONDS:
                    finishing.callback(self._finish, link)

    def _finish(self, link: str) -> None:
        self._bags.pop(link).recorder.close()

    def _make_room(self, needed: int) -> None:
        """Sizes are counted before compression, so only finished bags tell how much room is left."""
        if time.monotonic() - self._found_full > FULL_SECONDS:
            self.finish_idle(0)
            self._room = self._limit - _folder_size(self.folder)
            if needed <= self._room:
                return
            self._room, self._found_full = 0, time.monotonic()
        raise InputError(
            f"{self.folder} is full, so labelled frames are not recorded: "
            "run `beamtrack fleet upload --delete` on it, or raise record_limit"
        )

    @staticmethod
    def _messages(
        bag: _OpenBag | None, frame: Frame, label: Report, transforms: StaticTransforms
    ) -> list[tuple[str, str, bytes]]:
        """What the bag does not hold yet."""
        readings: list[Reading] = []
        if transforms.transforms and (bag is None or bag.transforms != transforms):
            readings.append(transforms)
        if bag is None or bag.site != _site(frame):
            readings.append(_site(frame))
        held = bag.stamps if bag else {}
        fresh = [each for sensor, each in frame.readings.items() if held.get(sensor) != each.stamp]
        # On replay a drive's first frame waits for the other sensors, but a later one may not.
        first = bag is None or frame.stamp - bag.time > DRIVE_GAP
        readings += sorted(fresh, key=lambda each: ((each.sensor == frame.anchor) != first, each.stamp))
        return [encode(reading) for reading in (*readings, label)]


def _site(frame: Frame) -> Site:
    """Gaps between labels cut a drive into several, which must stay on one side of a split."""
    return frame.site.over(Site(episode=frame.drive))


def _size(messages: list[tuple[str, str, bytes]]) -> int:
    return sum(len(raw) + len(raw) // 128 + MESSAGE_OVERHEAD for _, _, raw in messages)


def _folder_size(folder: Path) -> int:
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):  # an upload is deleting it
                size += Path(parent, name).stat().st_size
    return size
