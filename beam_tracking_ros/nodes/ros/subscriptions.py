"""Subscriptions that follow their publishers' type and QoS, and deliver in order across topics."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import attrgetter
from typing import Any, NamedTuple

from rclpy.qos import DurabilityPolicy, ReliabilityPolicy
from rclpy.subscription import Subscription

from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.messages import queue_depth
from beam_tracking_ros.recordings.topics import LATCHED_TOPICS

REFRESH_PERIOD = 0.25  # s between looks at the graph
MOST_ROUNDS = 3  # over the topics, for one callback
LONGEST_STREAK = 0.01  # s of serving message after message, before the executor's timers get their turn
CONNECTING = 1.0  # s after which a new subscription is taken to be connected, though nothing has come
LINKS_A_REFRESH = 8  # whose live topics are looked up; all at once would hold up a slot
# Other message packages are slow to import, so those topics wait until somebody publishes them.
SENSOR_PACKAGE = "sensor_msgs/"
EAGER_PACKAGES = (SENSOR_PACKAGE, "std_msgs/")


class Arrival(NamedTuple):
    link: str  # the namespace below the node's; "" is the node's own
    topic: str  # the input's name
    msgtype: str
    raw: bytes
    arrived: int  # ns on the system clock


class _Taken(NamedTuple):
    """A message as the middleware gives it. Times are in ns."""

    raw: bytes
    sent: int  # on the publisher's system clock; 0 if unknown
    received: (
        int  # no earlier than its arrival: Cyclone DDS gives the time of the take, and Humble may give none
    )
    stamped_on_arrival: bool  # whether `received` is known to be the arrival itself


class _Terms(NamedTuple):
    msgtype: str
    reliable: bool
    latched: bool

    @property
    def loosest(self) -> "_Terms":
        """These suit every publisher of the type."""
        return _Terms(self.msgtype, False, False)


@dataclass(eq=False)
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
    connected_at: float = 0.0  # on the steady clock: when `subscription` is known or taken to work
    empty_at: int = 0  # when its queue was last seen empty, ns
    clock_offset: int = 0  # our clock less the publisher's, ns
    outgoing: Any = None  # the subscription before, which listens on while the new one connects
    copies: Counter[tuple[_Terms, int]] | None = None  # meanwhile: messages, by subscription and by hash

    def is_new(self, raw: bytes, terms: _Terms) -> bool:
        """Whether the subscription with `terms` is the first of the two to bring this message."""
        if terms == self.terms:
            self.connected_at = 0.0
        if self.copies is None:
            return True
        assert self.terms is not None
        either = max(self.copies[self.terms, hash(raw)], self.copies[self.terms.loosest, hash(raw)])
        self.copies[terms, hash(raw)] += 1  # counted, since a driver may send a message twice
        return self.copies[terms, hash(raw)] > either


class Subscriptions:
    """When any message comes, all that are queued go to `callback`, oldest first.

    The executor alone would serve one message a topic in turn, which hides a backlog and mixes up the order.
    """

    def __init__(self, node: BaseNode, callback: Callable[[list[Arrival]], None]) -> None:
        self._node, self._callback = node, callback
        self._inputs: dict[tuple[str, str], _Input] = {}
        self._turn = 0  # the first of the links that the last refresh looked up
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
        links = list(dict.fromkeys(link for link, _ in self._inputs))
        self._turn = self._turn + LINKS_A_REFRESH if self._turn + LINKS_A_REFRESH < len(links) else 0
        due = {"", *links[self._turn : self._turn + LINKS_A_REFRESH]}
        for each in list(self._inputs.values()):
            if each.outgoing is None:
                each.copies = None
            elif time.monotonic() >= each.connected_at:
                self._drop_outgoing(each)
            heard, each.heard = each.heard, False
            if heard and each.publishers and each.link not in due:
                continue
            count = max(self._node.count_publishers(each.full_name) - each.own_publishers, 0)
            # A publisher that restarts between two looks, with another QoS, leaves the count as it was.
            if count != each.publishers or (count and not heard):
                self._follow(each)

    def drain(self, woken: _Input | None = None, first: _Taken | None = None) -> bool:
        """Whether anything had come. `first` is the message that the executor has taken from `woken`."""
        queues: dict[_Input, list[_Taken]] = {woken: [first]} if woken and first else {}
        emptied = {each: each.empty_at for each in self._inputs.values()}
        # Topics without a publisher are passed over, unless the last look at the graph is out of date.
        up_to_date = woken is not None and woken.publishers > 0
        arrivals: list[Arrival] = []
        for _ in range(MOST_ROUNDS):
            started = time.time_ns()
            for each in self._inputs.values():
                if each.subscription is not None and (each.publishers or not up_to_date):
                    for taken in self._take(each):
                        queues.setdefault(each, []).append(taken)
            arrivals = _in_order(queues, emptied)
            # What came during the round may follow a message on a topic that the round had passed.
            if all(arrival.arrived <= started for arrival in arrivals):
                break
        if arrivals:
            self._callback(arrivals)
        return bool(arrivals)

    def _follow(self, each: _Input) -> None:
        offers = self._node.get_publishers_info_by_topic(each.name)
        each.publishers = max(len(offers) - each.own_publishers, 0)
        if not each.publishers:
            if each.own_publishers:
                self._subscribe(each, None)
            elif each.terms is None and each.msgtypes[0].startswith(EAGER_PACKAGES):
                # A best-effort driver would be told "incompatible QoS" by a reliable subscription.
                latched = each.topic in LATCHED_TOPICS
                reliable = latched or not each.msgtypes[0].startswith(SENSOR_PACKAGE)
                self._subscribe(each, _Terms(each.msgtypes[0], reliable, latched))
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
        self._drop_outgoing(each)
        each.outgoing, each.copies, each.connected_at = each.subscription, None, time.monotonic() + CONNECTING
        # A sensor's best-effort subscription hears a reliable publisher too, so it can cover the change.
        if terms and terms.msgtype.startswith(SENSOR_PACKAGE) and each.terms == terms.loosest:
            each.copies = Counter()
        else:
            self._drop_outgoing(each)
        each.subscription = each.terms = each.sequence = None
        if terms is not None:

            def woken(raw: bytes, info: dict[str, Any] | None) -> None:
                end = time.monotonic() + LONGEST_STREAK
                first = self._taken(each, raw, info) if each.is_new(raw, terms) else None
                # What came meanwhile is served at once: the executor would first build its wait set twice.
                while self.drain(each, first) and time.monotonic() < end:
                    first = None

            # rclpy passes the info only to a callback that cannot do without, and on Humble to none.
            callback = woken if hasattr(Subscription, "CallbackType") else partial(woken, info=None)
            profile = qos(queue_depth(each.topic), terms.reliable, terms.latched)
            each.empty_at = time.time_ns()
            each.subscription = self._node.subscribe(terms.msgtype, each.name, callback, profile)
            each.terms = terms

    def _drop_outgoing(self, each: _Input) -> None:
        if each.outgoing is not None:
            self._node.destroy_subscription(each.outgoing)
        each.outgoing = None

    def _take(self, each: _Input) -> Iterator[_Taken]:
        assert each.terms is not None
        outgoing = [] if each.outgoing is None else [(each.outgoing, each.terms.loosest)]
        for subscription, terms in (*outgoing, (each.subscription, each.terms)):
            for _ in range(queue_depth(each.topic)):  # the bound keeps a flood from holding up the others
                asked = time.time_ns()
                if (taken := subscription.handle.take_message(subscription.msg_type, True)) is None:
                    each.empty_at = asked
                    break
                if each.is_new(taken[0], terms):
                    yield self._taken(each, taken[0], taken[1], asked)

    def _taken(self, each: _Input, raw: bytes, info: dict[str, Any] | None, asked: int = 0) -> _Taken:
        info = info or {}
        sequence = info.get("publication_sequence_number") or 0
        if each.sequence and each.publishers == 1 and sequence > each.sequence + 1:
            self.lost[each.topic] += sequence - each.sequence - 1
        each.sequence, each.heard = sequence, True
        received = info.get("received_timestamp") or time.time_ns()
        return _Taken(raw, info.get("source_timestamp") or 0, received, received < asked)


def _in_order(queues: dict[_Input, list[_Taken]], emptied: dict[_Input, int]) -> list[Arrival]:
    """Each topic keeps its own order. The times of arrival only interleave the topics, and show a backlog."""
    everything = [taken for queue in queues.values() for taken in queue]
    believed = len(everything) == 1 or any(taken.stamped_on_arrival for taken in everything)
    arrivals = []
    for each, queue in queues.items():
        assert each.terms is not None
        times = [taken.received for taken in queue] if believed else _estimated(each, queue, emptied[each])
        times = list(accumulate(reversed(times), min))[::-1]  # none arrived after the one behind it
        for taken, arrived in zip(queue, times, strict=True):
            arrivals.append(Arrival(each.link, each.topic, each.terms.msgtype, taken.raw, arrived))
    return sorted(arrivals, key=attrgetter("arrived"))


def _estimated(each: _Input, queue: list[_Taken], emptied: int) -> list[int]:
    """Times of arrival from the times of sending. Each lies between `emptied` and the message's take.

    Where that does not hold, the publisher's clock is not ours, and its newest message counts as just in.
    """
    dated = [taken for taken in queue if taken.sent]
    if not all(emptied <= taken.sent + each.clock_offset <= taken.received for taken in dated):
        each.clock_offset = min(taken.received - taken.sent for taken in dated)
    return [max(taken.sent + each.clock_offset, emptied) if taken.sent else taken.received for taken in queue]
