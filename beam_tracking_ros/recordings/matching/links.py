"""Recordings of several links: each namespace with its own `radio/powers` is one, and the rest is shared."""

from bisect import bisect_right
from collections.abc import Iterable, Mapping

from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.matching.inputs import is_readable, namespace_of, role_by_name
from beam_tracking_ros.recordings.storage.base import StoredTopic
from beam_tracking_ros.recordings.storage.recording import Recording
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.sensing.synchroniser import DRIVE_GAP

_SAME_FRAME = SECOND // 20  # a shared sensor's part of a frame is recorded this near to the link's own


def _by_link(recording: Recording) -> dict[str, dict[str, StoredTopic]]:
    """Each link's own inputs; nothing for one link, or where the root has a radio, which goes first."""
    named: dict[str, dict[str, StoredTopic]] = {}
    for channel, count in recording.counts.items():
        if count and is_readable(channel) and (role := role_by_name(channel)):
            named.setdefault(namespace_of(channel, role), {})[role] = channel
    links = {name: named[name] for name in sorted(named) if topics.POWERS in named[name]}
    return links if len(links) > 1 and "/" not in links else {}


def link_choices(recording: Recording, chosen: Mapping[str, str]) -> dict[str, dict[str, str]]:
    """By link, the topics that read only that one. Choosing a topic of a link leaves out the other links."""
    links = _by_link(recording)
    wanted = {topic.strip("/") for topic in chosen.values()}
    picked = [name for name, own in links.items() if any(c.name.strip("/") in wanted for c in own.values())]
    replaces_theirs = any(chosen.get(role) for own in links.values() for role in own)
    if len(picked) > 1 or (not picked and (replaces_theirs or topics.POWERS in chosen)):
        return {}  # the user has put a link together
    # Where the links have their own fixes, one without must not take those of a vehicle that has no radio.
    private = {topics.GNSS: ""} if any(topics.GNSS in own for own in links.values()) else {}
    return {
        name.strip("/"): private
        | {role: each.name for role, each in links[name].items() if each.msgtype != topics.TRANSFORMS_TYPE}
        | dict(chosen)
        for name in picked or links
    }


class Presence:
    """When a link was there. Shared sensors run on without it, and must not make slots for it then."""

    def __init__(self, times: Iterable[int]) -> None:
        """`times` are those at which its own messages were recorded."""
        self._times = sorted(times)

    def __contains__(self, time: int) -> bool:
        after = bisect_right(self._times, time)
        around = self._times[max(after - 1, 0) : after + 1]
        within_a_drive = len(around) == 2 and around[1] - around[0] <= DRIVE_GAP
        return within_a_drive or any(abs(time - each) <= _SAME_FRAME for each in around)
