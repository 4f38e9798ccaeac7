"""Unpacking that stops at a size, whatever the data declares."""

import io

import lz4.frame
import zstandard

from beam_tracking_ros.common.errors import InputError

ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
_PIECE_BYTES = 1 << 22


def unpack(data: bytes, compression: str, limit: int) -> bytes:
    """The unpacked bytes; as many as there are, if `data` is cut off."""
    if not compression:
        return data
    if compression not in ("zstd", "lz4"):
        raise InputError(f"the compression '{compression}' is neither zstd nor lz4")
    pieces, size = [], 0
    try:
        stream = (
            zstandard.ZstdDecompressor().stream_reader(data, read_across_frames=True)
            if compression == "zstd"
            else lz4.frame.open(io.BytesIO(data))
        )
        while piece := stream.read1(_PIECE_BYTES):
            pieces.append(piece)
            size += len(piece)
            if size > limit:
                raise InputError(f"{compression} data unpacks to over the limit of {limit:,} bytes")
    except EOFError:
        pass  # how lz4 reports a cut
    except (zstandard.ZstdError, RuntimeError) as error:
        raise InputError(f"damaged {compression} data ({error})") from None
    return b"".join(pieces)
