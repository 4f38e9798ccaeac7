"""What every kind of storage file offers."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class StoredTopic:
    """A topic as it is stored."""

    name: str
    msgtype: str  # as in ROS 2: package/msg/Type
    serialization: str  # "cdr" or "ros1"


Stored = tuple[StoredTopic, int, bytes]  # with the bag time in ns and the stored bytes


class StorageFile(Protocol):
    counts: dict[StoredTopic, int]
    problems: list[str]

    def messages(self, channels: Collection[StoredTopic]) -> Iterator[Stored]:
        """By bag time; equal times keep the order of writing."""
