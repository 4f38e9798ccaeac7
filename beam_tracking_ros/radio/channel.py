"""The narrowband geometric channel, and the power of each beam in it.

A ray's direction at an array is its sine (rays,) or, for a planar array, its sine and its rise (2, rays): the
y and z components of its unit vector.
"""

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.radio.arrays import planar_steering
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.directions import distinct


def _aims(codebook: Codebook) -> np.ndarray:
    """(2, beams) each beam's sine and rise."""
    if codebook.beam_angles is None:
        raise InputError("the codebook needs angles: use kind dft, sector or listed")
    elevations = np.array(codebook.elevations or np.zeros(codebook.beams))
    return np.array([np.sin(codebook.beam_angles) * np.cos(elevations), np.sin(elevations)])


def element_grid(codebook: Codebook) -> tuple[int, int]:
    """The rows and columns of one array's elements."""
    sines, rises = _aims(codebook)
    columns = codebook.beams
    if codebook.elevations:  # its beams stand in columns of one angle, or of one sine
        columns = min(distinct(np.asarray(codebook.beam_angles)), distinct(sines))
    return codebook.element_rows or distinct(rises), codebook.elements or columns


def _responses(codebook: Codebook | None, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The steering vectors (rays, elements), and unit-norm weights (elements, beams). None is one element."""
    if codebook is None:
        return np.ones((directions.shape[-1], 1), complex), np.ones((1, 1))
    grid = element_grid(codebook)
    sines, rises = directions if directions.ndim == 2 else (directions, np.zeros_like(directions))
    return planar_steering(grid, sines, rises), planar_steering(grid, *_aims(codebook)).conj().T


def beam_powers(
    codebook: Codebook, gains: np.ndarray, departures: np.ndarray, arrivals: np.ndarray | None = None
) -> np.ndarray:
    """Linear power |w_rx^H H w_tx|^2 of every beam or pair of one array, (..., size).

    H = sqrt(Nt Nr) sum_l gain_l conj(a_rx(l)) a_tx(l)^T. `gains` (..., rays) are complex amplitudes, with any
    leading axes such as subcarriers. `departures` are at the tracked array, and `arrivals` at the far end.
    """
    sent, transmit = _responses(codebook, departures)
    heard, receive = _responses(codebook.far_end, np.zeros_like(departures) if arrivals is None else arrivals)
    channel = np.sqrt(len(transmit) * len(receive)) * (gains[..., None, :] * heard.conj().T) @ sent
    amplitudes = receive.conj().T @ channel @ transmit
    return (np.abs(amplitudes) ** 2).swapaxes(-1, -2).reshape(*gains.shape[:-1], codebook.size)
