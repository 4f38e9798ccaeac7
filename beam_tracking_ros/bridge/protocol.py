"""The two datagrams, each one JSON object. docs/bridge.md describes them for those who write a radio."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, model_validator

from beam_tracking_ros.common.limits import MAX_BEAMS
from beam_tracking_ros.common.settings import first_fault_raised

LONGEST_LEAD = 2  # s; a report further from its slot belongs to another drive
Seconds = Annotated[float, Field(ge=0, lt=2**31)]  # what a ROS stamp holds
Power = Annotated[float, Field(gt=-1e38, lt=1e38)]  # what a float32 holds


class TurnDatagram(BaseModel):
    """From the radio, after each of its turns."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)

    time: Seconds  # when it measured
    slot: Seconds  # when the turn begins that will use the answer
    powers: list[Power | None] = Field(max_length=MAX_BEAMS)
    beams: list[int] | None = Field(None, max_length=MAX_BEAMS)  # the radio's own ids; none for a sweep

    @model_validator(mode="after")
    def _check(self) -> "TurnDatagram":
        if not 0 <= self.slot - self.time <= LONGEST_LEAD:
            raise ValueError(f"slot must be from 0 to {LONGEST_LEAD} s after time, and both are in seconds")
        if self.beams is None and len(self.powers) < 2:
            raise ValueError("without beams, powers must have a value or null for every beam")
        if self.beams is not None and not len(set(self.beams)) == len(self.beams) == len(self.powers):
            raise ValueError("beams must name a different beam for each of the powers")
        return self

    @classmethod
    def parse(cls, datagram: bytes) -> "TurnDatagram":
        with first_fault_raised(""):
            return cls.model_validate_json(datagram)

    @property
    def report(self) -> dict[int, float | None] | list[float | None]:
        """As `LiveLink.report` takes it."""
        return self.powers if self.beams is None else dict(zip(self.beams, self.powers, strict=True))


class DecisionDatagram(BaseModel):
    """To the radio."""

    slot: float  # of the newest turn that had arrived
    beam: int
    array: int  # the one that has `beam`, from 0
    probes: list[int]
    state: str

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()
