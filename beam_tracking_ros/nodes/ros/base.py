"""What our nodes share: validated parameters, timers on the steady clock, and throttled complaints."""

import importlib
import math
import time
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.clock import Clock, ClockType
from rclpy.exceptions import InvalidTopicNameException
from rclpy.node import Node
from rclpy.parameter import Parameter
from rclpy.publisher import Publisher
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.timer import Timer

from beam_tracking_ros.common.errors import InputError, fault_kind
from beam_tracking_ros.common.settings import Settings, validated
from beam_tracking_ros.nodes.ros.parameters import ROS_PARAMETERS, Parameters, flattened, parameters_from
from beam_tracking_ros.sensing.readings import SECOND

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks  # type: ignore[no-redef]

RCLPY_PARAMETERS = ("use_sim_time", *ROS_PARAMETERS)
LOG_PERIOD = 10.0  # s between two log lines on one kind of problem
PROBLEM_LIFE = 2.0  # s that a problem stays in the diagnostics
MAX_PROBLEMS = 100


@cache
def message_class(msgtype: str) -> Any:
    package, _, name = msgtype.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), name)


def qos(depth: int, reliable: bool = True, latched: bool = False) -> QoSProfile:
    return QoSProfile(
        depth=depth,
        reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
        durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
    )


class BaseNode(Node):
    """`groups` are the parameters that the node declares. It accepts the other nodes' too.

    Those named in `live` can be set while it runs, which calls `apply_settings`.
    """

    def __init__(
        self, name: str, groups: Sequence[type[Settings]] = (), live: Collection[str] = (), **options: Any
    ) -> None:
        super().__init__(name, automatically_declare_parameters_from_overrides=True, **options)
        self.done = False  # ends the process
        self._steady = Clock(clock_type=ClockType.STEADY_TIME)  # timers must run while /clock stands still
        self._problems: dict[str, tuple[str, float, float]] = {}  # by kind: text, last seen, last logged
        self.settings = self._read_parameters(groups, live)
        if self.settings.use_sim_time:  # from the file `params`, which rclpy does not read
            self.set_parameters([Parameter("use_sim_time", value=True)])
        self._live = live
        self.add_on_set_parameters_callback(self._on_set_parameters)

    def _read_parameters(self, groups: Sequence[type[Settings]], live: Collection[str]) -> Parameters:
        names = [name for name in self.get_parameters_by_prefix("") if not name.startswith(RCLPY_PARAMETERS)]
        given = {name: self.get_parameter(name).value for name in names}
        settings = parameters_from(given)
        for name in given:
            self.undeclare_parameter(name)
        fields = {name: field for group in groups for name, field in group.model_fields.items()}
        declared: list[Any] = []
        for name, value in flattened(settings.model_dump(mode="json", include=set(fields))):
            description = fields[name.partition(".")[0]].description
            # With a fixed type, rclpy would refuse `probe_budget 3` for not being written 3.0.
            access = {"dynamic_typing": True} if name in live else {"read_only": True}
            declared.append((name, value, ParameterDescriptor(description=description, **access)))
        self.declare_parameters("", declared, ignore_override=True)
        return settings

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        changes = {each.name: each.value for each in parameters if each.name in self._live}
        try:
            if changes:
                self.apply_settings(validated(Parameters, dict(self.settings) | changes, ""), set(changes))
        except (InputError, OSError) as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def apply_settings(self, settings: Parameters, changed: set[str]) -> None:
        """Go on with these, which are valid. To refuse them, raise InputError before anything has changed."""
        self.settings = settings

    def clock_at(self, arrived: int) -> int:
        """The node's time, in ns, for a recent arrival on the system clock."""
        return self.get_clock().now().nanoseconds if self.get_parameter("use_sim_time").value else arrived

    def finish(self) -> None:
        """Called once before the process ends, while every node still works."""

    def resolve(self, topic: str) -> str:
        """The full name of a topic, after remapping."""
        try:
            return self.resolve_topic_name(topic)
        except (RuntimeError, ValueError, InvalidTopicNameException):
            raise InputError(f"'{topic}' is not a valid topic name") from None

    # rclpy's default event handlers are left out: the executor would poll each before every callback.

    def advertise(self, msgtype: str, topic: str, profile: QoSProfile) -> Publisher:
        events = PublisherEventCallbacks(use_default_callbacks=False)
        return self.create_publisher(message_class(msgtype), topic, profile, event_callbacks=events)

    def subscribe(self, msgtype: str, topic: str, callback: Callable[..., None], profile: QoSProfile) -> Any:
        """The callback gets CDR bytes."""
        events = SubscriptionEventCallbacks(use_default_callbacks=False)
        kind = message_class(msgtype)
        return self.create_subscription(kind, topic, callback, profile, event_callbacks=events, raw=True)

    def every(self, seconds: float, callback: Callable[[], None]) -> Timer:
        return self.create_timer(seconds, callback, clock=self._steady)

    def complain(self, problem: object, lasting: bool = True) -> None:
        """Log a problem unless one of its kind has just been. A lasting one stays in `problems` a while."""
        text, now = str(problem), time.monotonic()
        kind = fault_kind(text)
        _, _, logged = self._problems.pop(kind, ("", 0.0, -math.inf))
        if now - logged >= LOG_PERIOD:
            self.get_logger().warning(text)
            logged = now
        self._problems[kind] = (text, now if lasting else -math.inf, logged)
        if len(self._problems) > MAX_PROBLEMS:
            del self._problems[next(iter(self._problems))]

    @property
    def problems(self) -> list[str]:
        now = time.monotonic()
        return [text for text, seen, _ in self._problems.values() if now - seen < PROBLEM_LIFE]


class Alarm:
    """A one-shot timer."""

    def __init__(self, node: BaseNode, callback: Callable[[], object]) -> None:
        self._callback = callback
        self._timer = node.every(1.0, self._ring)
        self._timer.cancel()

    def set(self, seconds: float) -> None:
        self._timer.timer_period_ns = max(int(seconds * SECOND), 1)
        self._timer.reset()

    def set_if_idle(self, seconds: float) -> None:
        if self._timer.is_canceled():
            self.set(seconds)

    def cancel(self) -> None:
        self._timer.cancel()

    def _ring(self) -> None:
        self._timer.cancel()
        self._callback()
