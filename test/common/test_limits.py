"""The limits are documented, and hold under a memory cap."""

import subprocess
import sys
from pathlib import Path

import zstandard
from mcap.data_stream import RecordBuilder
from mcap.records import Chunk

from beam_tracking_ros.common import limits

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
from pathlib import Path
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.recordings.storage.base import StoredTopic
from beam_tracking_ros.recordings.storage.recording import Recording, as_cdr
folder = Path(sys.argv[1])
print(*Recording(folder / "bag.mcap").problems, sep="\\n")
try:
    as_cdr(StoredTopic("/points", "", "cdr"), (folder / "message").read_bytes())
except InputError as error:
    print(error)
"""


def test_the_manual_states_every_limit():
    manual = (Path(__file__).parents[2] / "docs/limits.md").read_text()
    for name, value in vars(limits).items():
        if name.startswith("MAX_"):
            assert f"| {value:,} | `{name}` |" in manual


def test_data_that_unpacks_to_two_gigabytes_is_refused_within_one(tmp_path):
    packed = zstandard.compress(bytes(1 << 24)) * 128
    (tmp_path / "message").write_bytes(packed)
    records = RecordBuilder()
    for declared in (1000, 1 << 31):
        times = {"message_start_time": 0, "message_end_time": 0}
        Chunk("zstd", packed, uncompressed_crc=0, uncompressed_size=declared, **times).write(records)
    (tmp_path / "bag.mcap").write_bytes(b"\x89MCAP0\r\n" + records.end())
    environment = {"OPENBLAS_NUM_THREADS": "1"}  # each thread reserves address space
    result = subprocess.run(
        [sys.executable, "-c", CAPPED, tmp_path], capture_output=True, text=True, env=environment
    )
    assert result.stdout.count("over the limit") == 3, result.stderr
