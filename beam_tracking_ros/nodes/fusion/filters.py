"""`sync:=approximate` and `exact`: a frame is a set of messages that message_filters has matched."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

from rclpy.time import Time

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.parameters import Parameters
from beam_tracking_ros.sensing.readings import Stamped

QUEUE_SIZE = 20


class Matcher:
    def __init__(self, settings: Parameters) -> None:
        try:
            import message_filters
        except ImportError:
            raise InputError(
                f"sync {settings.sync} needs message_filters, which comes with a ROS installation: "
                "source that, or use sync latest"
            ) from None
        self._library, self._settings = message_filters, settings
        self.topics = settings.sync_topics
        self.unmatched = 0  # messages since the last match
        self._matches: list[list[Stamped]] = []
        self._start()

    def _start(self) -> None:
        self._sources = {topic: self._library.SimpleFilter() for topic in self.topics}
        self._last: dict[str, int] = {}
        sources = list(self._sources.values())
        if self._settings.sync == "exact":
            self._filter = self._library.TimeSynchronizer(sources, QUEUE_SIZE)
        else:
            slop = self._settings.sync_slop
            self._filter = self._library.ApproximateTimeSynchronizer(sources, QUEUE_SIZE, slop)
        self._filter.registerCallback(self._matched)

    def push(self, topic: str, reading: Stamped) -> list[list[Stamped]]:
        """The sets that this reading completes. A set's readings all take the stamp of the first topic's."""
        if reading.stamp < self._last.get(topic, 0):
            self._start()  # a full queue drops its earliest stamp, so it would never match after a loop
        self._last[topic] = reading.stamp
        self.unmatched += 1
        header = SimpleNamespace(stamp=Time(nanoseconds=max(reading.stamp, 0)).to_msg())
        self._sources[topic].signalMessage(SimpleNamespace(header=header, reading=reading))
        matches, self._matches = self._matches, []
        return matches

    def _matched(self, *messages: Any) -> None:
        self.unmatched = 0
        self._matches.append([replace(each.reading, stamp=messages[0].reading.stamp) for each in messages])
