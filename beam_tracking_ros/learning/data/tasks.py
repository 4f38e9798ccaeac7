"""Few-shot episodes of C ways and Q shots.

Supports and queries are of one site, since arrays differ. They never share a stretch of traffic.
"""

from dataclasses import dataclass

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus

QUERY_SHARE = 1 / 3  # of the stretches of traffic
ATTEMPTS = 50


@dataclass(frozen=True)
class Task:
    beams: np.ndarray  # (ways,) ranks
    supports: np.ndarray  # (ways, shots) frames
    queries: np.ndarray  # (queries,) frames
    answers: np.ndarray  # (queries,) the way of each


def draw_task(
    corpus: Corpus,
    frames: np.ndarray,
    ways: int,
    shots: int,
    queries: int | None,
    random: np.random.Generator,
) -> Task:
    """From labelled `frames`, with as many of the `ways` as they offer. With `queries` None, it takes all.

    A beam with fewer frames than `shots` repeats some.
    """
    sites = corpus.site_of[frames]
    usable = [site for site in np.unique(sites) if np.ptp(corpus.episode_of[frames[sites == site]])]
    frames = frames[sites == random.choice(usable)] if usable else frames
    stretches, best = corpus.episode_of[frames], corpus.best[frames]
    known, wanted = np.unique(stretches), min(ways, len(np.unique(best)))
    found: tuple[np.ndarray, np.ndarray] | None = None
    for _ in range(ATTEMPTS):
        asked = np.isin(
            stretches, random.choice(known, max(round(QUERY_SHARE * len(known)), 1), replace=False)
        )
        beams = np.unique(best[~asked])
        if np.isin(best[asked], beams).any() and len(beams) > (1 if found is None else len(found[1])):
            found = asked, beams
            if len(beams) >= wanted:
                break
    if found is None:
        raise InputError(
            f"{corpus.drives[0].bag}: too few episodes share their best beams: record more passes"
        )
    asked, beams = found
    answered = random.choice(best[asked & np.isin(best, beams)])  # so that there is a query
    beams = random.permutation(np.r_[answered, random.permutation(beams[beams != answered])[: ways - 1]])
    supports = np.array(
        [np.resize(random.permutation(frames[~asked & (best == beam)]), shots) for beam in beams]
    )
    chosen = random.permutation(frames[asked & np.isin(best, beams)])[:queries]
    return Task(beams, supports, chosen, (corpus.best[chosen, None] == beams).argmax(axis=1))
