"""What choosing the wrong beam costs, in dB."""

import numpy as np

from beam_tracking_ros.radio.codebook import Codebook

MAX_LOSS = 25.0  # dB; beyond this the link is gone either way
LABEL_SOFTNESS = 0.15  # dB; beams this close to the best are nearly as right as it is


def assumed_loss_table(codebook: Codebook) -> np.ndarray:
    """(size, size): the loss of beam j when i is best, from the beams' spacing alone."""
    ranks = codebook.ranks.astype(np.float32)
    apart = np.abs(codebook.rank_difference(ranks[:, None], ranks[None, :]))
    per_beamwidth = 1.5  # beams; a guess, for when the angles or the elements are unknown
    if codebook.beam_angles is not None and (codebook.elements or codebook.kind == "dft"):
        spacing = np.median(np.diff(np.sort(np.sin(codebook.beam_angles))))
        per_beamwidth = 2 / (codebook.elements or codebook.beams) / max(spacing, 1e-6)
    receive = np.arange(codebook.size) % codebook.receive_beams
    other_receive = receive[:, None] != receive[None, :]
    return np.minimum(6 * (apart / per_beamwidth) ** 2 + 6 * other_receive, 12).astype(np.float32)


def losses_of(powers: np.ndarray) -> np.ndarray:
    """dB below each row's strongest measurement; NaN stays NaN."""
    return np.fmax.reduce(powers, axis=-1, keepdims=True) - powers


def best_of(powers: np.ndarray) -> np.ndarray:
    """Each row's strongest measured beam, or -1."""
    measured = ~np.isnan(powers)
    return np.where(measured.any(axis=-1), np.where(measured, powers, -np.inf).argmax(axis=-1), -1)


def fit_loss_table(powers: np.ndarray, fallback: np.ndarray, codebook: Codebook) -> np.ndarray:
    """The mean measured loss of j when i is best. Where i is rare, the mean for beams that far apart."""
    size = codebook.size
    sums, counts = np.zeros((size, size)), np.zeros((size, size))
    best = best_of(powers)
    for beam in np.unique(best[best >= 0]):
        losses = np.minimum(losses_of(powers[best == beam]), MAX_LOSS)
        sums[beam], counts[beam] = np.nansum(losses, axis=0), np.isfinite(losses).sum(axis=0)
    apart = np.abs(codebook.rank_difference(codebook.ranks[:, None], codebook.ranks[None, :])).astype(int)
    receive = np.arange(size) % codebook.receive_beams
    kind = 2 * apart + (receive[:, None] != receive[None, :])
    pooled_sums, pooled_counts = (np.bincount(kind.ravel(), each.ravel())[kind] for each in (sums, counts))
    pooled = (pooled_sums + fallback) / (pooled_counts + 1)
    return ((sums + 5 * pooled) / (counts + 5)).astype(np.float32)


def completed_losses(powers: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Losses with the table's value for each beam that was not measured. Rows must hold a measurement."""
    losses = losses_of(powers)
    return np.minimum(np.where(np.isnan(losses), table[best_of(powers)], losses), MAX_LOSS)
