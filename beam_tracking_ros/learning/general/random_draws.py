"""The kinds of random draw that the random links are made of."""

import numpy as np
from scipy.signal import lfilter


class Draws:
    def __init__(self, random: np.random.Generator) -> None:
        self.random = random

    def chance(self, share: float) -> bool:
        return bool(self.random.random() < share)

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.random.random()

    def scale(self, low: float, high: float) -> float:
        """Even in the logarithm."""
        return low * (high / low) ** self.random.random()

    def sign(self) -> int:
        return 1 if self.chance(0.5) else -1

    def normal(self, *shape: int) -> np.ndarray:
        return self.random.standard_normal(shape, np.float32)

    def wander(self, count: int, memory: float) -> np.ndarray:
        """(count,) of unit variance, that forgets over `memory` samples."""
        kept = np.exp(-1 / max(memory, 1e-3))
        noise = self.random.standard_normal(count)
        noise[1:] *= np.sqrt(1 - kept**2)
        return lfilter([1.0], [1.0, -kept], noise)

    def spell(self, count: int, length: float, ramp: float) -> np.ndarray:
        """(count,) 1 during one stretch of `length` samples, and 0 outside it, with ramps between."""
        middle = self.between(0, count)
        return ((length / 2 - np.abs(np.arange(count) - middle)) / max(ramp, 1e-3) + 0.5).clip(0, 1)
