"""A recording as the input topics, whatever its format and its topics' names."""

import logging
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from beam_tracking_ros.common.errors import InputError, fault_kind
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.recordings.matching.inputs import match_topics
from beam_tracking_ros.recordings.matching.links import Presence, link_choices
from beam_tracking_ros.recordings.storage.base import Stored, StoredTopic
from beam_tracking_ros.recordings.storage.recording import Recording, as_cdr
from beam_tracking_ros.recordings.topics import (
    CONTEXT_TOPICS,
    GNSS,
    INPUT_TOPICS,
    POWERS,
    SITE,
    TF,
    TRUE_POWERS,
)
from beam_tracking_ros.sensing.readings import Reading, Report, StaticTransforms, Transform
from beam_tracking_ros.sensing.site import Site

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Topic:
    name: str  # in the bag
    msgtype: str
    count: int


class Message(NamedTuple):
    topic: str  # the input's name
    msgtype: str
    raw: bytes  # CDR
    time: int  # ns, when it was recorded


def _changed_mounts(message: Message, known: dict[str, Transform]) -> list[Message]:
    mounts = decode(*message[:3])
    assert isinstance(mounts, StaticTransforms)
    changed = {each.child: each for each in mounts.transforms if known.get(each.child) != each}
    known.update(changed)
    return [Message(*encode(StaticTransforms(tuple(changed.values()))), message.time)] if changed else []


class Bag:
    """`topics` picks the bag's topic for an input. With `only`, the other inputs are not looked for.

    It reads one link. With `whole`, that is the first of several, and `each_link` turns to the others.
    """

    def __init__(
        self,
        path: str | Path,
        topics: dict[str, str] | None = None,
        only: Collection[str] | None = None,
        whole: bool = False,
    ) -> None:
        self.path = Path(path)
        self.skipped: Counter[str] = Counter()  # undecodable messages, by input
        self._logged: set[str] = set()
        self._only = INPUT_TOPICS if only is None else only
        self._recording = Recording(self.path)
        links = link_choices(self._recording, topics or {})
        # The topics that read each link, by its namespace. A bag's only link is ''.
        self.links = links if len(links) == 1 or (links and whole) else {"": topics or {}}
        try:
            self._turn_to(next(iter(self.links)))
        except InputError:
            self.close()
            raise
        self._log_problems()

    def each_link(self) -> Iterator[str]:
        """While a link's name is given, the bag reads that link."""
        for link in self.links:
            if link != self._link:
                self._turn_to(link)
            yield link

    def _turn_to(self, link: str) -> None:
        matches = match_topics(self._recording, self.links[link], self._only)
        if matches.ambiguities:
            raise InputError(f"{self.path}: {'; '.join(matches.ambiguities.values())}")
        self._link, self._channels = link, matches.inputs
        self.topics = {
            name: Topic(channel.name, channel.msgtype, self._recording.counts[channel])
            for name, channel in self._channels.items()
        }

    def _stored(self, channels: Collection[StoredTopic]) -> Iterator[Stored]:
        """Of sensors that several links share, only what was recorded while this link was there."""
        prefix = f"{self._link}/"
        shared = {
            channel
            for name, channel in self._channels.items()
            if self._link and name not in CONTEXT_TOPICS and not channel.name.lstrip("/").startswith(prefix)
        }
        if shared.isdisjoint(channels):
            return self._recording.messages(channels)
        own = [
            each
            for each in self._recording.counts
            if each.name.lstrip("/") in (prefix + GNSS, prefix + POWERS)
        ]
        there = Presence(time for _, time, _ in self._recording.messages(own))
        return (
            each for each in self._recording.messages(channels) if each[0] not in shared or each[1] in there
        )

    def messages(self, only: Collection[str] | None = None) -> Iterator[Message]:
        """The inputs' messages by recorded time; equal times keep the order of writing.

        The mounts on /tf come as `tf_static`, each when it is new or has changed.
        """
        mounts: dict[str, Transform] = {}
        names: dict[StoredTopic, list[str]] = {}
        for name, channel in self._channels.items():
            if only is None or name in only:
                names.setdefault(channel, []).append(name)
        for channel, time, stored in self._stored(names):
            for name in names[channel]:
                try:
                    message = Message(name, channel.msgtype, as_cdr(channel, stored), time)
                    news = _changed_mounts(message, mounts) if name == TF else [message]
                except InputError as error:
                    self._skip(name, f"{name}: {str(error).removeprefix(f'{name}: ')}")
                else:
                    yield from news
        self._log_problems()

    def readings(self, only: Collection[str] | None = None) -> Iterator[tuple[Reading, int]]:
        """Each message that can be decoded, with its recorded time."""
        for topic, msgtype, raw, time in self.messages(only):
            try:
                reading = decode(topic, msgtype, raw)
            except InputError as error:
                self._skip(topic, str(error))
            else:
                yield reading, time

    def true_reports(self) -> Iterator[Report]:
        """The noiseless powers that a simulation keeps beside this link's reports."""
        reports = self._channels.get(POWERS)
        name = reports and reports.name.removesuffix(POWERS) + TRUE_POWERS
        channels = [channel for channel in self._recording.counts if channel.name == name]
        for channel, _, stored in self._recording.messages(channels) if channels else ():
            try:
                report = decode(POWERS, channel.msgtype, as_cdr(channel, stored))
            except InputError as error:
                self._skip(TRUE_POWERS, f"{TRUE_POWERS}: {str(error).removeprefix(f'{POWERS}: ')}")
            else:
                assert isinstance(report, Report)
                yield report

    def first_site(self) -> Site:
        """What the bag's first `site` message states; empty without one."""
        return next((site for site, _ in self.readings([SITE]) if isinstance(site, Site)), Site())

    def _skip(self, topic: str, cause: str) -> None:
        self.skipped[topic] += 1
        self._log_once(f"{cause}; such messages are skipped")

    def _log_problems(self) -> None:
        for problem in self._recording.problems:
            self._log_once(problem)

    def _log_once(self, text: str) -> None:
        kind = fault_kind(text)
        if kind not in self._logged:
            self._logged.add(kind)
            logger.warning("%s: %s", self.path, text)

    def close(self) -> None:
        self._recording.close()

    def __enter__(self) -> "Bag":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
