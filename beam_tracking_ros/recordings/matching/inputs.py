"""Which of a recording's topics is which input: the user's choice, else by name, else by type."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs.cdr import deserialize
from beam_tracking_ros.recordings.codecs.images import generic_layout
from beam_tracking_ros.recordings.codecs.pictures import is_picture_encoding
from beam_tracking_ros.recordings.storage.base import StoredTopic
from beam_tracking_ros.recordings.storage.recording import Recording, as_cdr
from beam_tracking_ros.recordings.topics import INPUT_TOPICS, is_named, is_output

_ROLE_OF_TYPE = {
    topics.POINT_CLOUD_TYPE: topics.LIDAR,
    topics.LASER_SCAN_TYPE: topics.LIDAR,
    topics.FIX_TYPE: topics.GNSS,
    topics.IMU_TYPE: topics.IMU,
    topics.ODOMETRY_TYPE: topics.ODOMETRY,
    topics.MARKERS_TYPE: topics.OBJECTS,
    topics.COMPRESSED_IMAGE_TYPE: topics.CAMERA_COMPRESSED,
    topics.CAMERA_INFO_TYPE: topics.CAMERA_INFO,
    topics.DETECTIONS_TYPE: topics.DETECTIONS,
}
# Two ways to deliver one sensor. Where one is there, the other is not looked for by type.
_PAIRS = [
    (topics.IMU, topics.ODOMETRY),
    (topics.CAMERA, topics.CAMERA_COMPRESSED),
    (topics.RADAR_CUBE, topics.RADAR_POINTS),
]
_ALTERNATIVE = dict(_PAIRS) | {second: first for first, second in _PAIRS}


@dataclass(frozen=True)
class Matches:
    inputs: dict[str, StoredTopic]
    ambiguities: dict[str, str]  # by input: the candidates, and the option that picks one


def role_by_name(channel: StoredTopic) -> str | None:
    """The input that a topic is named after, in whatever namespace."""
    for name, msgtypes in INPUT_TOPICS.items():
        if is_named(channel.name, name) and channel.msgtype in msgtypes:
            return name
    return None


def _holds_ranges(channel: StoredTopic, encoding: str = "") -> bool:
    """Depth is 16UC1 or 32FC1 by REP 118. Drivers that send it as mono16 say so in the topic's name."""
    name = channel.name.lower()
    # A depth camera's name may have "depth" in it too, so the last telling word counts.
    words = re.findall(r"depth|disparity|range_image|(?<!to_)(?:color|rgb)|infra", name)
    named = bool(words) and words[-1] in ("depth", "disparity", "range_image")
    return encoding in ("16UC1", "32FC1") or (named and encoding in ("", "mono16"))


def role_by_type(recording: Recording, channel: StoredTopic, depth_too: bool = False) -> str | None:
    """The input that a topic's type, and an image's encoding, make it a candidate for.

    A depth picture is no camera, but it can be decoded as one: `depth_too` is for describing it.
    """
    if is_output(channel.name) or any(
        is_named(channel.name, name) for name in (topics.TRUE_POWERS, topics.PRIOR)
    ):
        return None
    if channel.msgtype == topics.COMPRESSED_IMAGE_TYPE and not depth_too and _holds_ranges(channel):
        return None
    if channel.msgtype == topics.POINT_CLOUD_TYPE and "radar" in channel.name.lower():
        return topics.RADAR_POINTS
    if channel.msgtype != topics.IMAGE_TYPE:
        return _ROLE_OF_TYPE.get(channel.msgtype)
    for _, _, raw in recording.messages([channel]):
        try:
            image = deserialize(channel.msgtype, as_cdr(channel, raw))
        except InputError:
            continue
        layout = generic_layout(image.encoding)
        if layout == ("f4", 1) and image.height == 1:
            return topics.POWERS
        if layout == ("f4", 2):
            return topics.RADAR_CUBE
        is_picture = is_picture_encoding(image.encoding) and (
            depth_too or not _holds_ranges(channel, image.encoding)
        )
        return topics.CAMERA if is_picture else None
    return None


def is_readable(channel: StoredTopic) -> bool:
    """ROS 1's detections have other fields."""
    return channel.serialization == "cdr" or (
        channel.serialization == "ros1" and channel.msgtype != topics.DETECTIONS_TYPE
    )


def _chosen_channel(recording: Recording, name: str, topic: str) -> StoredTopic:
    fitting = [c for c in recording.counts if c.msgtype in INPUT_TOPICS[name] and is_readable(c)]
    for channel in fitting:
        if channel.name.strip("/") == topic.strip("/"):
            return channel
    raise InputError(
        f"{recording.path} has no {' or '.join(INPUT_TOPICS[name])} topic '{topic}' for {name}; "
        f"of that type it has: {', '.join(sorted(channel.name for channel in fitting)) or 'none'}"
    )


