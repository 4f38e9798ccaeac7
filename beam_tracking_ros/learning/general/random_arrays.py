"""Random antenna arrays with their faults, and the receivers behind them."""

import numpy as np

from beam_tracking_ros.learning.general.random_draws import Draws
from beam_tracking_ros.tracking.filter.interface import KNOTS

DIRECTIONS = 1024  # at which the patterns are tabled


class RandomArray:
    """A linear array with a sector or a DFT codebook, or a ring of beams. Angles are rad from broadside."""

    def __init__(self, size: int, draws: Draws) -> None:
        self.ring, dft = draws.chance(0.06), draws.chance(0.2)
        self.wraps = self.ring or dft
        self.half_span = np.pi if self.ring else draws.between(0.9, 1.3) if dft else draws.between(0.5, 1.15)
        even = np.linspace(-1, 1, size, endpoint=not self.wraps)
        if self.wraps:
            sines = even
        else:
            sines = np.sin(even * self.half_span) if draws.chance(0.6) else even * np.sin(self.half_span)
        angles = sines * np.pi if self.ring else np.arcsin(sines)
        spacing = np.ptp(sines) / (size - 1)
        # Beams from a lobe's peak to its first null: 1 in a plain DFT codebook, more where beams overlap.
        self.lobe = draws.scale(1.3, max(size / 5.5, 2.5))
        if draws.chance(0.55 if dft or size < 32 else 0.1):
            self.lobe = 1.0 if dft else draws.between(0.8, 1.5)
        if size >= 32 and not dft and draws.chance(0.45):
            self.lobe = size / draws.between(7, 16)
        elements = int(np.clip(round(2 / (self.lobe * spacing)), 2, 256))
        index = np.arange(elements) - (elements - 1) / 2
        flawed = draws.between(0, 1) if draws.chance(0.75) else 0.0
        pointing = sines + spacing * flawed * (0.1 * self.lobe) * draws.between(0, 1) * draws.normal(size)
        phases = np.pi * index[:, None] * pointing + 0.5 * draws.between(0, 1) * draws.normal(elements, 1)
        phases = phases + 0.45 * flawed * draws.normal(elements, size)
        # Cheap arrays have ragged patterns, and their numbering need not follow any direction.
        ragged = size <= 64 and not self.wraps and draws.chance(0.09)
        phases = phases + ragged * draws.between(0, 1.3) * draws.normal(elements, size)
        taper = 1 - draws.between(0, 0.7) * draws.chance(0.3) * np.square(2 * index / elements)
        weights = np.exp(-1j * phases) * (taper / taper.sum())[:, None]
        weights *= 10 ** (0.5 * flawed * draws.between(0, 1) * draws.normal(size) / 20)
        if not self.wraps:  # the outer beams of real arrays are often the weakest
            weights *= 10 ** (-draws.between(0, 2.5) * draws.chance(0.4) * even**16 / 20)
        if shuffled := ragged and draws.chance(0.75):
            weights = weights[:, draws.random.permutation(size)]
        steering = np.exp(1j * np.pi * np.linspace(-1, 1, DIRECTIONS)[:, None] * index).astype(np.complex64)
        self._patterns = steering @ weights.astype(np.complex64)
        self._element = 0.0 if self.ring else draws.between(0, 1.2)
        slopes = 1 / np.gradient(angles)
        stated = draws.between(0.8, 1.25) if draws.chance(0.3) else 1.0  # nominal angles are not always true
        at_knots = np.interp(np.linspace(0, size - 1, KNOTS), np.arange(size), slopes)
        self.beams_a_radian = at_knots * stated * (not shuffled and draws.chance(0.7))
        self.typical_slope = float(np.median(slopes))
        self._sines = sines

    def response(self, angles: np.ndarray) -> np.ndarray:
        """(angles, beams) complex amplitudes."""
        rows = np.rint((self._sine(angles) + 1) * ((DIRECTIONS - 1) / 2)).astype(int)
        gains = np.maximum(np.cos(angles), 0.05) ** self._element
        return self._patterns[rows] * gains[:, None].astype(np.float32)

    def place(self, angles: np.ndarray) -> np.ndarray:
        """The fractional beam that points at each angle."""
        return np.interp(self._sine(angles), self._sines, np.arange(len(self._sines)))

    def _sine(self, angles: np.ndarray) -> np.ndarray:
        return (angles / np.pi + 1) % 2 - 1 if self.ring else np.sin(angles)


class RandomReceiver:
    """Turns received power into the dB that a radio would call true."""

    def __init__(self, size: int, draws: Draws) -> None:
        self._draws = draws
        # Some testbeds report nearer amplitude than power, so that side lobes are only a few dB down.
        self._exponent = draws.between(0.45, 0.7) if draws.chance(0.45) else 1.0
        self.peak = draws.between(2, 16) if self._exponent < 1 else draws.between(6, 40)  # dB over the floor
        self._ceiling = 10 ** ((self.peak + draws.between(-1, 4)) / 10) if draws.chance(0.12) else None
        self._floor = 10 ** (draws.between(0, 0.012) * draws.normal(size))
        self.jitter = draws.scale(0.03, 0.4) if draws.chance(0.65) else 0.0  # dB, on the signal
        self._hiss = draws.scale(0.01, 0.15) if self.jitter else 0.0
        self._gains = 10 ** (draws.between(0.08, 0.55) * draws.chance(0.65) * draws.normal(size) / 10)
        self._offset = draws.between(-80, 20)

    def powers(self, received: np.ndarray) -> np.ndarray:
        """(slots, beams) dB, from linear powers in which 1 is the usual peak."""
        signal = 10 ** (self.peak / 10) * received**self._exponent * self._gains
        if self.jitter:
            signal = signal * np.exp(0.23 * self.jitter * self._draws.normal(*signal.shape))
            signal = signal + 0.23 * self._hiss * self._draws.normal(*signal.shape)
        if self._ceiling:
            signal = signal / np.sqrt(1 + np.square(signal / self._ceiling))
        return (10 * np.log10(signal + self._floor) + self._offset).astype(np.float32)
