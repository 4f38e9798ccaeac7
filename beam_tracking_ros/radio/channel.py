"""The narrowband geometric channel, and the power of each beam in it."""

import numpy as np

from beam_tracking_ros.radio.arrays import steering
from beam_tracking_ros.radio.codebook import Codebook


def channel_matrix(
    gains: np.ndarray, departures: np.ndarray, arrivals: np.ndarray, tx_elements: int, rx_elements: int = 1
) -> np.ndarray:
    """H = sqrt(Nt Nr) sum_l gain_l conj(a_rx(l)) a_tx(l)^T, shape (..., rx, tx).

    `gains` (..., rays) are complex amplitudes, with any leading axes such as subcarriers. `departures` and
    `arrivals` (rays,) are direction sines at the tracked array and at the far end.
    """
    received = gains[..., None, :] * steering(rx_elements, arrivals).conj().T
    return np.sqrt(tx_elements * rx_elements) * received @ steering(tx_elements, departures)


def beam_powers(
    codebook: Codebook, gains: np.ndarray, departures: np.ndarray, arrivals: np.ndarray | None = None
) -> np.ndarray:
    """Linear power |w_rx^H H w_tx|^2 of every beam or pair, (..., size). The argmax is the best beam."""
    transmit = codebook.weights()
    count = codebook.receive_beams
    receive = Codebook(kind="dft", beams=count).weights() if count > 1 else np.ones((1, 1))
    arrivals = np.zeros_like(departures) if arrivals is None else arrivals
    channel = channel_matrix(gains, departures, arrivals, len(transmit), count)
    amplitudes = receive.conj().T @ channel @ transmit
    return (np.abs(amplitudes) ** 2).swapaxes(-1, -2).reshape(*gains.shape[:-1], codebook.size)
