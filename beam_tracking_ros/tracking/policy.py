"""What the tracker is told of past frames, and how much it may ask for."""

import re

from pydantic import Field, field_validator

from beam_tracking_ros.common.settings import Settings


class Policy(Settings):
    feedback: str = Field("adaptive", description="none, best, sweep, probe:K or adaptive")
    tolerated_loss: float = Field(
        0.075, gt=0, description="adaptive: a probe is added while it is expected to save more dB than this"
    )
    probe_budget: float = Field(
        0.0, ge=0, description="adaptive: mean probes a frame to spend, in place of tolerated_loss; 0 is off"
    )

    @field_validator("feedback")
    @classmethod
    def _known(cls, feedback: str) -> str:
        feedback = feedback.strip().lower()
        if not re.fullmatch(r"none|best|sweep|adaptive|probe:[1-9]\d{0,3}", feedback):
            raise ValueError(f"'{feedback}' is not one of none, best, sweep, probe:K (K from 1) and adaptive")
        return feedback

    @property
    def mode(self) -> str:
        return self.feedback.partition(":")[0]

    @property
    def probing(self) -> bool:
        """Whether the beam served is the strongest probe, and not the best forecast."""
        return self.mode in ("probe", "adaptive")

    @property
    def probe_count(self) -> int:
        """K of probe:K; 0 in other modes."""
        return int(self.feedback.partition(":")[2] or 0)
