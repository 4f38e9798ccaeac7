"""Makes a model's probabilities mean what they say, on drives that it was not fitted to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.replay import ModelSystem, holds_best, replay
from beam_tracking_ros.tracking.filter.order import rank_order
from beam_tracking_ros.tracking.filter.priors import softmax
from beam_tracking_ros.tracking.model.card import HORIZONS, Calibration
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy

MOST_FRAMES = 4000
MAP_SHARES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.7)
USUAL_MAP_SHARE = 0.35
WANTED_COVERAGE = 0.915
TRIMS = (1.0, 0.95, 0.9, 0.85, 0.8)
LONE_CANDIDATE = 0.8  # top-1 share above which most candidate sets are one beam, and cannot shrink
TRUSTED_FRAMES = 50  # with fewer, a fit is pulled towards no change


def calibrate(model: Model, drives: Sequence[Drive]) -> Calibration:
    """For a model that steps by frames. It must be uncalibrated."""
    drives = drives[:: sum(map(len, drives)) // MOST_FRAMES + 1]
    labels = [np.where(drive.measured_count > (not drive.bare_labels), drive.best, -1) for drive in drives]
    best = np.concatenate(labels)

    def forecasts(feedback: str) -> list[np.ndarray]:
        return [
            run.probabilities
            for run in replay(ModelSystem(model), drives, Policy(feedback=feedback), keep=True)
        ]

    blind = np.concatenate([each[:, 0] for each in forecasts("none")])
    mapped = np.concatenate([_map_probabilities(model, drive) for drive in drives])
    fits = [(*_fit_temperature(blind, best, share * mapped), share) for share in MAP_SHARES]
    # Few drives cannot show that the map is useless, so they leave it near its usual share.
    _, blind_temperature, map_share = min(
        fits, key=lambda fit: fit[0] + 5 * (fit[2] - USUAL_MAP_SHARE) ** 2 / len(drives)
    )

    probabilities = np.concatenate([each[1:] for each in forecasts("best")])
    targets = np.concatenate(
        [
            np.r_[own, -1][drive.frames_ahead(model.card.step)[1:]]
            for drive, own in zip(drives, labels, strict=True)
        ]
    )
    temperatures = tuple(trimmed_temperature(probabilities[:, h], targets[:, h]) for h in range(HORIZONS))
    return Calibration(
        blind_temperature=blind_temperature, blind_map_share=map_share, temperatures=temperatures
    )


def _map_probabilities(model: Model, drive: Drive) -> np.ndarray:
    codebook = model.codebook_at(drive.site)
    assert codebook is not None
    features = replace(model.extractor(drive.site, codebook), encoder=None)(drive.motion, {})
    return features.mapped.probabilities[:, 0, np.argsort(rank_order(codebook))]


def trimmed_temperature(probabilities: np.ndarray, best: np.ndarray) -> float:
    """A set of whole beams overshoots its 90%, so the likeliest temperature is lowered a little."""
    temperature = _fit_temperature(probabilities, best)[1]
    logs, best = np.log(probabilities[best >= 0] + 1e-20), best[best >= 0]
    if len(best) < TRUSTED_FRAMES or (logs.argmax(axis=1) == best).mean() > LONE_CANDIDATE:
        return temperature
    enough = (
        t for t in TRIMS if holds_best(softmax(logs / (t * temperature)), best).mean() <= WANTED_COVERAGE
    )
    return temperature * next(enough, TRIMS[-1])


def _fit_temperature(
    probabilities: np.ndarray, best: np.ndarray, mapped: np.ndarray | None = None
) -> tuple[float, float]:
    """The lowest mean negative log-likelihood of the best beams, and the temperature that gives it."""
    rows = np.flatnonzero(best >= 0)
    if not len(rows):
        return 0.0, 1.0
    logs, picked = np.log(probabilities[rows] + 1e-20), (np.arange(len(rows)), best[rows])
    mapped = np.zeros_like(logs) if mapped is None else mapped[rows]

    def misfit(log_temperature: float) -> float:
        own = softmax(logs * np.exp(-log_temperature))[picked] * (1 - mapped.sum(axis=1))
        return float(
            -np.log(own + mapped[picked] + 1e-6).mean() + log_temperature**2 * TRUSTED_FRAMES / 10 / len(rows)
        )

    found = minimize_scalar(misfit, bounds=(-1, 1.5), method="bounded", options={"xatol": 0.01})
    return float(found.fun), float(np.exp(found.x))
