"""Trains the few-shot paper's preset as it does: encoder and relation network together, on episodes."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.drives.corpus import Corpus
from beam_tracking_ros.learning.data.sensor_cache import cleared_views, rows_of
from beam_tracking_ros.learning.data.tasks import Task, draw_task
from beam_tracking_ros.learning.export import as_network, export_graph
from beam_tracking_ros.learning.loop import Stage, Trainer
from beam_tracking_ros.learning.settings import PaperFewShot, TrainingSettings
from beam_tracking_ros.networks.layers import Networks
from beam_tracking_ros.networks.papers.few_shot import RelationNetwork, WindowEncoder
from beam_tracking_ros.tracking.inputs.features import Arrays
from beam_tracking_ros.tracking.inputs.sensor_views import VIEW_OF_SENSOR, view_name
from beam_tracking_ros.tracking.model.relation import WINDOW, stacked_maps, window_features

STEPS = 2000
VALIDATION_EPISODES = 16


def views(sensors: set[str], settings: TrainingSettings) -> list[str]:
    return [view_name(sensor, settings.paper_few_shot.side) for sensor in VIEW_OF_SENSOR if sensor in sensors]


def networks_for(shapes: dict[str, tuple[int, ...]], size: PaperFewShot) -> Networks:
    channels = [shapes[name][0] for name in sorted(shapes)]
    encoder = WindowEncoder(channels, size.side, size.width, size.convolutions, size.transformers)
    for layer in encoder.modules():
        if isinstance(layer, nn.Conv3d):  # with few channels, a CPU trains a third faster in this layout
            layer.weight.data = layer.weight.data.contiguous(memory_format=torch.channels_last_3d)
    return {"window": encoder, "relation": RelationNetwork(8 * size.width)}


def build(corpus: Corpus, settings: TrainingSettings) -> Networks:
    if not corpus.view_shapes:
        raise InputError(
            f"{corpus.drives[0].bag}: preset {settings.preset} needs a camera, a LIDAR or a radar: "
            "use the default preset"
        )
    return networks_for(corpus.view_shapes, settings.paper_few_shot)


def fit(networks: Networks, corpus: Corpus, trainer: Trainer) -> None:
    trainer.fit(episode_stage(networks, corpus, cleared_views(corpus, corpus.view_shapes), trainer))


def windows_of(corpus: Corpus, cleared: Arrays, frames: np.ndarray) -> np.ndarray:
    maps = stacked_maps(rows_of(cleared, corpus.windows(frames, WINDOW).ravel()))["maps"]
    return maps.reshape(len(frames), WINDOW, *maps.shape[1:])


def episode_stage(networks: Networks, corpus: Corpus, cleared: Arrays, trainer: Trainer) -> Stage:
    chosen, device = trainer.settings.paper_few_shot, trainer.workers.device
    encoder, relation = networks["window"], networks["relation"]
    assert isinstance(relation, RelationNetwork)
    labelled = np.flatnonzero(corpus.labelled)
    fitted, held_out = labelled[labelled < corpus.fitted_count], labelled[labelled >= corpus.fitted_count]

    def loss(episode: Task) -> Tensor:
        windows = windows_of(corpus, cleared, np.r_[episode.queries, episode.supports.ravel()])
        features = encoder({"window": torch.from_numpy(windows).to(device)})["feature"]
        logits = relation.of_all(*features.split([len(episode.queries), episode.supports.size]))
        logits = logits.float().unflatten(1, episode.supports.shape)
        answers = torch.tensor(episode.answers, device=device)
        if chosen.objective == "cross-entropy":  # equation 13
            return nn.functional.cross_entropy(logits.logsumexp(2), answers)
        truth = nn.functional.one_hot(answers, len(episode.beams))[..., None]
        return (truth - logits.sigmoid()).square().mean(2).sum(1).mean() / 2  # equation 14

    def batches(random: np.random.Generator) -> Iterator[Task]:
        while True:
            yield draw_task(corpus, fitted, chosen.ways, chosen.shots, chosen.queries, random)

    def validate() -> float:
        """Held-out queries against the training episodes' supports, as in use."""
        random = np.random.default_rng(0)
        costs = []
        for _ in range(VALIDATION_EPISODES):
            episode = next(batches(random))
            here = held_out[corpus.site_of[held_out] == corpus.site_of[episode.queries[0]]]
            queries = random.permutation(here[np.isin(corpus.best[here], episode.beams)])[: chosen.queries]
            if len(queries):
                answers = (corpus.best[queries, None] == episode.beams).argmax(axis=1)
                episode = Task(episode.beams, episode.supports, queries, answers)
            costs.append(float(loss(episode)))
        return float(np.mean(costs))

    return Stage("paper-few-shot", nn.ModuleDict(networks), batches, loss, validate, STEPS, 2e-3)


def export(networks: Networks, corpus: Corpus) -> tuple[dict[str, bytes], Arrays]:
    frames = corpus.windows(np.array([len(corpus) // 2, len(corpus) - 1]), WINDOW)
    return graphs_of(networks, np.array([stacked_maps(corpus.views(each))["maps"] for each in frames])), {}


def graphs_of(networks: Networks, windows: np.ndarray) -> dict[str, bytes]:
    """Exports both networks, checked on two or more `windows`."""
    window = export_graph(networks["window"], {"window": windows})
    features = window_features(as_network(networks["window"]), windows)
    pairs = {"query": features, "support": features[::-1].copy()}
    return {"window": window, "relation": export_graph(networks["relation"], pairs)}
