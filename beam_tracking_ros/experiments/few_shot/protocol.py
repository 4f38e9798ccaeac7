"""The few-shot paper's protocol: train on frames whose best codeword is odd, test on those where it is even.

Unlike there, test frames also come from other episodes than training frames, and queries than supports.
Networks get camera, LIDAR and radar, and each frame's best beam, but no powers. As in DeepSense's challenge,
a sample is five frames, and positions in the first two tell which vehicle is the link.
"""

import copy
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus, common_codebook, median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.drives.splits import episode_of, hold_out
from beam_tracking_ros.evaluation.metrics import interval
from beam_tracking_ros.learning.data.bags import view_shapes
from beam_tracking_ros.learning.data.sensor_cache import cleared_views
from beam_tracking_ros.learning.data.tasks import Task, draw_task
from beam_tracking_ros.tracking.filter.order import rank_order
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.losses import assumed_loss_table
from beam_tracking_ros.tracking.model.relation import WINDOW

WAYS, SHOTS = 32, (1, 5)
TEST_EPISODES, TUNING_EPISODES = 120, 12
TASK_QUERIES = 128  # outside the test
FEWEST_EPISODES = 3  # on either side of a split
NIGHT_SCENARIOS = ("deepsense-33", "deepsense-34")

Scorer = Callable[[Task], np.ndarray]  # (queries, ways), higher for likelier
Figures = dict[str, Any]


def at_night(drive: Drive) -> bool:
    return (drive.site.note or "").startswith("night") or drive.site.name in NIGHT_SCENARIOS


def split_drives(drives: Sequence[Drive], share: float, seed: int) -> tuple[list[Drive], list[Drive]]:
    """`share` of the episodes, and the rest. Both get their part of each site and lighting."""
    random = np.random.default_rng(seed)
    kinds: dict[tuple[str | None, bool], list[Any]] = {}
    for episode, drive in {episode_of(drive): drive for drive in drives}.items():
        kinds.setdefault((drive.site.name, at_night(drive)), []).append(episode)
    places = {
        episode: (place + random.random()) / len(own)
        for own in kinds.values()
        for episode, place in zip(own, random.permutation(len(own)), strict=True)
    }
    if len(places) < 2 * FEWEST_EPISODES:
        raise InputError(
            f"{drives[0].bag}: the experiment needs {2 * FEWEST_EPISODES} or more passes of a site"
        )
    count = int(np.clip(round(share * len(places)), FEWEST_EPISODES, len(places) - FEWEST_EPISODES))
    first = sorted(places.values())[count]
    ordered = sorted(drives, key=lambda drive: places[episode_of(drive)])
    cut = sum(places[episode_of(drive)] < first for drive in ordered)
    return ordered[:cut], ordered[cut:]


def early_places(corpus: Corpus) -> np.ndarray:
    """Each frame's place, carried forward from the positions in the first two frames of its window."""
    first, second = corpus.windows(np.arange(len(corpus)), WINDOW)[:, :2].T
    places, seconds = corpus.places[second], corpus.seconds[:, None]
    moved = np.nan_to_num(places[:, :2] - corpus.places[first, :2])
    places[:, 3:5] = moved / (seconds[second] - seconds[first]).clip(1e-3)
    places[:, :2] += places[:, 3:5] * (seconds - seconds[second])
    return places


class Protocol:
    """One split. `lesson` is what training may see of `corpus`."""

    def __init__(self, drives: Sequence[Drive], share: float, seed: int) -> None:
        learning, test = split_drives(drives, share, seed)
        fitted, validation = hold_out(learning)
        codebook = common_codebook(drives)
        self.corpus = corpus = Corpus(
            fitted, [*validation, *test], codebook, median_step(drives), view_shapes(drives)
        )
        self.seed = seed
        self.night = np.array([at_night(drive) for drive in corpus.drives])[corpus.drive_of]
        tested = corpus.drive_of >= len(fitted) + len(validation)
        earlier = np.arange(len(corpus)) - corpus.starts[corpus.drive_of]
        sampled = corpus.labelled & (earlier >= min(WINDOW, corpus.lengths.max()) - 1)
        odd = sampled & (rank_order(codebook)[corpus.best] % 2 == 0)  # the paper counts from 1
        even = sampled & ~odd
        self.training = np.flatnonzero(odd[: corpus.fitted_count])
        self.tuning, self.test = np.flatnonzero(even & ~tested), np.flatnonzero(even & tested)

        self.lesson = lesson = copy.copy(corpus)
        lesson.backgrounds, lesson.labelled = corpus.backgrounds, odd & ~tested
        lesson.table = assumed_loss_table(corpus.ranked)
        lesson.losses, lesson.places = lesson.table[corpus.best], early_places(corpus)

    @cached_property
    def cleared(self) -> Arrays:
        return cleared_views(self.corpus, self.corpus.view_shapes)

    def episodes(self, frames: np.ndarray, shots: int, count: int, queries: int | None = None) -> list[Task]:
        random = np.random.default_rng([self.seed, shots])
        return [draw_task(self.corpus, frames, WAYS, shots, queries, random) for _ in range(count)]

    @cached_property
    def test_episodes(self) -> dict[int, list[Task]]:
        return {shots: self.episodes(self.test, shots, TEST_EPISODES) for shots in SHOTS}

    @cached_property
    def tuning_episodes(self) -> dict[int, list[Task]]:
        """Of the even beams too, but outside the test. They choose every method's settings."""
        return {shots: self.episodes(self.tuning, shots, TUNING_EPISODES, TASK_QUERIES) for shots in SHOTS}

    def score(self, scorer: Scorer, shots: Sequence[int] = SHOTS) -> dict[str, Figures]:
        return {f"{each}-shot": self._figures(scorer, self.test_episodes[each]) for each in shots}

    def _figures(self, scorer: Scorer, episodes: Sequence[Task]) -> Figures:
        places = np.concatenate(
            [(np.argsort(-scorer(each), axis=1) == each.answers[:, None]).argmax(axis=1) for each in episodes]
        )
        queries = np.concatenate([each.queries for each in episodes])
        night = self.night[queries]
        figures: Figures = {f"top_{k}": float(np.mean(places < k)) for k in (1, 2, 3)}
        figures["top_1_interval"] = interval(places == 0, self.corpus.episode_of[queries])
        for name, chosen in (("day", ~night), ("night", night)):
            figures[name] = float(np.mean(places[chosen] == 0)) if chosen.any() else None
        return figures | {"ways": float(np.mean([len(each.beams) for each in episodes]))}
