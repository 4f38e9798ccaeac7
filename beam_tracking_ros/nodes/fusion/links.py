"""Messages in, frames out, for one link or for many that share the roadside sensors."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from beam_tracking_ros.nodes.fusion.filters import Matcher
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.nodes.ros.parameters import Parameters
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.objects.finder import Finder
from beam_tracking_ros.sensing.readings import (
    CANDIDATE_VIEWS,
    Detections,
    Reading,
    Stamped,
    StaticTransforms,
    Transform,
)
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.sensing.synchroniser import MAX_WAIT


@dataclass
class Context:
    """The messages that are sent once: whatever begins later needs them too."""

    transforms: dict[str, Transform] = field(default_factory=dict)  # by child
    by_topic: dict[str, Reading] = field(default_factory=dict)

    def note(self, topic: str, reading: Reading) -> None:
        if isinstance(reading, StaticTransforms):
            self.transforms.update((each.child, each) for each in reading.transforms)
        elif topic in (topics.SITE, topics.BASE_STATION):
            self.by_topic[topic] = reading

    @property
    def readings(self) -> list[Reading]:
        mounts = [StaticTransforms(tuple(self.transforms.values()))] if self.transforms else []
        return [*mounts, *self.by_topic.values()]


@dataclass
class LinkIntake:
    fusion: Fusion
    context: Context = field(default_factory=Context)
    heard: float = field(default_factory=time.monotonic)  # the link's own last message
    opened: int | None = None  # when the waiting frame's first message arrived, ns


class Intake:
    """With the parameter `links`, a link begins with its first message, and link "" is the roadside."""

    def __init__(self, settings: Parameters, fallback: Site) -> None:
        self._settings, self._fallback = settings, fallback
        self.overrides = settings.full_site()
        self.matcher = None if settings.sync == "latest" else Matcher(settings)
        self._context = Context()  # the roadside's, for later links
        self.links: dict[str, LinkIntake] = {}
        self.restart()

    def restart(self) -> None:
        self._context.by_topic.clear()
        self._finders = {view: Finder(view) for view in CANDIDATE_VIEWS}  # of the roadside's sensors
        self.links = {} if self._settings.links else {"": self._new_link()}

    @property
    def context(self) -> Iterator[tuple[str, Reading]]:
        """What is said only once and still holds, by link."""
        yield from (("", reading) for reading in self._context.readings)
        for name, link in self.links.items():
            yield from ((name, reading) for reading in link.context.readings)

    def set_fallback(self, fallback: Site) -> None:
        self._fallback = fallback
        for link in self.links.values():
            link.fusion.set_fallback(fallback)

    def push(self, name: str, topic: str, reading: Reading, received: int, arrived: int) -> list[Delivery]:
        """`received` is on the node's clock or the bag's, and `arrived` on the system's."""
        if self.matcher and isinstance(reading, Stamped) and topic in self.matcher.topics:
            return self._push_matches(self.matcher.push(topic, reading), received, arrived)
        if name:
            link = self.links.get(name) or self.links.setdefault(name, self._new_link())
            link.heard = time.monotonic()
            link.context.note(topic, reading)
            view = "boxes" if isinstance(reading, Detections) else getattr(reading, "sensor", "")
            if view in self._finders and link.fusion.finders[view] is self._finders[view]:
                link.fusion.finders[view] = Finder(view)  # this sensor is the link's own
            return self._fuse(name, reading, received, arrived)
        self._context.note(topic, reading)
        return [each for name in self.links for each in self._fuse(name, reading, received, arrived)]

    def with_candidates(self, deliveries: list[Delivery], sensors: Sequence[str]) -> Iterator[Delivery]:
        """Before each frame, what these `sensors` see in it."""
        for each in deliveries:
            if isinstance(each.item, Frame) and (link := self.links.get(each.link)):
                yield from (each._replace(item=found) for found in link.fusion.search(each.item, sensors))
            yield each

    @property
    def deadline(self) -> int | None:
        """When the oldest waiting frame must be closed, on the system clock."""
        opened = [link.opened for link in self.links.values() if link.opened is not None]
        return min(opened) + MAX_WAIT if opened else None

    def flush(self, now: int | None = None) -> list[Delivery]:
        """Close the frames that have waited long enough by `now`; without it, all."""
        deliveries = []
        for name, link in self.links.items():
            # The system clock may be set back while a frame waits.
            if link.opened is not None and (now is None or abs(now - link.opened) >= MAX_WAIT):
                deliveries += [Delivery(name, frame, link.opened) for frame in link.fusion.flush()]
                link.opened = None
        return deliveries

    def expire(self) -> list[Delivery]:
        oldest = time.monotonic() - self._settings.link_timeout
        silent = [name for name, link in self.links.items() if name and link.heard < oldest]
        for name in silent:
            del self.links[name]
        return [Delivery(name, None, time.time_ns()) for name in silent]

    def _new_link(self) -> LinkIntake:
        fusion = Fusion(self.overrides, self._fallback, keep_going=True)
        fusion.finders.update(self._finders)
        for reading in self._context.readings:
            fusion.push(reading, 0)
        return LinkIntake(fusion)

    def _push_matches(self, matches: list[list[Stamped]], received: int, arrived: int) -> list[Delivery]:
        deliveries = []
        for match in matches:
            for reading in match:
                deliveries += self._fuse("", reading, received, arrived, hold=reading is not match[-1])
        return deliveries

    def _fuse(
        self, name: str, reading: Reading, received: int, arrived: int, hold: bool = False
    ) -> list[Delivery]:
        link = self.links[name]
        items = link.fusion.push(reading, received, hold)
        if not link.fusion.waiting:
            link.opened = None
        elif link.opened is None or (items and isinstance(items[0], Frame)):
            link.opened = arrived
        return [Delivery(name, item, arrived) for item in items]