def _without_renamed(recording: Recording, chosen: Mapping[str, str]) -> dict[str, str]:
    """Our nodes record a driver's topic under the input's name, and one parameter file must serve for both.

    So a choice gives way to that name, where the bag has no other topic that could have been meant.
    """
    present = {channel.name.strip("/") for channel in recording.counts}
    foreign = {
        channel.msgtype
        for channel in recording.counts
        if channel.name.strip("/") not in INPUT_TOPICS and not is_output(channel.name)
    }
    renamed: set[str] = set()
    for name, topic in chosen.items():
        missing = topic and topic.strip("/") not in present
        own = name if name in present else _ALTERNATIVE.get(name, name)
        if missing and own in present and foreign.isdisjoint(INPUT_TOPICS[name]):
            renamed |= {name, own}
    return {name: topic for name, topic in chosen.items() if name not in renamed}


def namespace_of(channel: StoredTopic, name: str) -> str:
    return f"/{channel.name.lstrip('/')}".removesuffix(name)


def _candidates(recording: Recording, chosen: Mapping[str, StoredTopic]) -> list[StoredTopic]:
    """Choosing one topic of a link chooses the link: the topics of other links are then no candidates."""
    free = [
        c for c, count in recording.counts.items() if count and is_readable(c) and c not in chosen.values()
    ]
    links = {
        name: namespace_of(channel, name) for name, channel in chosen.items() if is_named(channel.name, name)
    }
    rivals = {namespace_of(c, name) for name in links for c in free if role_by_name(c) == name}
    namespaces = sorted({*links.values(), *rivals}, key=len, reverse=True)

    def in_rival_link(channel: StoredTopic) -> bool:
        home = next((namespace for namespace in namespaces if channel.name.startswith(namespace)), None)
        is_shared = home == "/" and channel.msgtype == topics.TRANSFORMS_TYPE
        return home is not None and home not in links.values() and not is_shared

    return [channel for channel in free if not in_rival_link(channel)]


def _named_roles(candidates: list[StoredTopic], chosen: Collection[StoredTopic]) -> dict[StoredTopic, str]:
    """Any driver may call a topic imu or drive, so a one-word name counts only beside our longer ones."""
    roles = {channel: role for channel in [*candidates, *chosen] if (role := role_by_name(channel))}
    ours = {"/", *(namespace_of(channel, role) for channel, role in roles.items() if "/" in role)}
    return {
        channel: role
        for channel, role in roles.items()
        if channel not in chosen
        and (namespace_of(channel, role) in ours or channel.msgtype == topics.TRANSFORMS_TYPE)
    }


def match_topics(recording: Recording, chosen: Mapping[str, str], only: Collection[str]) -> Matches:
    """Match the inputs in `only`. Choosing the topic '' leaves an input out."""
    for name in chosen:
        if name not in INPUT_TOPICS:
            raise InputError(f"--topic: '{name}' is not an input; the inputs are {', '.join(INPUT_TOPICS)}")
    chosen = _without_renamed(recording, chosen)
    inputs = {name: _chosen_channel(recording, name, topic) for name, topic in chosen.items() if topic}
    ambiguities: dict[str, str] = {}

    def settle(name: str, channels: list[StoredTopic]) -> None:
        if len(channels) == 1:
            inputs[name] = channels[0]
        elif channels and name not in (topics.TF, topics.CAMERA_INFO):  # most bags need neither
            names = sorted(channel.name for channel in channels)
            ambiguities[name] = (
                f"several topics could be {name}: {', '.join(names)}. "
                f"Pick one with --topic {name}={names[0]}, or none with --topic {name}="
            )

    candidates = _candidates(recording, inputs)
    named = _named_roles(candidates, list(inputs.values()))
    unchosen = [name for name in INPUT_TOPICS if name not in chosen]
    for name in unchosen:
        channels = [channel for channel, role in named.items() if role == name]
        settle(name, [channel for channel in channels if namespace_of(channel, name) == "/"] or channels)
    typed = {channel: role_by_type(recording, channel) for channel in candidates if channel not in named}
    for name in unchosen:
        if {name, _ALTERNATIVE.get(name)}.isdisjoint([*inputs, *ambiguities]):
            channels = [channel for channel, role in typed.items() if role == name]
            settle(name, [c for c in channels if c.msgtype == INPUT_TOPICS[name][0]] or channels)
    if inputs.keys().isdisjoint((topics.DETECTIONS, topics.CAMERA, topics.CAMERA_COMPRESSED)):
        inputs.pop(topics.CAMERA_INFO, None)
    # In a recording of our own nodes the matrices are outputs, which fusion makes again from their sources.
    ran_tracker = any(is_named(channel.name, "beam_forecast") for channel in recording.counts)
    if ran_tracker and (topics.LIDAR in inputs or topics.OBJECTS in inputs):
        only = set(only) - ({topics.VOXELS, topics.COORDINATES} - chosen.keys())
    return Matches(
        {name: inputs[name] for name in INPUT_TOPICS if name in inputs and name in only},
        {name: text for name, text in ambiguities.items() if name in only},
    )
