"""What the tracker needs of the other nodes. It changes when the model is swapped, or `feedback` is set."""

from collections.abc import Callable

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Internal
from beam_tracking_ros.nodes.ros.messages import BYTES_TYPE
from beam_tracking_ros.tracking.model.card import ModelCard
from beam_tracking_ros.tracking.policy import Policy

NEEDS = "tracker/needs"


class Needs(Internal):
    card: ModelCard  # frames are prepared for it
    probing: bool  # the radio measures only what is asked for

    @classmethod
    def of(cls, card: ModelCard, policy: Policy) -> "Needs":
        return cls(card=card.model_copy(update={"learnt_from": (), "training": {}}), probing=policy.probing)


def announcer(node: BaseNode) -> Callable[[Needs], None]:
    publisher = node.advertise(BYTES_TYPE, NEEDS, qos(1, latched=True))
    return lambda needs: publisher.publish(needs.to_message())


def follow_announcements(node: BaseNode, meet: Callable[[Needs], None]) -> None:
    def on_message(raw: bytes) -> None:
        try:
            meet(Needs.from_message(raw))
        except InputError as error:
            node.complain(error)

    node.subscribe(BYTES_TYPE, NEEDS, on_message, qos(1, latched=True))
