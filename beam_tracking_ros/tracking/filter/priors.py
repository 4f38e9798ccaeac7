"""Pools what the sensors expect. A prior is a probability for each beam, which a sensor may offer."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import CANDIDATE_VIEWS
from beam_tracking_ros.tracking import settings
from beam_tracking_ros.tracking.filter.interface import PRIOR_SOURCES
from beam_tracking_ros.tracking.inputs.features import Features

# A running link has the sources that models are trained with, one for each view's candidates, and last the
# user's own.
LIVE_SOURCES = PRIOR_SOURCES + len(CANDIDATE_VIEWS) + 1
BUMP_AREA = 0.75 * np.pi  # the integral of `bump`


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(np.maximum(logits - logits.max(axis=-1, keepdims=True), -60))
    return weights / weights.sum(axis=-1, keepdims=True)


def bump(apart: np.ndarray) -> np.ndarray:
    """The shape of the priors that the filter was trained on, so many widths from the peak."""
    return (1 + np.square(apart) / 4) ** -3


def priors_of(features: Features, codebook: Codebook) -> np.ndarray:
    """(frames, horizons, PRIOR_SOURCES, beams in rank order): direct path, radio map and encoder."""
    direct, mapped = features.direct[:, :, None], features.mapped.probabilities
    priors = np.zeros((*mapped.shape[:2], PRIOR_SOURCES, codebook.size), np.float32)
    apart = codebook.rank_difference(np.sort(codebook.ranks), direct) / (
        settings.DIRECT_SPREAD * codebook.beams + 0.3
    )
    bumps = np.nan_to_num(bump(apart))
    priors[:, :, 0], priors[:, :, 1] = bumps / (bumps.sum(axis=2, keepdims=True) + 1e-12), mapped
    if "evidence" in features.encoding:  # it sees one frame, so it speaks only of that step and the next
        priors[:, :2, 2] = (softmax(features.encoding["evidence"]) * features.encoded[:, None])[:, None]
    return priors


def pooled(priors: np.ndarray, agreement: np.ndarray) -> np.ndarray:
    """(n, beams) from `priors` (n, sources, beams), in which a silent source is all zero.

    A source's weight grows with its `agreement` (n, sources), so one that lies is outvoted. How far the pool
    as a whole can be trusted is for the filter's LSTM to judge.
    """
    weights = np.exp(2 * agreement) * priors.any(axis=2)
    return (weights[:, None] @ priors)[:, 0] / (weights.sum(axis=1, keepdims=True) + np.float32(1e-9))


def agreement_of(priors: np.ndarray, belief: np.ndarray) -> np.ndarray:
    """(n, sources) log(how much likelier a source made the believed beams than chance would have)."""
    return np.log(0.1 + priors.shape[2] * (priors @ belief[:, :, None])[..., 0])


def agreement_after(
    agreement: np.ndarray, priors: np.ndarray, belief: np.ndarray, heard: np.ndarray
) -> np.ndarray:
    """The running mean of `agreement_of`, over the reports at which a source spoke."""
    change = heard * priors.any(axis=2) * (agreement_of(priors, belief) - agreement)
    return (agreement + change / settings.TRUST_WINDOW).astype("f4")
