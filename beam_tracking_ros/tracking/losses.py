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
    return np.minimum(6 * (np.square(apart / np.float32(per_beamwidth)) + other_receive), 12)


def losses_of(powers: np.ndarray) -> np.ndarray:
    """dB below each row's strongest measurement; NaN stays NaN."""
    return np.fmax.reduce(powers, axis=-1, keepdims=True) - powers


def best_of(powers: np.ndarray) -> np.ndarray:
    """Each row's strongest measured beam, or -1."""
    measured = ~np.isnan(powers)
    return np.where(measured.any(axis=-1), np.where(measured, powers, -np.inf).argmax(axis=-1), -1)


def fit_loss_table(powers: np.ndarray, fallback: np.ndarray, codebook: Codebook) -> np.ndarray:
    """The mean measured loss of j when i is best. Where i is rare, the mean for beams that far apart."""
    best, ranks = best_of(powers), codebook.ranks
    receive = np.arange(codebook.size) % codebook.receive_beams

    def kinds(beam: int) -> np.ndarray:
        apart = np.abs(codebook.rank_difference(ranks[beam], ranks)).astype(int)
        return 2 * apart + (receive != receive[beam])

    def totals(beam: int) -> np.ndarray:
        """(2, size) the sum and the number of the measured losses."""
        losses = np.minimum(losses_of(powers[best == beam]), MAX_LOSS)
        return np.array([np.nansum(losses, axis=0), np.isfinite(losses).sum(axis=0)], float)

    # Row by row: for thousands of beams, each whole table of doubles would take over 100 MB.
    pooled = np.zeros((2, 2 * codebook.size))
    for beam in np.unique(best[best >= 0]):
        pooled += [np.bincount(kinds(beam), each, pooled.shape[1]) for each in totals(beam)]
    table = np.empty(fallback.shape, np.float32)
    for beam in range(codebook.size):
        (sums, counts), (pooled_sums, pooled_counts) = totals(beam), pooled[:, kinds(beam)]
        table[beam] = (sums + 5 * (pooled_sums + fallback[beam]) / (pooled_counts + 1)) / (counts + 5)
    return table


def completed_losses(powers: np.ndarray, table: np.ndarray) -> np.ndarray:
    """Losses with the table's value for each beam that was not measured. Rows must hold a measurement."""
    losses = losses_of(powers)
    return np.minimum(np.where(np.isnan(losses), table[best_of(powers)], losses), MAX_LOSS)
