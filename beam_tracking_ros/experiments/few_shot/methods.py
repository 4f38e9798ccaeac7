"""The methods that the protocol compares. Each turns an episode into scores."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from beam_tracking_ros.evaluation.comparison import REPEAT_LAST
from beam_tracking_ros.experiments.few_shot.meta_learners import (
    INNER_STEPS,
    EncodedTask,
    Learner,
    tuned_learner,
)
from beam_tracking_ros.experiments.few_shot.protocol import WAYS, Figures, Protocol, Scorer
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
from beam_tracking_ros.tracking.site.beam_directions import fit_sines, nominal_sines

OURS, PAPER = "few-shot", "paper-few-shot"
META_EPISODES, TUNING_EPISODES = 80, 4
# The baselines read the encoder's belief about the direction as a smooth code, which a classifier can
# learn from one example.
CODE_SINES, CODE_WIDTH = torch.linspace(-0.85, 0.85, 96), 0.03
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
            inputs = rows_of(views, chunk) | {"far_end": np.full((len(chunk), 2), np.nan, np.float32)}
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
        sines = torch.from_numpy(self.adapt(episode)).expand(len(episode.queries), -1)
        evidence = relate(Located(*(part[episode.queries] for part in self.located)), sines)
        return evidence[:, episode.beams].numpy()

    def codes(self) -> Tensor:
        offsets = (self.located.sines[:, :, None] - CODE_SINES) / CODE_WIDTH
        bumps = (-0.5 * offsets.square().clamp(max=40)).exp()
        return torch.nn.functional.normalize((self.located.log_probabilities.exp()[:, None] @ bumps)[:, 0])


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
    stage = few_shot.AzimuthLesson(encoder, lesson, protocol.cleared).stage(trainer)

    def test_figures() -> Figures:
        return protocol.score(Encoded.of(encoder, protocol, protocol.test))

    curve = _fit(stage, trainer, test_figures if watch else None)
    return Encoded.of(encoder, protocol, np.r_[protocol.training, protocol.tuning, protocol.test]), curve


def train_paper(
    protocol: Protocol, settings: TrainingSettings, workers: Workers, watch: bool = False
) -> tuple[Scorer, Curve]:
    torch.manual_seed(settings.seed)
    lesson, trainer = protocol.lesson, Trainer(settings, workers)
    names = set(paper_few_shot.views({"camera", "lidar", "radar"}, settings)) & set(lesson.view_shapes)
    networks = paper_few_shot.networks_for({n: lesson.view_shapes[n] for n in names}, settings.paper_few_shot)
    cleared = {key: protocol.cleared[key] for name in names for key in (name, f"has_{name}")}
    relation = networks["relation"]
    assert isinstance(relation, RelationNetwork)

    def scorer() -> Scorer:
        chunks = np.array_split(protocol.test, len(protocol.test) // CHUNK + 1)
        windows = (paper_few_shot.windows_of(lesson, cleared, chunk) for chunk in chunks)
        encoded = np.concatenate([window_features(as_network(networks["window"]), each) for each in windows])
        features = torch.tensor(encoded, device=workers.device)

        @torch.no_grad()
        def scores(episode: Task) -> np.ndarray:
            rows = (
                np.searchsorted(protocol.test, each.ravel()) for each in (episode.queries, episode.supports)
            )
            logits = relation.of_all(*(features[each] for each in rows))
            return logits.unflatten(1, episode.supports.shape).amax(2).cpu().numpy()  # equation 12

        return scores

    stage = paper_few_shot.episode_stage(networks, lesson, cleared, trainer)
    stage.rounds = 6
    curve = _fit(stage, trainer, (lambda: protocol.score(scorer())) if watch else None)
    return scorer(), curve


def against_baselines(encoded: Encoded, shots: int, meta_episodes: int = META_EPISODES) -> dict[str, Figures]:
    """Ours and the three baselines on the same episodes, each with the median s that it takes to adapt."""
    protocol, codes = encoded.protocol, encoded.codes()
    random, episodes = np.random.default_rng(protocol.seed), protocol.test_episodes[shots]

    def task(episode: Task) -> EncodedTask:
        return EncodedTask(
            codes[torch.from_numpy(episode.supports)], codes[episode.queries], torch.tensor(episode.answers)
        )

    def draw() -> EncodedTask:
        return task(draw_task(protocol.corpus, protocol.training, WAYS, shots, 128, random))

    def figures(scorer: Scorer, adapt: Callable[[Task], object]) -> Figures:
        seconds = []
        for episode in episodes:
            started = time.thread_time()
            adapt(episode)
            seconds.append(time.thread_time() - started)
        return protocol.score(scorer, [shots])[f"{shots}-shot"] | {"adaptation_s": float(np.median(seconds))}

    def of_learner(learner: Learner) -> Figures:
        scored = figures(
            lambda each: learner(task(each)).detach().numpy(), lambda each: learner.adapt(task(each).supports)
        )
        return scored | {"learning_rate": learner.rate}

    validation = [task(each) for each in protocol.episodes(protocol.tuning, shots, TUNING_EPISODES)]
    learners = {
        name: tuned_learner(name, WAYS, draw, validation, meta_episodes).eval() for name in INNER_STEPS
    }
    ours = figures(encoded, encoded.adapt)
    return {OURS: ours} | {name: of_learner(each) for name, each in learners.items()}


def references(protocol: Protocol) -> dict[str, dict[str, Figures]]:
    """What needs no camera, LIDAR or radar: the last frame's sweep, or GNSS with the same supports."""
    corpus = protocol.corpus

    def last_sweep(episode: Task) -> np.ndarray:
        return -corpus.losses[corpus.windows(episode.queries, 2)[:, 0]][:, episode.beams]

    place = corpus.far_ends(np.arange(len(corpus)))
    sines = place[:, 1] / np.linalg.norm(place[:, :3], axis=1)
    sightings, usual = np.c_[np.nan_to_num(sines), np.isfinite(sines)], nominal_sines(corpus.ranked)

    def by_position(episode: Task) -> np.ndarray:
        supports = episode.supports.ravel()
        fitted = fit_sines(usual, sightings[supports], protocol.lesson.losses[supports])
        return -np.abs(sightings[episode.queries, :1] - fitted[episode.beams])

    scores = {REPEAT_LAST: protocol.score(last_sweep)}
    return scores | {"position only": protocol.score(by_position)} if np.isfinite(sines).any() else scores
