"""Watches the measurements for a lost link, a blockage, and a model that does not fit the site."""

import math
from dataclasses import dataclass

import numpy as np

LOST_DROP = 12.0  # dB under the recent level at which the probes have lost the link
BLOCKED_DROP = 6.0  # dB under the clear level at which the link counts as blocked, if the fall was sudden
RECENT_DECAY = 6.0  # dB/s by which the recent level forgets, as the vehicle drives away
CLEAR_SECONDS = 2.0  # time constant of the clear level; a tenth as fast while blocked
CONTRADICTION = 1.0  # dB by which a measured beam must beat the best forecast to contradict it
ASTONISHING = 0.002  # a sweep whose best beams were given less chance than this discredits the model at once
DISCREDITED = 0.6  # where the running share of contradictions then starts from
MEMORY = 0.04  # weight of the newest frame in the running means


@dataclass(slots=True)
class Health:
    """Of one link at one frame. Plain numbers, which are several times faster than arrays of one."""

    answered: bool = False  # the opening sweep has arrived
    fall: float = 0.0  # dB by which the strongest probe was under the recent level
    blocked: bool = False
    recent_level: float = -math.inf  # dB
    clear_level: float = -math.inf
    contradictions: float = 0.0  # running share of comparisons that the forecast lost
    frames: int = 0  # since the opening sweep
    probes: float = 0.0  # running mean a frame, the opening sweep aside
    credit: float = 0.0  # probes saved up against the budget
    since_sweep: int = 0  # frames
    blocked_for: int = 0  # frames
    since_measured: int = 0  # frames
    served: int = -1  # the beam in use
    clear_beam: int = -1  # the last strongest beam before a blockage
    # The tracker fills these in, once it has made the frame's forecast.
    doubted: bool = False  # the model does not fit the site
    chances: np.ndarray | None = None  # (beams,)
    expected: int = -1  # the likeliest of them

    @property
    def lost(self) -> bool:
        return self.fall > LOST_DROP

    def after(
        self, powers: np.ndarray, count: int, peak: int, is_label: bool, seconds: float, budget: float
    ) -> "Health":
        """Take in this frame's `powers` (beams,): `count` were measured, and `peak` is the strongest or -1.

        The next frame is `seconds` later.
        """
        swept = count > len(powers) // 2  # real sweeps have holes
        fall, blocked, clear_beam, contradictions = 0.0, self.blocked, self.clear_beam, self.contradictions
        recent, clear = self.recent_level - RECENT_DECAY * seconds, self.clear_level
        if count and not is_label:
            level = powers.item(peak)
            fall = 0.0 if swept else recent - level
            blocked = (blocked or level < recent - BLOCKED_DROP) and level < clear - BLOCKED_DROP
            clear_beam = clear_beam if blocked else peak
            recent = level if swept else max(recent, level)
            clear = self._clear_level_after(level, seconds / CLEAR_SECONDS, blocked)
            contradictions = self._contradictions_after(powers, level, count, swept)
        spent = count if self.answered else 0
        return Health(
            answered=self.answered or swept or is_label,
            fall=fall,
            blocked=blocked,
            recent_level=recent,
            clear_level=clear,
            contradictions=contradictions,
            frames=self.frames + self.answered,
            probes=self.probes + max(MEMORY, 1 / (self.frames + 1)) * (spent - self.probes),
            credit=min(self.credit + budget - spent, len(powers)),
            since_sweep=0 if swept else self.since_sweep + 1,
            blocked_for=self.blocked_for + 1 if blocked else 0,
            since_measured=0 if count else self.since_measured + 1,
            served=peak if count else self.expected,
            clear_beam=clear_beam,
        )

    def _clear_level_after(self, level: float, pull: float, blocked: bool) -> float:
        if self.clear_level == -math.inf:
            return level
        pull = min(pull, 1) / (10 if blocked else 1)
        return max(self.clear_level + pull * (level - self.clear_level), level - BLOCKED_DROP / 2)

    def _contradictions_after(self, powers: np.ndarray, level: float, count: int, swept: bool) -> float:
        share, shortfall = self.contradictions, level - powers.item(self.expected)
        if count > 1 and self.answered and not math.isnan(shortfall):
            share += MEMORY * ((shortfall > CONTRADICTION) - share)
        if not swept or self.lost or self.chances is None:
            return share
        foreseen = self.chances[powers >= level - CONTRADICTION].sum()
        return max(share, DISCREDITED) if foreseen < ASTONISHING else share
