"""NumPy and MATLAB files, with sizes checked before memory is taken and nothing unpickled."""

import math
import struct
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES

_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    EOFError,
    OSError,
    SyntaxError,
    RuntimeError,
    struct.error,
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


@contextmanager
def reading_file(path: Path) -> Iterator[None]:
    """Turn whatever a library raises on a damaged file into one message that names it."""
    try:
        yield
    except (FileNotFoundError, PermissionError):
        raise
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: the file is cut off or damaged ({error}): download it again") from None


def array_names(path: Path) -> list[str]:
    """The arrays in an .npz file."""
    with reading_file(path), zipfile.ZipFile(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist()]


class StoredArray:
    """An .npy file, or one array of an .npz file, read a few rows at a time. Forwards is fast."""

    def __init__(self, path: Path, name: str | None = None) -> None:
        self.path = path
        with reading_file(path):
            if name is None:
                self._file: IO[bytes] = path.open("rb")
            else:
                with zipfile.ZipFile(path) as archive:  # the member keeps the file open
                    if f"{name}.npy" not in archive.namelist():
                        raise InputError(f"it holds no array '{name}', only: {', '.join(archive.namelist())}")
                    self._file = archive.open(f"{name}.npy")
            try:
                self._read_header()
            except BaseException:
                self.close()
                raise

    def _read_header(self) -> None:
        if np.lib.format.read_magic(self._file) != (1, 0):  # later versions are for structured arrays
            raise InputError("it is not a plain array as numpy.save writes it")
        self.shape, self._by_columns, self._dtype = np.lib.format.read_array_header_1_0(self._file)
        if self._dtype.kind not in "biufc" or min(self.shape, default=-1) < 0:
            raise InputError("it is not an array of numbers")
        self._start = self._file.tell()
        self._whole: np.ndarray | None = None

    def _values(self, first: int, count: int) -> np.ndarray:
        check_limit("bytes of an array", count * self._dtype.itemsize, MAX_MESSAGE_BYTES)
        self._file.seek(self._start + first * self._dtype.itemsize)
        return np.frombuffer(self._file.read(count * self._dtype.itemsize), self._dtype, count)

    def __len__(self) -> int:
        return self.shape[0]

    def rows(self, start: int, stop: int) -> np.ndarray:
        with reading_file(self.path):
            if not 0 <= start <= stop <= len(self):
                raise InputError(f"it has only {len(self)} rows")
            if self._by_columns:  # a row is then spread over the whole file
                if self._whole is None:
                    self._whole = self._values(0, math.prod(self.shape)).reshape(self.shape, order="F")
                return self._whole[start:stop]
            row = math.prod(self.shape[1:])
            return self._values(start * row, (stop - start) * row).reshape(stop - start, *self.shape[1:])

    def __getitem__(self, index: int) -> np.ndarray:
        return self.rows(index, index + 1)[0]

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> "StoredArray":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_array(path: Path, name: str | None = None) -> np.ndarray:
    """A whole .npy file or array of an .npz file. From a .mat file, the array `name` or else the largest."""
    if path.suffix.lower() == ".mat":
        return _read_matlab(path, name)
    with StoredArray(path, name) as array:
        return array.rows(0, len(array))


def _read_matlab(path: Path, name: str | None) -> np.ndarray:
    from scipy.io import loadmat, matlab, whosmat

    with reading_file(path), path.open("rb") as file:
        try:
            sizes = {key: math.prod(shape) for key, shape, _ in whosmat(file)}
            key = name if name in sizes else max(sizes, key=sizes.__getitem__)
            check_limit("bytes of an array", sizes[key] * np.dtype(complex).itemsize, MAX_MESSAGE_BYTES)
            array = np.asarray(loadmat(file, variable_names=[key])[key])
        except matlab.MatReadError as error:
            raise ValueError(error) from None
        if array.dtype.kind not in "biufc":
            raise InputError(f"'{key}' is not an array of numbers")
        return array
