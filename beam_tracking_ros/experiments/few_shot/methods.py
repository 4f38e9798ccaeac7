"""The methods that the protocol compares. Each turns an episode into scores."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from beam_tracking_ros.drives.sampling import shots_of_each
from beam_tracking_ros.evaluation.comparison import REPEAT_LAST
from beam_tracking_ros.experiments.few_shot.meta_learners import (
    INNER_STEPS,
    EncodedTask,
    Learner,
    tuned_learner,
)
from beam_tracking_ros.experiments.few_shot.protocol import (
    TASK_QUERIES,
    WAYS,
    Figures,
    Protocol,
    Scorer,
)
from beam_tracking_ros.experiments.few_shot.track_maps import with_tracks
from beam_tracking_ros.learning.data.sensor_cache import rows_of
from beam_tracking_ros.learning.data.tasks import Task, draw_task
from beam_tracking_ros.learning.export import as_network, as_tensors
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.papers import few_shot as paper_few_shot
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.learning.tracker import few_shot
from beam_tracking_ros.learning.workers import Workers
from beam_tracking_ros.networks.papers.few_shot import RelationNetwork
from beam_tracking_ros.networks.tracker.azimuth import AzimuthEncoder, Located, relate, sighting
from beam_tracking_ros.tracking.model.relation import window_features
from beam_tracking_ros.tracking.site.beam_directions import fit_sines, nominal_sines, position_inputs

OURS, PAPER = "few-shot", "paper-few-shot"
META_EPISODES, TIMED_EPISODES = 80, 15
# The baselines read the encoder's belief about the direction as a smooth code, which a classifier can
# learn from one example.
CODE_SINES, CODE_WIDTH = torch.linspace(-0.85, 0.85, 96), 0.03
ZERO_SHOT = ", zero-shot"  # ends the name of a method that gets no supports
# The paper's network knows no directions. Its head start is one more support for each beam, see `_nominal`.
NOMINAL_SHARES = (0.0, 0.25, 0.5, 0.75, 1.0)  # of that support in the score
NOMINAL_FRAMES = 8  # of each beam that was trained on
CHUNK = 128  # frames

Curve = list[Figures]


def _fit(stage: Stage, trainer: Trainer, watch: Callable[[], Figures] | None) -> Curve:
    """Trains. `watch` scores the test after each round, for the plot alone: validation picks the weights."""
    curve: Curve = []

    def validate() -> float:
        if watch is not None:
            curve.append(watch())
        return stage.validate()

    trainer.fit(replace(stage, validate=validate))
    steps = trainer.settings.steps or stage.steps
    rounds = min(stage.rounds, -(-steps // 16))
    return [{"iteration": steps * done // rounds, **point} for done, point in enumerate(curve, 1)]


@dataclass
class Encoded:
    """Frames as our encoder sees them. Rows of frames that were not asked for are zero."""

    protocol: Protocol
    located: Located
    usual: np.ndarray

    @classmethod
    @torch.no_grad()
    def of(cls, encoder: AzimuthEncoder, protocol: Protocol, frames: np.ndarray) -> "Encoded":
        located = Located(*torch.zeros(3, len(protocol.corpus), len(encoder.azimuths)))
        views = {key: protocol.cleared[key] for name in encoder.views for key in (name, f"has_{name}")}
        for chunk in np.array_split(frames, len(frames) // CHUNK + 1):
            inputs = rows_of(views, chunk) | position_inputs(protocol.lesson.far_ends(chunk))
            parts = encoder.locate(as_tensors(inputs, encoder.pointing.device))
            for whole, part in zip(located, parts, strict=True):
                whole[chunk] = part.cpu()
        return cls(protocol, located, encoder.pointing.cpu().numpy().copy())

    def __post_init__(self) -> None:
        self._sightings = sighting(self.located).numpy()

    def adapt(self, episode: Task) -> np.ndarray:
        supports = episode.supports.ravel()
        return fit_sines(self.usual, self._sightings[supports], self.protocol.lesson.losses[supports])

    def __call__(self, episode: Task) -> np.ndarray:
        return self._related(episode, self.adapt(episode))

    def zero_shot(self, episode: Task) -> np.ndarray:
        return self._related(episode, self.usual)

    def _related(self, episode: Task, sines: np.ndarray) -> np.ndarray:
        queries = Located(*(part[episode.queries] for part in self.located))
        evidence = relate(queries, torch.from_numpy(sines).expand(len(episode.queries), -1))
        return evidence[:, episode.beams].numpy()

    def codes(self) -> Tensor:
        """(frames, features)"""
        return normalize((self.located.log_probabilities.exp()[:, None] @ _bumps(self.located.sines))[:, 0])

    def nominal_codes(self) -> Tensor:
        """(beams, features) of a vehicle right where each beam nominally points."""
        return normalize(_bumps(torch.from_numpy(self.usual)))


def _bumps(sines: Tensor) -> Tensor:
    return (-0.5 * ((sines[..., None] - CODE_SINES) / CODE_WIDTH).square().clamp(max=40)).exp()


def train_ours(
    protocol: Protocol,
    views: Sequence[str],
    settings: TrainingSettings,
    workers: Workers,
    watch: bool = False,
) -> tuple[Encoded, Curve]:
    torch.manual_seed(settings.seed)
    lesson, trainer = protocol.lesson, Trainer(settings, workers)
    shapes = {name: lesson.view_shapes[name] for name in views}
    encoder = AzimuthEncoder(shapes, nominal_sines(lesson.ranked), settings.field_of_view)
    # A mirror would show the vehicle in the even beams' directions, which only the test may.
    stage = few_shot.AzimuthLesson(encoder, lesson, protocol.cleared, mirror=False).stage(trainer)

    def test_figures() -> Figures:
        return protocol.score(Encoded.of(encoder, protocol, protocol.test))

    curve = _fit(stage, trainer, test_figures if watch else None)
    return Encoded.of(encoder, protocol, np.r_[protocol.training, protocol.tuning, protocol.test]), curve


@dataclass
class Related:
    """Frames as the paper's trained networks see them."""

    relation: RelationNetwork
    frames: np.ndarray  # rising
    features: Tensor  # (frames, features)
    nominal: Tensor  # (beams, features)

    @torch.no_grad()
    def scores(self, episode: Task, nominal_share: float) -> np.ndarray:
        queries, supports = (
            self.features[np.searchsorted(self.frames, each.ravel())]
            for each in (episode.queries, episode.supports)
        )
        by_support = self.relation.of_all(queries, supports).unflatten(1, episode.supports.shape)
        by_nominal = self.relation.of_all(queries, self.nominal[episode.beams])
        return by_support.amax(2).lerp(by_nominal, nominal_share).cpu().numpy()  # the maximum is equation 12

    def zero_shot(self, episode: Task) -> np.ndarray:
        return self.scores(episode, 1.0)

    def tuned(self, validation: dict[int, list[Task]]) -> tuple[Scorer, float]:
        """With the best share for each number of shots on these episodes; and its mean top-1 on them."""

        def top_1(shots: int, share: float) -> float:
            hits = [self.scores(each, share).argmax(axis=1) == each.answers for each in validation[shots]]
            return float(np.concatenate(hits).mean())

        shares = {shots: max(NOMINAL_SHARES, key=partial(top_1, shots)) for shots in validation}
        reached = float(np.mean([top_1(*each) for each in shares.items()]))
        return lambda episode: self.scores(episode, shares[episode.supports.shape[1]]), reached


