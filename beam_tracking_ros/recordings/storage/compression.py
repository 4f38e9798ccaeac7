"""Unpacking that stops at a size, whatever the data declares."""

import bz2
import io
from collections.abc import Callable, Iterator
from typing import IO, Any

import lz4.frame
import zstandard

from beam_tracking_ros.common.errors import InputError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_PIECE_BYTES = 1 << 22
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
    "lz4": lz4.frame.open,
    "bz2": bz2.open,
}


def unpacked_pieces(file: IO[bytes], compression: str, limit: int) -> Iterator[bytes]:
    """As many as there are, if the data is cut off."""
    if compression not in _OPENERS:
        raise InputError(f"the compression '{compression}' is not one of {', '.join(_OPENERS)}")
    size = 0
    try:
        stream = _OPENERS[compression](file)
        while piece := stream.read1(_PIECE_BYTES):
            size += len(piece)
            if size > limit:
                raise InputError(f"{compression} data unpacks to over the limit of {limit:,} bytes")
            yield piece
    except EOFError:
        pass  # how lz4 and bz2 report a cut
    except (zstandard.ZstdError, RuntimeError, OSError) as error:
        raise InputError(f"damaged {compression} data ({error})") from None


def unpack(data: bytes, compression: str, limit: int) -> bytes:
    return b"".join(unpacked_pieces(io.BytesIO(data), compression, limit)) if compression else data
