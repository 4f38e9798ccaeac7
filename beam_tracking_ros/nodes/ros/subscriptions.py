"""Subscriptions that follow their publishers' type and QoS, and deliver in order across topics."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from typing import Any, NamedTuple

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.subscription import Subscription

from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.messages import queue_depth
from beam_tracking_ros.recordings.topics import LATCHED_TOPICS

REFRESH_PERIOD = 0.25  # s between looks at the graph
MOST_ROUNDS = 3  # over the topics, for one callback
# Other message packages are slow to import, so those topics wait until somebody publishes them.
EAGER_PACKAGES = ("sensor_msgs/", "std_msgs/")


class Arrival(NamedTuple):
    link: str  # the namespace below the node's; "" is the node's own
    topic: str  # the input's name
    msgtype: str
    raw: bytes
    arrived: int  # ns on the system clock


class _Terms(NamedTuple):
    msgtype: str
    reliable: bool
    latched: bool


@dataclass
class _Input:
    link: str
    topic: str
    name: str  # as given to rclpy, which remaps it
    full_name: str
    msgtypes: tuple[str, ...]
    own_publishers: int
    publishers: int = 0  # other than our own
    terms: _Terms | None = None
    subscription: Any = None
    sequence: int | None = None  # of the last message
    heard: bool = False  # since the last refresh


class Subscriptions:
    """When any message comes, all that are queued go to `callback`, oldest first.

    The executor alone would serve one message a topic in turn, which hides a backlog and mixes up the order.
    """

    def __init__(self, node: BaseNode, callback: Callable[[list[Arrival]], None]) -> None:
        self._node, self._callback = node, callback
        self._inputs: dict[tuple[str, str], _Input] = {}
        self.lost: Counter[str] = Counter()  # by input: gaps in the publisher's numbering

    def add(
        self, link: str, topic: str, msgtypes: tuple[str, ...], name: str, own_publishers: int = 0
    ) -> None:
        """With `own_publishers`, it listens only while somebody else publishes the topic too."""
        each = _Input(link, topic, name, self._node.resolve(name), msgtypes, own_publishers)
        self._inputs[link, topic] = each
        self._follow(each)

    def remove(self, link: str) -> None:
        for key in [key for key in self._inputs if key[0] == link]:
            self._subscribe(self._inputs.pop(key), None)

    def has(self, link: str, topic: str) -> bool:
        return (link, topic) in self._inputs

    def published(self, topic: str, link: str = "") -> bool:
        """Whether somebody else published it at the last refresh."""
        each = self._inputs.get((link, topic))
        return each is not None and each.publishers > 0

    def hears(self, topic: str, link: str = "") -> bool:
        """Whether a subscription is matched with a publisher."""
        each = self._inputs.get((link, topic))
        if each is None or each.subscription is None or not each.publishers:
            return False
        count = getattr(each.subscription, "get_publisher_count", None)  # Humble cannot tell
        return count is None or count() > each.own_publishers

    def full_name(self, topic: str) -> str:
        each = self._inputs.get(("", topic))
        return each.full_name if each else topic

    def refresh(self) -> None:
        """Look at the graph. Only a change in the number of publishers, or their silence, costs more."""
        for each in list(self._inputs.values()):
            count = max(self._node.count_publishers(each.full_name) - each.own_publishers, 0)
            # A publisher that restarts between two looks, with another QoS, leaves the count as it was.
            if count != each.publishers or (count and not each.heard):
                self._follow(each)
            each.heard = False

    def drain(self, first: Arrival | None = None) -> None:
        arrivals = [first] if first else []
        # Topics without a publisher are passed over, unless the last look at the graph is out of date.
        up_to_date = first is not None and self.published(first.topic, first.link)
        for _ in range(MOST_ROUNDS):
            started = time.time_ns()
            for each in self._inputs.values():
                if each.subscription is not None and (each.publishers or not up_to_date):
                    arrivals += self._take(each)
            # What came during the round may follow a message on a topic that the round had passed.
            if all(arrival.arrived <= started for arrival in arrivals):
                break
        if arrivals:
            self._callback(sorted(arrivals, key=attrgetter("arrived")))

    def _follow(self, each: _Input) -> None:
        offers = self._node.get_publishers_info_by_topic(each.name)
        each.publishers = max(len(offers) - each.own_publishers, 0)
        if not each.publishers:
            if each.own_publishers:
                self._subscribe(each, None)
            elif each.terms is None and each.msgtypes[0].startswith(EAGER_PACKAGES):
                self._subscribe(each, _Terms(each.msgtypes[0], True, each.topic in LATCHED_TOPICS))
            return
        msgtype = next((kind for kind in each.msgtypes if any(o.topic_type == kind for o in offers)), None)
        if msgtype is None:
            wanted = " or ".join(each.msgtypes)
            self._node.complain(f"{each.full_name} is published as {offers[0].topic_type}, not {wanted}")
            return
        profiles = [offer.qos_profile for offer in offers if offer.topic_type == msgtype]
        reliable = all(profile.reliability == ReliabilityPolicy.RELIABLE for profile in profiles)
        latched = all(profile.durability == DurabilityPolicy.TRANSIENT_LOCAL for profile in profiles)
        try:
            self._subscribe(each, _Terms(msgtype, reliable, latched))
        except ImportError as error:
            self._node.complain(f"{each.full_name} is not read: {error}; it comes with a ROS installation")

    def _subscribe(self, each: _Input, terms: _Terms | None) -> None:
        if terms == each.terms:
            return
        if each.subscription is not None:
            self._node.destroy_subscription(each.subscription)
        each.subscription = each.terms = each.sequence = None
        if terms is not None:

            def woken(raw: bytes, info: dict[str, Any] | None) -> None:
                self.drain(self._arrival(each, terms.msgtype, raw, info))

            # rclpy passes the info only to a callback that cannot do without, and on Humble to none.
            callback = woken if hasattr(Subscription, "CallbackType") else partial(woken, info=None)
            profile = qos(queue_depth(each.topic), terms.reliable, terms.latched)
            each.subscription = self._node.subscribe(terms.msgtype, each.name, callback, profile)
            each.terms = terms

    def _take(self, each: _Input) -> Iterator[Arrival]:
        assert each.terms is not None
        handle, kind = each.subscription.handle, each.subscription.msg_type
        for _ in range(queue_depth(each.topic)):  # the bound keeps a flood from holding up the others
            if (taken := handle.take_message(kind, True)) is None:
                return
            yield self._arrival(each, each.terms.msgtype, *taken)

    def _arrival(self, each: _Input, msgtype: str, raw: bytes, info: dict[str, Any] | None) -> Arrival:
        info = info or {}
        sequence = info.get("publication_sequence_number") or 0
        if each.sequence and each.publishers == 1 and sequence > each.sequence + 1:
            self.lost[each.topic] += sequence - each.sequence - 1
        each.sequence, each.heard = sequence, True
        return Arrival(each.link, each.topic, msgtype, raw, info.get("received_timestamp") or time.time_ns())
