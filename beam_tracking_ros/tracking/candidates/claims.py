"""Which link holds which of a view's candidates, so that no two take one vehicle for their own."""

from dataclasses import dataclass
from weakref import WeakValueDictionary

import numpy as np

from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.candidates import settings


@dataclass(frozen=True, eq=False)
class Claim:
    stamp: int
    candidate: int  # its id
    score: float


class Claims:
    """A candidate goes to the link that agrees with it best. A claim lapses when it is dropped, or old."""

    def __init__(self) -> None:
        self._best: WeakValueDictionary[int, Claim] = WeakValueDictionary()

    def holds(self, claim: Claim | None) -> bool:
        return claim is not None and self._best.get(claim.candidate) is claim

    def to_beat(self, ids: np.ndarray, stamp: int, own: Claim | None) -> np.ndarray:
        """For each candidate, the score of another link's claim; -inf without one."""
        life, claims = settings.SCORE_WINDOW * SECOND, map(self._best.get, ids.tolist())
        return np.array(
            [
                each.score if each and each is not own and abs(each.stamp - stamp) <= life else -np.inf
                for each in claims
            ]
        )

    def grant(self, claim: Claim) -> Claim:
        self._best[claim.candidate] = claim
        return claim
