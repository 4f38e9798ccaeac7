"""Times a camera, LIDAR and radar frame to its forecast: `roadside`, and `paper-few-shot` at full size.

Part of speed.py. Both run on onnxruntime on one thread, preprocessing included.
The paper's network is not trained, which does not change its speed. It needs the `train` extra.
"""

import itertools
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.adaptation.supports import Supports
from beam_tracking_ros.drives.drives import fused
from beam_tracking_ros.learning.papers.few_shot import graphs_of, networks_for
from beam_tracking_ros.learning.settings import PaperFewShot
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.maps import radar
from beam_tracking_ros.sensing.maps.sector import column_azimuths
from beam_tracking_ros.sensing.readings import RadarCube
from beam_tracking_ros.sensing.site import Chirp
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.model.card import KnownSite, ModelCard
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import Model, load_model
from beam_tracking_ros.tracking.model.relation import WINDOW
from beam_tracking_ros.tracking.policy import Policy

FRAMES, SLOW_FRAMES, SUPPORTS, SIDE = 40, 9, 160, 256


def paper_model(ours: Model) -> Model:
    """`paper-few-shot` as in the paper's table 1, with 160 random supports, for the same codebook."""
    codebook, random = ours.card.codebook, np.random.default_rng(0)
    assert codebook is not None
    views = {f"{name}_{SIDE}": (shape[0], SIDE, SIDE) for name, shape in ours.card.views.items()}
    windows = random.integers(256, size=(2, WINDOW, 6, SIDE, SIDE), dtype=np.uint8)
    graphs = graphs_of(networks_for(dict(views), PaperFewShot()), windows)
    table, features = ours.file.arrays["loss_table"], {"features": random.random((SUPPORTS, 512))}
    losses = table[np.arange(SUPPORTS) % codebook.size].astype(np.float32)
    supports = Supports(np.full((SUPPORTS, 7), np.nan), losses, table, encoded=features)
    card = ModelCard(
        preset="paper-few-shot", step=ours.card.step, codebook=codebook, views=views, sites=(KnownSite(),)
    )
    return Model(ModelFile(card, graphs, supports.arrays(0) | {"loss_table": table}), card.preset)


def median_ms(work: Callable[[Any], object], items: Iterable[Any]) -> float:
    """In the thread's own CPU time, so that other processes do not count."""
    seconds = []
    for item in items:
        started = time.thread_time()
        work(item)
        seconds.append(time.thread_time() - started)
    return 1000 * float(np.median(seconds))


def forecast_ms(model: Model, frames: list[Frame]) -> float:
    link = Link(model, Policy(feedback="none"))

    def slot(frame: Frame) -> None:
        link.observe(Observation.of(frame, model.card.views))
        link.decide(frame.stamp)

    return median_ms(slot, frames)


def plain_radar_maps(iq: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    cube = iq.reshape(Chirp().antennas, -1, iq.shape[1])
    ranges = np.fft.fft(cube - cube.mean(axis=1, keepdims=True))
    return np.abs(np.fft.fft(ranges, SIDE, 0)).sum(1), np.abs(np.fft.fft(ranges, SIDE, 1)).sum(0)


def our_radar_maps(iq: np.ndarray) -> np.ndarray:
    return radar.cube_echoes(iq, Chirp(), SIDE, SIDE).maps(column_azimuths(SIDE))


def measure(path: Path) -> dict[str, tuple[float, str, float]]:
    """For each piece of work: our ms, the rival's name and its ms."""
    with Bag(path) as bag:
        frames = list(
            itertools.islice((each for each in fused(bag, Fusion()) if isinstance(each, Frame)), FRAMES)
        )
    ours = load_model("roadside")
    cubes = [cube.iq for frame in frames if (cube := frame.reading(RadarCube))]
    return {
        "Camera, LIDAR and radar frame to forecast": (
            forecast_ms(ours, frames),
            "paper-few-shot, onnxruntime",
            forecast_ms(paper_model(ours), frames[:SLOW_FRAMES]),
        ),
        "Both radar maps, 256x256": (
            median_ms(our_radar_maps, cubes),
            "numpy.fft",
            median_ms(plain_radar_maps, cubes[:SLOW_FRAMES]),
        ),
    }
