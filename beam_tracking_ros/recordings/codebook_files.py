"""Codebooks from files: a list of beams with their angles, or a folder of measured patterns."""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_BEAMS
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.common.tables import Table, column_name, encoding_hint
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.array_files import read_array

_ID = re.compile(r"beam|id|index|beam_?(id|index)")
_ANGLE = re.compile(r"(?:angle|azimuth)_?[(\[]?(?:(deg|rad)[a-z]*|(°))?[)\]]?")


def _from_beams(path: Path, angle_name: str, beams: list[tuple[int, float]]) -> Codebook:
    angles = dict(beams)
    if sorted(beam for beam, _ in beams) != list(range(len(beams))):
        missing = min(set(range(len(beams))) - angles.keys())
        raise InputError(f"{path}: beam {missing} is missing: list each of 0 to {len(beams) - 1} once")
    unit = _ANGLE.fullmatch(angle_name)
    in_degrees = bool(unit and (unit[1] == "deg" or unit[2]))
    if not in_degrees and any(abs(angle) > 2 * math.pi + 1e-6 for angle in angles.values()):
        raise InputError(
            f"{path}: '{angle_name}' is in radians, but these look like degrees: name it angle_deg"
        )
    ordered = [math.radians(angle) if in_degrees else angle for _, angle in sorted(beams)]
    return validated(Codebook, {"kind": "listed", "beams": len(beams), "angles": ordered}, path)


def _names(path: Path, names: list[str]) -> tuple[str, str]:
    """Which name holds the beam, and which its angle."""
    ids, angles = (list(filter(pattern.fullmatch, names)) for pattern in (_ID, _ANGLE))
    if len(ids) != 1 or len(angles) != 1:
        raise InputError(
            f"{path}: a beam needs one 'beam' and one 'angle_deg' or 'angle_rad'; found {', '.join(names)}"
            + encoding_hint(*names)
        )
    return ids[0], angles[0]


def _from_table(path: Path) -> Codebook:
    table = Table(path, lambda name: bool(_ID.fullmatch(name) or _ANGLE.fullmatch(name)), "beam,angle_deg")
    if table.is_cut_off:
        raise InputError(f"{path}: the last row is incomplete")
    beam, angle = _names(path, table.columns)
    return _from_beams(path, angle, [(row.integer(beam), row.number(angle)) for row in table.rows])


def _from_values(path: Path, values: Any) -> Codebook:
    if isinstance(values, dict) and set(values) == {"beams"} and isinstance(values["beams"], list):
        values = values["beams"]
    if isinstance(values, dict):
        return validated(Codebook, values, path)
    if not values or not isinstance(values, list):
        raise InputError(f"{path}: it holds no codebook: list the beams like - {{beam: 0, angle_deg: -45}}")
    beams, angle_names = [], set()
    for place, entry in enumerate(values, 1):
        given = entry if isinstance(entry, dict) else {}
        fields = {column_name(str(key)): value for key, value in given.items()}
        beam, angle = _names(path, list(fields))
        is_angle = type(fields[angle]) in (int, float) and not abs(fields[angle]) > 1e6
        if type(fields[beam]) is not int or not is_angle:
            raise InputError(
                f"{path}: entry {place} needs a whole number for '{beam}' and a number for '{angle}'"
            )
        beams.append((fields[beam], fields[angle]))
        angle_names.add(angle)
    if len(angle_names) != 1:
        raise InputError(f"{path}: give every beam its angle under one name, such as angle_deg")
    return _from_beams(path, angle_names.pop(), beams)


def read_patterns(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """Linear gains (beams, angles) from files like pattern_0.mat, and their angles: -pi/2 to pi/2."""
    matches = filter(None, (re.fullmatch(r"[^.].*?(\d+)\.(mat|npy)", p.name) for p in folder.iterdir()))
    files = sorted((int(match[1]), folder / match[0]) for match in matches)
    check_limit(f"{folder}: beams", len(files), MAX_BEAMS)
    if len(files) < 2 or [number for number, _ in files] != list(range(len(files))):
        raise InputError(f"{folder}: expected one .mat or .npy file a beam, numbered from 0 without a gap")
    patterns = [
        read_array(path, "beam_pattern" if path.suffix == ".mat" else None).ravel() for _, path in files
    ]
    for (_, path), pattern in zip(files, patterns, strict=True):
        if len(pattern) != len(patterns[0]) or len(pattern) < 3:
            raise InputError(f"{path}: {len(pattern)} angles; every pattern needs the same number, 3 or more")
        is_linear = pattern.dtype.kind != "c" and (np.isfinite(pattern) & (pattern >= 0)).all()
        if not is_linear or not pattern[1:].any():
            raise InputError(f"{path}: the gains must be linear powers, not dB, NaN or all zero")
    # In DeepSense's measurements the first value is unreliable.
    return np.array(patterns, float)[:, 1:], np.linspace(-np.pi / 2, np.pi / 2, len(patterns[0]))[1:]


def read_codebook(path: str | Path) -> Codebook:
    """Angles count anticlockwise from broadside, seen from above."""
    path = Path(path)
    if path.is_dir():
        return Codebook.from_patterns(*read_patterns(path))
    if path.suffix.lower() in (".yaml", ".yml", ".json"):
        return _from_values(path, read_yaml(path)).turned_like()
    return _from_table(path).turned_like()
