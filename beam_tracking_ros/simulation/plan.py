"""A whole run, settled before it starts. Any episode follows from it alone, on any machine."""

import hashlib
import math
from dataclasses import dataclass

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.simulation.scene import Scene
from beam_tracking_ros.simulation.traffic.casting import longest_duration

_FIRST_STAMP = 1_700_000_000 * SECOND
_PAUSE = 3  # s between drives; over 2 s ends a drive


@dataclass(frozen=True)
class Plan:
    layouts: tuple[Scene, ...]  # episodes take them in turn
    seed: int
    noise: tuple[bool, ...]  # by variant: the bag, and its twin if there is one

    def scene_of(self, episode: int) -> Scene:
        return self.layouts[episode % len(self.layouts)]

    def lighting_of(self, episode: int) -> str:
        lighting = self.scene_of(episode).lighting
        return lighting[episode // len(self.layouts) % len(lighting)]

    def drive_number(self, episode: int, link: int) -> int:
        return episode * max(scene.links for scene in self.layouts) + link

    def start_stamp(self, drive: int) -> int:
        slot = math.ceil(max(map(longest_duration, self.layouts))) + _PAUSE
        return _FIRST_STAMP + drive * slot * SECOND

    def check(self, episodes: int) -> None:
        if self.start_stamp(self.drive_number(episodes, 0)) >= 2**31 * SECOND:
            raise InputError(f"{episodes:,} episodes would outlast ROS stamps: use several bags and seeds")

    def fingerprint(self) -> str:
        """Equal for plans that give the same episodes."""
        digest = hashlib.sha256(repr((self.seed, self.noise)).encode())
        for scene in self.layouts:
            digest.update(scene.model_dump_json(exclude={"episodes"}).encode())
            for file in scene.files:
                digest.update(repr((file.stat().st_size, file.stat().st_mtime_ns)).encode())
        return digest.hexdigest()
