"""Codebooks from measured patterns: one .npz file in dB, or a folder with a file of linear gains a beam."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_BEAMS
from beam_tracking_ros.radio.patterns import main_lobe_centre
from beam_tracking_ros.recordings.array_files import array_names, read_array
from beam_tracking_ros.recordings.beam_names import in_radians, names_by_role


def pattern_folder(folder: Path) -> dict[str, Any]:
    """A codebook's settings, from files like pattern_0.mat whose angles run from -pi/2 to pi/2."""
    matches = filter(None, (re.fullmatch(r"[^.].*?(\d+)\.(mat|npy)", p.name) for p in folder.iterdir()))
    files = sorted((int(match[1]), folder / match[0]) for match in matches)
    check_limit(f"{folder}: beams", len(files), MAX_BEAMS)
    if len(files) < 2:
        raise InputError(f"{folder}: expected one .mat or .npy file a beam, whose name ends in the beam's id")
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
    angles = np.linspace(-np.pi / 2, np.pi / 2, len(patterns[0]))[1:]
    centres = [main_lobe_centre(pattern[None, 1:].astype(float), angles, np.zeros(1)) for pattern in patterns]
    return {"angles": [angle for angle, _ in centres], "ids": [number for number, _ in files]}


def pattern_archive(path: Path) -> dict[str, Any]:
    """A codebook's settings, from gains (elevations, angles, beams) in dB and the values along each axis."""
    names = names_by_role(path, array_names(path), ("angle", "gain"), ("elevation", "beam"))
    arrays = {role: read_array(path, name) for role, name in names.items()}
    if any(array.dtype.kind == "c" or not array.size for array in arrays.values()):
        raise InputError(f"{path}: it holds an empty or a complex array: give real numbers, and gains in dB")
    axes = [role for role in ("elevation", "angle") if role in names]
    gains = arrays["gain"].astype(float)
    ids = arrays.get("beam", np.arange(gains.shape[-1])).ravel()
    if gains.shape != (shape := (*(arrays[role].size for role in axes), len(ids))):
        raise InputError(
            f"{path}: '{names['gain']}' has the shape {gains.shape}, "
            f"but {', '.join(axes)} and beam give {shape}"
        )
    check_limit(f"{path}: beams", len(ids), MAX_BEAMS)
    grid = {role: in_radians(path, names[role], arrays[role].ravel()) for role in axes}
    centres = []
    for beam, pattern in zip(ids, np.moveaxis(gains, -1, 0), strict=True):
        measured = np.atleast_2d(np.where(np.isfinite(pattern), pattern, -np.inf))
        if not measured.max() > np.min(pattern, where=np.isfinite(pattern), initial=np.inf):
            raise InputError(f"{path}: the pattern of beam {beam} is flat or all NaN: leave that beam out")
        linear = 10 ** ((measured - measured.max()) / 10)
        centres.append(main_lobe_centre(linear, grid["angle"], grid.get("elevation", np.zeros(1))))
    angles, elevations = np.transpose(centres).tolist()
    return {"angles": angles, "elevations": elevations if "elevation" in grid else None, "ids": ids.tolist()}