class TrainedPaper(NamedTuple):
    figures: Figures
    zero_shot: Figures
    validation: float  # top-1 outside the test
    curve: Curve


def _nominal(features: np.ndarray, best: np.ndarray, sines: np.ndarray) -> np.ndarray:
    """(beams, features): the mean feature of each `best` beam, interpolated to every beam's nominal sine."""
    known = np.unique(best)
    known = known[np.argsort(sines[known])]
    means = np.array([features[best == beam].mean(axis=0) for beam in known])
    return np.column_stack([np.interp(sines, sines[known], column) for column in means.T]).astype(np.float32)


def train_paper(
    protocol: Protocol, settings: TrainingSettings, workers: Workers, watch: bool = False
) -> TrainedPaper:
    torch.manual_seed(settings.seed)
    lesson, trainer = protocol.lesson, Trainer(settings, workers)
    names = set(paper_few_shot.views({"camera", "lidar", "radar"}, settings)) & set(lesson.view_shapes)
    cleared = {key: protocol.cleared[key] for name in names for key in (name, f"has_{name}")}
    cleared = with_tracks(cleared, lesson.far_ends(np.arange(len(lesson))), settings.field_of_view)
    networks = paper_few_shot.networks_for({n: cleared[n].shape[1:] for n in names}, settings.paper_few_shot)
    relation = networks["relation"]
    assert isinstance(relation, RelationNetwork)
    anchors = protocol.training[shots_of_each(lesson.best[protocol.training], NOMINAL_FRAMES)]
    validation = protocol.tuning_episodes
    tuning = [np.r_[each.queries, each.supports.ravel()] for own in validation.values() for each in own]
    frames = np.unique(np.concatenate([protocol.test, anchors, *tuning]))

    def related() -> Related:
        chunks = np.array_split(frames, len(frames) // CHUNK + 1)
        windows = (paper_few_shot.windows_of(lesson, cleared, chunk) for chunk in chunks)
        encoded = np.concatenate([window_features(as_network(networks["window"]), each) for each in windows])
        sines = nominal_sines(lesson.ranked)
        nominal = _nominal(encoded[np.searchsorted(frames, anchors)], lesson.best[anchors], sines)
        return Related(
            relation, frames, *(torch.tensor(x, device=workers.device) for x in (encoded, nominal))
        )

    stage = paper_few_shot.episode_stage(networks, lesson, cleared, trainer)
    stage.rounds = 6
    curve = _fit(stage, trainer, (lambda: protocol.score(related().tuned(validation)[0])) if watch else None)
    trained = related()
    scorer, reached = trained.tuned(validation)
    return TrainedPaper(protocol.score(scorer), protocol.score(trained.zero_shot), reached, curve)


def against_baselines(encoded: Encoded, shots: int, meta_episodes: int = META_EPISODES) -> dict[str, Figures]:
    """Ours and the three baselines on the same episodes, each with the median s that it takes to adapt."""
    protocol, codes, nominal = encoded.protocol, encoded.codes(), encoded.nominal_codes()
    random, episodes = np.random.default_rng(protocol.seed), protocol.test_episodes[shots]

    def task(episode: Task) -> EncodedTask:
        supports, answers = codes[torch.from_numpy(episode.supports)], torch.tensor(episode.answers)
        return EncodedTask(supports, codes[episode.queries], answers, nominal[episode.beams])

    def draw() -> EncodedTask:
        return task(draw_task(protocol.corpus, protocol.training, WAYS, shots, TASK_QUERIES, random))

    def figures(scorer: Scorer, adapt: Callable[[Task], object]) -> Figures:
        seconds = []
        for episode in episodes[:TIMED_EPISODES]:
            started = time.thread_time()
            adapt(episode)
            seconds.append(time.thread_time() - started)
        return protocol.score(scorer, [shots])[f"{shots}-shot"] | {"adaptation_s": float(np.median(seconds))}

    def of_learner(learner: Learner) -> Figures:
        scored = figures(
            lambda each: learner(task(each)).detach().numpy(), lambda each: learner.adapt(task(each))
        )
        return scored | {"learning_rate": learner.rate, "head_start": learner.head_start}

    validation = [task(each) for each in protocol.tuning_episodes[shots]]
    learners = {
        name: tuned_learner(name, WAYS, draw, validation, meta_episodes).eval() for name in INNER_STEPS
    }
    ours = figures(encoded, encoded.adapt)
    return {OURS: ours} | {name: of_learner(each) for name, each in learners.items()}


def references(protocol: Protocol) -> dict[str, dict[str, Figures]]:
    """What needs no camera, LIDAR or radar: the last frame's sweep, or the same positions and supports."""
    corpus = protocol.corpus

    def last_sweep(episode: Task) -> np.ndarray:
        return -corpus.losses[corpus.windows(episode.queries, 2)[:, 0]][:, episode.beams]

    place = protocol.lesson.far_ends(np.arange(len(corpus)))
    sines = place[:, 1] / np.linalg.norm(place[:, :3], axis=1)
    sightings, usual = np.c_[np.nan_to_num(sines), np.isfinite(sines)], nominal_sines(corpus.ranked)

    def by_position(episode: Task) -> np.ndarray:
        supports = episode.supports.ravel()
        fitted = fit_sines(usual, sightings[supports], protocol.lesson.losses[supports])
        return -np.abs(sightings[episode.queries, :1] - fitted[episode.beams])

    scores = {REPEAT_LAST: protocol.score(last_sweep)}
    return scores | {"position only": protocol.score(by_position)} if np.isfinite(sines).any() else scores
