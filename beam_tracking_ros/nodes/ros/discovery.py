"""Finds the links of a base station: the namespaces, below the node's, that match the parameter `links`."""

from collections.abc import Mapping
from fnmatch import fnmatchcase

from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.nodes.ros.subscriptions import Subscriptions
from beam_tracking_ros.recordings import topics

# These belong to a vehicle, so they show that a namespace is a link, and the roadside has none of them.
SIGNS_OF_A_LINK = (topics.GNSS, topics.POWERS)
LINK_ONLY = (*SIGNS_OF_A_LINK, topics.IMU, topics.ODOMETRY, topics.DRIVE, topics.PRIOR)


class LinkFinder:
    def __init__(self, node: BaseNode, inputs: Subscriptions, wanted: dict[str, tuple[str, ...]]) -> None:
        """`wanted` gives the message types of the topics to listen to in each link."""
        self._node, self._inputs, self._wanted = node, inputs, wanted
        self._prefix = node.get_namespace().rstrip("/") + "/"
        self.found: set[str] = set()

    def want(self, more: Mapping[str, tuple[str, ...]]) -> None:
        self._wanted = {**self._wanted, **more}

    def refresh(self) -> None:
        settings = self._node.settings
        offered: dict[str, list[str]] = {}
        endings = tuple(f"/{topic}" for topic in self._wanted)
        for full_name, _ in self._node.get_topic_names_and_types():
            if not (full_name.endswith(endings) and full_name.startswith(self._prefix)):
                continue
            topic = next(filter(full_name.endswith, endings))[1:]
            link = full_name[len(self._prefix) : -len(topic)].rstrip("/")
            if (
                link
                and fnmatchcase(link, settings.links.strip("/"))
                and (self._inputs.published(topic, link) or self._node.count_publishers(full_name))
            ):
                offered.setdefault(link, []).append(topic)
        present = {link for link, names in offered.items() if not set(names).isdisjoint(SIGNS_OF_A_LINK)}
        for link in self.found - present:
            self._inputs.remove(link)
        self.found &= present
        for link in sorted(present):
            if link not in self.found and len(self.found) >= settings.max_links:
                self._node.complain(f"'{link}' is not tracked: max_links is {settings.max_links}")
                continue
            self.found.add(link)
            for topic in offered[link]:
                if not self._inputs.has(link, topic):
                    self._inputs.add(link, topic, self._wanted[topic], f"{link}/{topic}")
