"""What the fusion node hands to the tracker, in one process or over `fusion/frame`."""

import struct
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.cues import Mark
from beam_tracking_ros.nodes.ros.messages import FRAME, unwrapped, wrapped
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.readings import CANDIDATE_VIEWS, Candidates, OwnPrior, Report
from beam_tracking_ros.tracking.inputs.observation import Observation

_HEAD = struct.Struct("<cH")  # the kind of item, and the length of the link's name
_CANDIDATES = struct.Struct("<qBB")  # the stamp, the view's number, and how many there are


class Delivery(NamedTuple):
    link: str
    item: Frame | Observation | Report | Candidates | OwnPrior | Mark | None  # None: the link has expired
    arrived: int  # ns on this machine's system clock


def newest_wins(deliveries: list[Delivery], oldest_allowed: int, skipped: Counter[str]) -> list[Delivery]:
    """A link that has fallen behind keeps only its newest frame. Reports are never left out."""
    frames = [each for each in deliveries if isinstance(each.item, Frame | Observation)]
    behind = {each.link for each in frames if each.arrived < oldest_allowed}
    if not behind:
        return deliveries
    newest = {each.link: each for each in frames}
    stale = [each for each in frames if each.link in behind and each is not newest[each.link]]
    skipped.update(each.link for each in stale)
    left_out = set(map(id, stale))
    return [each for each in deliveries if id(each) not in left_out]


def pack(delivery: Delivery, signature: str) -> bytes:
    """`signature` is the model card's `input_signature`."""
    item, name = delivery.item, delivery.link.encode()
    if isinstance(item, Observation):
        kind, body = b"O", item.to_bytes(signature)
    elif isinstance(item, Report | OwnPrior):
        kind, body = b"R" if isinstance(item, Report) else b"P", encode(item)[2]
    elif isinstance(item, Candidates):
        head = _CANDIDATES.pack(item.stamp, CANDIDATE_VIEWS.index(item.view), len(item.ids))
        values = [item.ids, item.places, item.speeds, item.errors, item.ranges, item.azimuths]
        kind, body = b"C", head + np.concatenate(values, dtype="<f8").tobytes()
    else:
        kind, body = (b"M", item.to_message()) if isinstance(item, Mark) else (b"X", b"")
    return wrapped(b"".join([_HEAD.pack(kind, len(name)), name, body]))


def unpack(raw: bytes, signature: str, arrived: int) -> Delivery:
    packed = unwrapped(raw)
    kind, length = _HEAD.unpack_from(packed) if len(packed) >= _HEAD.size else (b"", 0)
    link, body = (
        packed[_HEAD.size : _HEAD.size + length].decode(errors="replace"),
        packed[_HEAD.size + length :],
    )
    if kind == b"O":
        return Delivery(link, Observation.from_bytes(body, signature), arrived)
    if kind in (b"R", b"P"):
        reading = decode(topics.POWERS if kind == b"R" else topics.PRIOR, topics.IMAGE_TYPE, body)
        assert isinstance(reading, Report | OwnPrior)
        return Delivery(link, reading, arrived)
    if kind == b"C":
        return Delivery(link, _candidates(body), arrived)
    if kind not in (b"M", b"X"):
        raise InputError(f"{FRAME}: not a frame")
    return Delivery(link, Mark.from_message(body) if kind == b"M" else None, arrived)


def _candidates(body: bytes) -> Candidates:
    with suppress(struct.error, ValueError, IndexError):
        stamp, view, count = _CANDIDATES.unpack_from(body)
        values = np.frombuffer(body, "<f8", offset=_CANDIDATES.size)
        table, azimuths = values[: 5 * count].reshape(5, count), values[5 * count :]
        if (np.abs(np.append(table[:4], azimuths)) < 2**53).all():
            ids, places, speeds, errors, ranges = table[0].astype(np.int64), *table[1:]
            return Candidates(stamp, CANDIDATE_VIEWS[view], ids, places, speeds, errors, ranges, azimuths)
    raise InputError(f"{FRAME}: not a frame")
