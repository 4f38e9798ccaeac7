"""Where measured beams point."""

import numpy as np

from beam_tracking_ros.radio.directions import within_a_turn


def main_lobe_centre(gains: np.ndarray, angles: np.ndarray, elevations: np.ndarray) -> tuple[float, float]:
    """The mean angle and elevation of the patch around the peak that is within 3 dB of it.

    `gains` (elevations, angles) are linear. The peak alone would follow the ripple on a wide lobe.
    """
    from scipy.ndimage import label  # slow to import, and seldom needed

    # Counted from the peak, so that a lobe at 180 degrees stays in one piece.
    towards = angles[gains.max(axis=0).argmax()]
    turns = within_a_turn(angles - towards, -np.pi)
    rows, columns = np.argsort(elevations), np.argsort(turns)
    gains = gains[rows][:, columns]
    patches, _ = label(gains >= gains.max() / 2, np.ones((3, 3)))
    weights = gains * (patches == patches.flat[gains.argmax()])
    turn = np.average(turns[columns], weights=weights.sum(axis=0))
    return float(towards + turn), float(np.average(elevations[rows], weights=weights.sum(axis=1)))
