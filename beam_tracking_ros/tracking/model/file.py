"""The model file: a zip of `card.json`, ONNX graphs and `.npy` arrays. Nothing is unpickled or extracted."""

import io
import json
import math
import tokenize
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_CARD_BYTES, MAX_MODEL_BYTES
from beam_tracking_ros.common.outputs import whole_output
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.tracking.model.card import FORMAT_VERSION, ModelCard
from beam_tracking_ros.tracking.model.format_1 import as_meant

CARD = "card.json"
# What zipfile, and NumPy's reading of an array's header, raise on damaged bytes.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(KeyError, ValueError, TypeError, OverflowError, SyntaxError, tokenize.TokenError),
)


@dataclass(frozen=True)
class ModelFile:
    card: ModelCard
    graphs: dict[str, bytes] = field(default_factory=dict)
    arrays: dict[str, np.ndarray] = field(default_factory=dict)

    def arrays_under(self, prefix: str) -> dict[str, np.ndarray]:
        return {
            name.removeprefix(prefix): each for name, each in self.arrays.items() if name.startswith(prefix)
        }

    def to_bytes(self) -> bytes:
        members = {CARD: self.card.model_dump_json().encode()}
        members |= {f"{name}.onnx": graph for name, graph in self.graphs.items()}
        for name, array in self.arrays.items():
            np.save(buffer := io.BytesIO(), array, allow_pickle=False)
            members[f"{name}.npy"] = buffer.getvalue()
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for name, content in members.items():  # ZipInfo's fixed date makes equal models equal files
                archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)
        return packed.getvalue()

    def write(self, path: Path, overwrite: bool = False) -> None:
        with whole_output(path, overwrite) as draft:
            draft.write_bytes(self.to_bytes())

    @classmethod
    def read(cls, source: Path | bytes, name: str) -> "ModelFile":
        """`name` is what errors call it."""
        try:
            with zipfile.ZipFile(io.BytesIO(source) if isinstance(source, bytes) else source) as archive:
                members = archive.infolist()
                check_limit(f"{name}: unpacked bytes", sum(m.file_size for m in members), MAX_MODEL_BYTES)
                check_limit(f"{name}: bytes of {CARD}", archive.getinfo(CARD).file_size, MAX_CARD_BYTES)
                model = cls(_card(_unpack(archive, archive.getinfo(CARD)), name))
                for member in members:
                    stem, _, suffix = member.filename.rpartition(".")
                    if suffix == "onnx":
                        model.graphs[stem] = _unpack(archive, member)
                    elif suffix == "npy":
                        model.arrays[stem] = _array(_unpack(archive, member))
                return model
        except (InputError, FileNotFoundError, PermissionError, IsADirectoryError):
            raise
        except _DAMAGE as error:
            raise InputError(f"{name} is damaged or not a model ({error}): copy or train it again") from None


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError("unknown compression")
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)  # a bounded read: the stated size may be a lie


def _card(text: bytes, name: str) -> ModelCard:
    values = json.loads(text)
    version = values.get("format") if isinstance(values, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise InputError(
            f"{name} has the newer format {version}; this release reads {FORMAT_VERSION}: upgrade the package"
        )
    return as_meant(validated(ModelCard, values, f"{name} is damaged"))


def _array(content: bytes) -> np.ndarray:
    """A view of the bytes. `np.load` would allocate whatever size the header claims."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    flat = np.frombuffer(content, dtype, count=math.prod(shape), offset=stream.tell())
    return flat.reshape(shape, order="F" if fortran else "C")
