"""After a swap, the tracker tells a fusion node in another process which frames its model needs."""

from collections.abc import Callable

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Internal
from beam_tracking_ros.nodes.ros.messages import BYTES_TYPE
from beam_tracking_ros.tracking.model.card import ModelCard

NEEDS = "tracker/needs"


class Needs(Internal):
    card: ModelCard


def announcer(node: BaseNode) -> Callable[[ModelCard], None]:
    publisher = node.advertise(BYTES_TYPE, NEEDS, qos(1, latched=True))
    brief: dict[str, object] = {"learnt_from": (), "training": {}}
    return lambda card: publisher.publish(Needs(card=card.model_copy(update=brief)).to_message())


def follow_announcements(node: BaseNode, prepare_for: Callable[[ModelCard], None]) -> None:
    def on_message(raw: bytes) -> None:
        try:
            prepare_for(Needs.from_message(raw).card)
        except InputError as error:
            node.complain(error)

    node.subscribe(BYTES_TYPE, NEEDS, on_message, qos(1, latched=True))
