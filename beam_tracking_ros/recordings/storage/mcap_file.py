"""MCAP files, whole or cut off.

The mcap library parses the records. Walking over them is done here, because its reader needs the index at
the end of a file to sort by time, and unpacks whatever size a chunk declares.
"""

import heapq
import io
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from mcap import records
from mcap.data_stream import ReadDataStream
from mcap.exceptions import McapError
from mcap.opcode import Opcode

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_MESSAGE_BYTES
from beam_tracking_ros.recordings.storage.base import Stored, StoredTopic
from beam_tracking_ros.recordings.storage.compression import unpack

MCAP_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE = struct.Struct("<H4xQ8x")  # channel, log time
_CHUNK_START = struct.Struct("<Q")
_BLOCK_BYTES = 1 << 20
_DEFINITIONS = {Opcode.SCHEMA: records.Schema, Opcode.CHANNEL: records.Channel}


@dataclass
class _Block:
    """A chunk's body, or a run of message records outside any chunk."""

    start_time: int
    offset: int
    length: int
    is_chunk: bool
    channel_ids: set[int] = field(default_factory=set)  # empty where no index tells


def _parse(kind: Any, body: bytes) -> Any:
    try:
        return kind.read(ReadDataStream(io.BytesIO(body)))
    except (McapError, struct.error, ValueError, OverflowError):
        raise InputError(f"a damaged {kind.__name__} record") from None


def _whole_records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Opcode, start and end of each record's body."""
    end, size = 0, len(data)
    while end + _RECORD.size <= size:
        opcode, length = _RECORD.unpack_from(data, end)
        start = end + _RECORD.size
        end = start + length
        if not opcode or end > size or (opcode == Opcode.MESSAGE and length < _MESSAGE.size):
            return
        yield opcode, start, end


class McapFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self._blocks: list[_Block] = []
        self._schemas: dict[int, str] = {}
        self._channels: dict[int, StoredTopic] = {}
        with path.open("rb") as file:
            counts = self._survey(file)
            if not counts or not counts.keys() <= self._channels.keys():
                counts = self._count(file)
        self.counts: dict[StoredTopic, int] = Counter()
        for number, channel in self._channels.items():
            self.counts[channel] += counts.get(number, 0)

    def _survey(self, file: BinaryIO) -> dict[int, int] | None:
        """Find the blocks without unpacking any. Returns the file's own message counts, if it is whole."""
        size, end, counts = self.path.stat().st_size, len(MCAP_MAGIC), None
        while end + _RECORD.size <= size:
            file.seek(end)
            opcode, length = _RECORD.unpack(file.read(_RECORD.size))
            start = end + _RECORD.size
            end = start + length
            if opcode == Opcode.FOOTER:
                return counts
            if opcode == Opcode.CHUNK and min(length, size - start) >= _CHUNK_START.size:
                (start_time,) = _CHUNK_START.unpack(file.read(_CHUNK_START.size))
                self._blocks.append(_Block(start_time, start, min(length, size - start), is_chunk=True))
            if not opcode or end > size:  # a power cut can leave zeros
                break
            if opcode == Opcode.MESSAGE and length >= _MESSAGE.size:
                self._add_loose_message(_MESSAGE.unpack(file.read(_MESSAGE.size))[1], start, end)
            elif opcode == Opcode.MESSAGE_INDEX and self._blocks and self._blocks[-1].is_chunk:
                self._blocks[-1].channel_ids.add(int.from_bytes(file.read(2), "little"))
            elif opcode in _DEFINITIONS or opcode == Opcode.STATISTICS:
                check_limit("bytes in a record", length, MAX_MESSAGE_BYTES)
                if opcode == Opcode.STATISTICS:
                    counts = _parse(records.Statistics, file.read(length)).channel_message_counts
                else:
                    self._define(opcode, file.read(length))
        self.problems.append(f"{self.path.name} is cut off; it is read up to the cut")
        if self._blocks:
            self._blocks[-1].channel_ids.clear()  # its index may be cut too
        return None

    def _add_loose_message(self, time: int, start: int, end: int) -> None:
        block = self._blocks[-1] if self._blocks else None
        if block is None or block.is_chunk or end - block.offset > _BLOCK_BYTES:
            block = _Block(time, start - _RECORD.size, 0, is_chunk=False)
            self._blocks.append(block)
        block.start_time, block.length = min(block.start_time, time), end - block.offset

    def _define(self, opcode: int, body: bytes) -> None:
        record = _parse(_DEFINITIONS[Opcode(opcode)], body)
        if opcode == Opcode.SCHEMA:
            is_ros1_name = record.name.count("/") == 1
            self._schemas[record.id] = record.name.replace("/", "/msg/") if is_ros1_name else record.name
        else:
            msgtype = self._schemas.get(record.schema_id, "")
            self._channels[record.id] = StoredTopic(record.topic, msgtype, record.message_encoding)

    def _count(self, file: BinaryIO) -> dict[int, int]:
        counts: Counter[int] = Counter()
        for block in self._blocks:
            data = self._load(file, block)
            for opcode, start, end in _whole_records(data):
                if opcode == Opcode.MESSAGE:
                    counts[_MESSAGE.unpack_from(data, start)[0]] += 1
                elif opcode in _DEFINITIONS:
                    self._define(opcode, data[start:end])
        return counts

    def _load(self, file: BinaryIO, block: _Block) -> bytes:
        """The block's records. A damaged chunk is left out and reported."""
        try:
            check_limit("bytes", block.length, MAX_MESSAGE_BYTES)
            file.seek(block.offset)
            data = file.read(block.length)
            if not block.is_chunk:
                return data
            chunk = _parse(records.Chunk, data)
            check_limit("unpacked bytes", chunk.uncompressed_size, MAX_MESSAGE_BYTES)
            data = unpack(chunk.data, chunk.compression, chunk.uncompressed_size)
            if len(data) < chunk.uncompressed_size:
                if block.offset + block.length < self.path.stat().st_size:
                    raise InputError("it is shorter than it declares")
            elif chunk.uncompressed_crc and chunk.uncompressed_crc != zlib.crc32(data):
                raise InputError("its checksum is wrong")
            return data
        except InputError as error:
            problem = f"{self.path.name}: the chunk at byte {block.offset:,} is left out: {error}"
            if problem not in self.problems:
                self.problems.append(problem)
            return b""

    def messages(self, channels: Collection[StoredTopic]) -> Iterator[Stored]:
        wanted = {number: channel for number, channel in self._channels.items() if channel in channels}
        blocks = [b for b in self._blocks if not b.channel_ids or not b.channel_ids.isdisjoint(wanted)]
        # Only blocks that overlap in time are in memory together.
        waiting: list[tuple[int, int, int, int, bytes]] = []
        with self.path.open("rb") as file:
            for block in sorted(blocks, key=lambda block: block.start_time):
                while waiting and waiting[0][:2] < (block.start_time, block.offset):
                    time, _, _, number, raw = heapq.heappop(waiting)
                    yield wanted[number], time, raw
                data = self._load(file, block)
                for opcode, start, end in _whole_records(data):
                    if opcode == Opcode.MESSAGE:
                        number, time = _MESSAGE.unpack_from(data, start)
                        if number in wanted:
                            raw = data[start + _MESSAGE.size : end]
                            heapq.heappush(waiting, (time, block.offset, start, number, raw))
        for time, _, _, number, raw in sorted(waiting):
            yield wanted[number], time, raw
