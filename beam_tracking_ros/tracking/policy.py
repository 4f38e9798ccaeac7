"""What the tracker is told of past slots, and how much it may ask for."""

import re

import numpy as np
from pydantic import Field, field_validator

from beam_tracking_ros.common.settings import Settings
from beam_tracking_ros.tracking.losses import best_of


class Policy(Settings):
    feedback: str = Field("adaptive", description="none, best, sweep, probe:K or adaptive")
    tolerated_loss: float = Field(
        0.075, gt=0, description="adaptive: a probe is added while it is expected to save more dB than this"
    )
    probe_budget: float = Field(
        0.0, ge=0, description="adaptive: mean probes a slot to spend, in place of tolerated_loss; 0 is off"
    )
    lead_time: float = Field(0.0, ge=0, le=2, description="s that the radio needs to apply a beam")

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
        """Whether the tracker chooses which beams are measured."""
        return self.mode in ("probe", "adaptive")

    @property
    def probe_count(self) -> int:
        """K of probe:K; 0 in other modes."""
        return int(self.feedback.partition(":")[2] or 0)


def allowed_feedback(policy: Policy, reported: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the mode lets through of `reported` (n, beams), and whether that is a bare label."""
    mode = policy.mode
    if mode == "none":
        return np.full_like(reported, np.nan), np.zeros(len(reported), bool)
    if mode == "best":
        best = best_of(reported)
        labels = np.where(np.arange(reported.shape[1]) == best[:, None], np.float32(0), np.float32("nan"))
        return labels, best >= 0
    if mode == "sweep":
        return reported, np.isfinite(reported).sum(axis=1) == 1
    return reported, np.zeros(len(reported), bool)
