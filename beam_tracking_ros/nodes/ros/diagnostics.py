"""A node's status on /diagnostics, once a second."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from beam_tracking_ros.nodes.ros.base import BaseNode, message_class, qos
from beam_tracking_ros.nodes.ros.messages import DIAGNOSTICS

PERIOD = 1.0
OK, WARN, ERROR = b"\0", b"\1", b"\2"
STATUS_TYPE = "diagnostic_msgs/msg/DiagnosticStatus"
_ARRAY_TYPE = "diagnostic_msgs/msg/DiagnosticArray"


class Status(NamedTuple):
    level: bytes
    message: str
    values: dict[str, object]
    link: str = ""

    @classmethod
    def of(cls, working: bool, problems: list[str], values: dict[str, object], link: str = "") -> "Status":
        """An error is a problem that keeps beams from coming out. A node that only waits gives a warning."""
        if not problems:
            return (
                cls(OK, "working", values, link) if working else cls(WARN, "waiting for frames", values, link)
            )
        return cls(WARN if working else ERROR, "; ".join(problems), values, link)

    @classmethod
    def of_part(cls, problem: str | None, values: dict[str, object], name: str) -> "Status":
        """Of a part beside the links. It does not say "working", since it knows nothing of their state."""
        return cls(WARN if problem else OK, problem or "no problem", values, name)

    def to_message(self, name: str) -> Any:
        pair = message_class("diagnostic_msgs/msg/KeyValue")
        values = [
            pair(key=key, value=f"{value:.3f}" if isinstance(value, float) else str(value))
            for key, value in self.values.items()
        ]
        return message_class(STATUS_TYPE)(
            level=self.level, name=name, message=self.message, hardware_id="none", values=values
        )


class Rates:
    """Counts events by name, and gives their rates over the time since it was last asked."""

    def __init__(self) -> None:
        self.totals: Counter[str] = Counter()
        self._before: Counter[str] = Counter()
        self._since = time.monotonic()

    def take(self) -> dict[str, float]:
        now = time.monotonic()
        rates = {
            name: (count - self._before[name]) / (now - self._since) for name, count in self.totals.items()
        }
        self._before, self._since = self.totals.copy(), now
        return rates


class Diagnostics:
    def __init__(self, node: BaseNode, statuses: Callable[[], Iterable[Status]]) -> None:
        self._node, self._statuses = node, statuses
        self._publisher = node.advertise(_ARRAY_TYPE, DIAGNOSTICS, qos(10))
        node.every(PERIOD, self._publish)

    def _publish(self) -> None:
        statuses = list(self._statuses())  # even for nobody: it logs what is wrong
        if not self._publisher.get_subscription_count():
            return
        array = message_class(_ARRAY_TYPE)()
        array.header.stamp = self._node.get_clock().now().to_msg()
        for status in statuses:
            name = self._node.get_fully_qualified_name() + (f": {status.link}" if status.link else "")
            array.status.append(status.to_message(name))
        self._publisher.publish(array)
