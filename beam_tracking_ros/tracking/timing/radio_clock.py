"""Puts a radio's reports on the clock of the slots.

Stamps cannot tell a clock that is behind from a report that is late. The probes can: a report holds the
beams that one decision asked for. So each report votes for the offsets that would put it on such a decision.
"""

import numpy as np

from beam_tracking_ros.tracking import settings

REACH = 256  # slots to either side; at 200 Hz that is over a second


class RadioClock:
    def __init__(self, size: int) -> None:
        self.offset = 0  # ns to add to a report's stamp
        self._stamps = np.zeros(REACH, np.int64)  # of the last decisions, as a ring
        self._asked = np.zeros((size, REACH), bool)
        self._counts = np.zeros(REACH)
        self._decisions = 0
        self._votes = np.zeros(2 * REACH + 1)  # by slots of further offset
        self._ballots = 0.0
        self._last = np.zeros(size, bool)

    def begin_drive(self) -> None:
        """The offset stays: the radio's clock is the same."""
        self._decisions, self._last = 0, np.zeros_like(self._last)

    def note_decision(self, stamp: int, probes: np.ndarray) -> None:
        at = self._decisions % REACH
        self._stamps[at], self._asked[:, at], self._counts[at] = stamp, probes, np.count_nonzero(probes)
        self._decisions += 1

    def corrected(self, stamp: int, reported: np.ndarray, period: int) -> int:
        """`reported` (beams,) marks the report's readings, and `period` is the ns of a slot."""
        count, last = np.count_nonzero(reported), self._last
        if not count:
            return stamp + self.offset
        self._last, held = reported, min(self._decisions, REACH)
        # The same beams again say nothing new, as with a radio that always sweeps.
        if held and np.count_nonzero(reported & last) < 0.8 * np.count_nonzero(reported | last):
            shared = self._asked[reported, :held].sum(axis=0)
            # Half of the likeness is for being among the probes, since a radio may report only its best.
            likeness = ((shared == count) + shared / (self._counts[:held] + count - shared)) / 2
            self._vote(self._stamps[:held] - (stamp + self.offset), likeness, period)
        return stamp + self.offset

    def move(self, change: int) -> None:
        """For when the stamps cannot be right, whatever the probes say."""
        self.offset += change
        self._votes[:], self._ballots = 0, 0.0

    def _vote(self, apart: np.ndarray, likeness: np.ndarray, period: int) -> None:
        bins = np.minimum(np.maximum(np.rint(apart / period), -REACH), REACH).astype(int) + REACH
        ballot = np.zeros(len(self._votes))
        np.maximum.at(ballot, bins, likeness)
        kept = 1 - 1 / settings.TRUST_WINDOW
        self._votes, self._ballots = kept * self._votes + ballot, kept * self._ballots + 1
        winner = int(self._votes.argmax())
        if self._votes[winner] < max(self._votes[REACH] + 0.45 + self._ballots / 8, 0.45 * self._ballots):
            winner = REACH
        if len(matches := ((bins == winner) & (likeness > 0.5)).nonzero()[0]):
            change = int(apart[matches[likeness[matches].argmax()]])
            if winner == REACH:
                self.offset += round(change / max(self._ballots, 1))
            else:
                self.offset += change
                self._votes = np.roll(self._votes, REACH - winner)
