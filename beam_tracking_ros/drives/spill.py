"""Keeps large arrays on disk, so that a bag may be larger than memory. The files have no name and vanish."""

import os
import tempfile
import weakref
import zlib
from typing import NamedTuple

import numpy as np


class Spilled(NamedTuple):
    spill: "Spill"
    offset: int
    length: int
    shape: tuple[int, ...]
    dtype: np.dtype

    def load(self) -> np.ndarray:
        packed = os.pread(self.spill.descriptor, self.length, self.offset)
        return np.frombuffer(zlib.decompress(packed), self.dtype).reshape(self.shape)


class Spill:
    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as its arrays do
        weakref.finalize(self, self._file.close)
        self.descriptor = self._file.fileno()

    def add(self, array: np.ndarray) -> Spilled:
        offset = self._file.tell()
        length = self._file.write(zlib.compress(array.tobytes(), 1))
        self._file.flush()
        return Spilled(self, offset, length, array.shape, array.dtype)


def disk_array(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    """Zeros that the system may page out."""
    with tempfile.TemporaryFile() as file:
        return np.asarray(np.memmap(file, dtype, "w+", shape=shape))
