"""Chooses which beams to measure."""

import numpy as np

CANDIDATES = 16  # only the likeliest beams compete, which keeps the cost flat for large codebooks


def choose_probes(
    probabilities: np.ndarray, table: np.ndarray, fewest: np.ndarray, most: np.ndarray, worth: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Greedily pick the beams that most lower the expected loss of serving the strongest of them.

    `table[i, j]` is the loss of j when i is best. Row r takes from `fewest[r]` to `most[r]` beams, and
    stops once the next would save under `worth[r]` dB. Gives a mask (n, beams) and the loss left (n,).
    """
    count, size = probabilities.shape
    rows = np.arange(count)
    width = min(max(CANDIDATES, int(fewest.max())), size)
    candidates = np.argpartition(-probabilities, width - 1, axis=1)[:, :width]
    chances = probabilities[rows[:, None], candidates][:, None]
    costs = table[candidates[:, :, None], candidates[:, None, :]]  # (n, best, chosen)
    taken = np.zeros((count, width), bool)
    active = np.ones(count, bool)
    left = np.full(count, np.inf)
    for number in range(width):
        expected = (chances @ costs)[:, 0]
        choice = np.where(taken, np.inf, expected - 1e-6 * chances[:, 0]).argmin(axis=1)
        after = expected[rows, choice]
        active &= (number < most) & ((number < fewest) | (left - after > worth))
        if not active.any():
            break
        taken[rows, choice] |= active
        left = np.where(active, after, left)
        costs = np.minimum(costs, costs[rows, :, choice][:, :, None])
    mask = np.zeros((count, size), bool)
    mask[rows[:, None], candidates] = taken
    return mask, left + (1 - chances.sum(axis=(1, 2))) * table[0].mean()
