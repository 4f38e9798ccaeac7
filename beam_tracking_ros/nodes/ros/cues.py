"""What the player and the pipeline tell each other.

DDS keeps the order within a topic but not across topics. So in lockstep the fusion node holds what arrives,
and a cue tells it in which order, and with which times of arrival, to go through it.
"""

from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.messages import unwrapped, wrapped

M = TypeVar("M", bound="Internal")


class Internal(BaseModel):
    """A message between our own nodes, as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True, allow_inf_nan=False)

    def to_message(self) -> bytes:
        return wrapped(self.model_dump_json().encode())

    @classmethod
    def from_message(cls: type[M], raw: bytes) -> M:
        try:
            return cls.model_validate_json(unwrapped(raw))
        except ValidationError:
            raise InputError(f"a message on an internal topic is not a {cls.__name__}") from None


class Order(Internal):
    """One thing for the tracker to do.

    restart: begin a new link, as the bag begins.
    decide: begin the slot whose stamp is `number`.
    revise: take in the reports that have come within the slot.
    serve: publish `beam`. It is `number` if the radio has kept its strongest probe, else that is -1.
    confirm: answer cue `number` with a receipt.
    """

    action: Literal["restart", "decide", "revise", "serve", "confirm"]
    number: int = Field(0, gt=-(2**63), lt=2**63)


class CueStep(Internal):
    """One thing for the fusion node to do.

    take: fuse `inline` if there is one, else the next message held on `topic`.
    answer: pass such a report straight to the tracker; it is on the frames' clock already.
    release: hand the tracker the next frame.
    discard: leave the next frame out, since a newer one comes before the next slot.
    tell: pass `order` on to the tracker.
    flush: close the waiting frame.
    restart: forget everything, as the bag begins.
    """

    action: Literal["take", "answer", "release", "discard", "tell", "flush", "restart"]
    order: Order | None = None
    topic: str = ""
    time: int = Field(0, ge=0, lt=2**63)  # ns, in the bag
    inline: str = Field("", pattern="^([0-9a-f]{2})*$")  # CDR, in hexadecimal


class Cue(Internal):
    number: int
    rate: float = Field(ge=0, le=1000)  # 0 is lockstep
    steps: tuple[CueStep, ...] = ()
    expects: tuple[str, ...] = ()  # no receipt is given until these inputs are heard


class Mark(Order):
    """An order on its way to the tracker, in line with the frames and reports."""

    rate: float = Field(ge=0, le=1000)


class Receipt(Internal):
    number: int
    forecasts: int  # published since the receipt before
