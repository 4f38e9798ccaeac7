"""What the columns of a codebook file, and the arrays of a file of patterns, may be called."""

import difflib
import logging
import math
import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.tables import column_name, encoding_hint

logger = logging.getLogger(__name__)

_UNIT = r"_?[(\[]?(?:(?P<deg>deg[a-z]*|°)|rad[a-z]*)?[)\]]?"
_NAMES = {
    "beam": re.compile(r"id|index|(beam|sector)(_?(id|index))?"),
    "angle": re.compile(rf"(angle|azimuth|az|pan){_UNIT}"),
    "elevation": re.compile(rf"(elevation|elev|el|tilt){_UNIT}"),
    "array": re.compile(r"(array|panel)(_?(id|index|name))?"),
    "gain": re.compile(r"(gain|snr|power)(_dbi?)?"),
}
_EXAMPLES = {"angle": "'angle_deg' or 'angle_rad'", "gain": "'gain_db'"}


def role_of(name: str) -> str | None:
    return next((role for role, pattern in _NAMES.items() if pattern.fullmatch(column_name(name))), None)


def names_by_role(
    path: Path, names: Collection[str], needed: Collection[str], optional: Collection[str]
) -> dict[str, str]:
    """Each name that is not used gets a warning, or an error if it looks like one that would matter."""
    found = f"found {', '.join(names)}{encoding_hint(*names)}"
    chosen: dict[str, str] = {}
    for role in (*needed, *optional):
        own = [name for name in names if role_of(name) == role]
        if role == "beam":  # a router's beams are sectors, but beside `beam` a sector is something else
            own = [name for name in own if not column_name(name).startswith("sector")] or own
        if len(own) > 1 or (not own and role in needed):
            raise InputError(f"{path}: it needs one {_EXAMPLES.get(role, repr(role))}; {found}")
        chosen |= {role: own[0]} if own else {}
    for name in (name for name in names if name not in chosen.values()):
        stem = column_name(name).partition("_")[0]
        if close := difflib.get_close_matches(
            stem, {"elevation", "array"} & {*optional} - chosen.keys(), 1, 0.75
        ):
            raise InputError(
                f"{path}: '{name}' is not understood: name it '{close[0]}{'_deg' * (close[0] != 'array')}', "
                f"or remove it{encoding_hint(name)}"
            )
        logger.warning("%s: '%s' is not understood, and is left out", path, name)
    return chosen


def in_radians(path: Path, name: str, values: ArrayLike) -> np.ndarray:
    """An angle or an elevation, whose name gives its unit."""
    role, angles = role_of(name), np.asarray(values, float)
    unit = _NAMES[role or ""].fullmatch(column_name(name))
    in_degrees = bool(unit and unit["deg"])
    angles = np.radians(angles) if in_degrees else angles
    most = math.pi / 2 + 1e-3 if role == "elevation" else math.tau + 1e-6
    if not (np.abs(angles) <= most).all():
        if in_degrees or not np.isfinite(angles).all():
            raise InputError(f"{path}: '{name}' must lie within {math.degrees(most):.0f} degrees of 0")
        raise InputError(f"{path}: '{name}' is in radians, but these look like degrees: name it {role}_deg")
    return angles
