"""Watches the measurements for a lost link, a blockage, and a model that does not fit the site."""

from typing import NamedTuple

import numpy as np

from beam_tracking_ros.tracking.losses import best_of

LOST_DROP = 12.0  # dB under the recent level at which the probes have lost the link
BLOCKED_DROP = 6.0  # dB under the clear level at which the link counts as blocked, if the fall was sudden
RECENT_DECAY = 6.0  # dB/s by which the recent level forgets, as the vehicle drives away
CLEAR_SECONDS = 2.0  # time constant of the clear level; a tenth as fast while blocked
CONTRADICTION = 1.0  # dB by which a measured beam must beat the best forecast to contradict it
ASTONISHING = 0.002  # a sweep whose best beams were given less chance than this discredits the model at once
DISCREDITED = 0.6  # where the running share of contradictions then starts from
MEMORY = 0.04  # weight of the newest frame in the running means


class Health(NamedTuple):
    """Of n links; each field is (n,) but `chances`."""

    answered: np.ndarray  # the opening sweep has arrived
    lost: np.ndarray
    blocked: np.ndarray
    recent_level: np.ndarray  # dB; NaN before any measurement
    clear_level: np.ndarray
    contradictions: np.ndarray  # running share of comparisons that the forecast lost
    probes: np.ndarray  # running mean a frame, the opening sweep aside
    credit: np.ndarray  # probes saved up against the budget
    since_sweep: np.ndarray  # frames
    blocked_for: np.ndarray  # frames
    since_measured: np.ndarray  # frames
    expected: np.ndarray  # the best forecast of the last frame
    chances: np.ndarray  # (n, beams) that frame's whole forecast
    served: np.ndarray  # the beam in use; -1 at first
    clear_beam: np.ndarray  # the last strongest beam before a blockage

    @classmethod
    def start(cls, count: int, beams: int) -> "Health":
        no, unknown, zero, none = (np.full(count, value) for value in (False, np.nan, 0.0, -1))
        chances = np.ones((count, beams), np.float32)
        return cls(
            no, no, no, unknown, unknown, zero, zero, zero, zero, zero, zero, none, chances, none, none
        )

    def after(
        self, measured: np.ndarray, is_label: np.ndarray, seconds: np.ndarray, budget: float
    ) -> "Health":
        """Take in the previous frame's powers (n, beams), `seconds` (n,) after the ones before."""
        rows = np.arange(len(measured))
        count = (measured == measured).sum(axis=1)
        peak = best_of(measured)
        level = np.where(is_label, np.nan, measured[rows, peak])
        seen = level == level
        swept = count > measured.shape[1] // 2  # real sweeps have holes

        recent = self.recent_level - RECENT_DECAY * seconds
        fallen = self.blocked | (level < recent - BLOCKED_DROP)
        blocked = np.where(seen, fallen & (level < self.clear_level - BLOCKED_DROP), self.blocked)
        pull = np.minimum(seconds / CLEAR_SECONDS, 1) * np.where(blocked, 0.1, 1) * seen
        clear = self.clear_level + pull * np.where(seen, level - self.clear_level, 0)
        shortfall = level - measured[rows, self.expected]
        compared = (count > 1) & self.answered & (shortfall == shortfall)
        contradictions = self.contradictions + MEMORY * compared * (
            (shortfall > CONTRADICTION) * 1.0 - self.contradictions
        )
        if swept.any():
            foreseen = (self.chances * (measured >= level[:, None] - CONTRADICTION)).sum(axis=1)
            contradictions = np.maximum(
                contradictions, DISCREDITED * (swept & ~self.lost & (foreseen < ASTONISHING))
            )
        spent = count * self.answered
        return Health(
            answered=self.answered | swept | is_label,
            lost=(level < recent - LOST_DROP) & ~swept,
            blocked=blocked,
            recent_level=np.where(swept, level, np.fmax(recent, level)),
            clear_level=np.fmax(clear, level - BLOCKED_DROP * (clear == clear) / 2),
            contradictions=contradictions,
            probes=self.probes + MEMORY * (spent - self.probes),
            credit=np.minimum(self.credit + budget - spent, measured.shape[1]),
            since_sweep=(self.since_sweep + 1) * ~swept,
            blocked_for=(self.blocked_for + 1) * blocked,
            since_measured=(self.since_measured + 1) * (count == 0),
            expected=self.expected,
            chances=self.chances,
            served=np.where(peak >= 0, peak, self.expected),
            clear_beam=np.where(seen & ~blocked, peak, self.clear_beam),
        )
