"""Codebooks from files: beams with their directions, a codebook's settings, or measured patterns."""

from pathlib import Path
from typing import Any

import numpy as np

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.common.tables import Table, column_name
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.recordings.beam_names import in_radians, names_by_role, role_of
from beam_tracking_ros.recordings.pattern_files import pattern_archive, pattern_folder

_NEEDED, _OPTIONAL = ("beam", "angle"), ("elevation", "array")
_LISTS = {"angle": "angles", "elevation": "elevations"}


def _without_plain_ids(values: dict[str, Any]) -> dict[str, Any]:
    """Beams that count from 0 without a gap are listed by their numbers, and then need no ids."""
    if sorted(values["ids"]) != list(range(len(values["ids"]))):
        return values
    order = np.argsort(values["ids"])
    return {name: [row[place] for place in order] for name, row in values.items() if row and name != "ids"}


def _from_columns(path: Path, names: dict[str, str], columns: dict[str, list[Any]]) -> dict[str, Any]:
    """Both are by role."""
    if len(columns["beam"]) < 2:
        raise InputError(f"{path}: a codebook needs two beams or more")
    lists = {
        key: in_radians(path, names[role], columns[role]) for role, key in _LISTS.items() if role in names
    }
    lists["ids"] = np.array(columns["beam"])
    labels = np.array(columns.get("array", [""] * len(columns["beam"])))
    arrays = list(dict.fromkeys(labels.tolist()))
    if lone := [label for label in arrays if (labels == label).sum() < 2]:
        raise InputError(f"{path}: the array {lone[0]!r} has only one beam: is its name misspelt?")
    if all(label.isdecimal() for label in arrays):
        arrays.sort(key=float)
    listed = [{key: values[labels == label].tolist() for key, values in lists.items()} for label in arrays]
    if all(
        "ids" not in _without_plain_ids(own) for own in listed
    ):  # each counts from 0, so the link counts on
        listed = list(map(_without_plain_ids, listed))
    if len(arrays) == 1:
        return listed[0]
    return {"arrays": [{"name": label, "codebook": own} for label, own in zip(arrays, listed, strict=True)]}


def _from_table(path: Path) -> dict[str, Any]:
    table = Table(path, lambda name: role_of(name) in (*_NEEDED, *_OPTIONAL), "beam,angle_deg")
    if table.is_cut_off:
        raise InputError(f"{path}: the last row is incomplete")
    unnamed = ["(no name)"] * any(row.text("") for row in table.rows)
    names = names_by_role(path, table.columns + unnamed, _NEEDED, _OPTIONAL)
    columns: dict[str, list[Any]] = {role: [] for role in names}
    for row in table.rows:
        for role, name in names.items():
            if role == "array" and not row.text(name):
                raise row.fault(name, "but every beam needs its array")
            columns[role].append({"beam": row.integer, "array": row.text}.get(role, row.number)(name))
    return _from_columns(path, names, columns)


def _from_yaml(path: Path) -> Any:
    values = read_yaml(path)
    if isinstance(values, dict) and set(values) == {"beams"} and isinstance(values["beams"], list):
        values = values["beams"]
    if isinstance(values, dict):
        return values
    if not values or not isinstance(values, list) or not all(isinstance(entry, dict) for entry in values):
        raise InputError(f"{path}: it holds no codebook: list the beams like - {{beam: 0, angle_deg: -45}}")
    entries = [{column_name(str(key)): value for key, value in entry.items()} for entry in values]
    names = names_by_role(path, dict.fromkeys(key for entry in entries for key in entry), _NEEDED, _OPTIONAL)
    kinds = {"beam": ("a whole number", (int,)), "array": ("a name or a number", (str, int))}
    columns: dict[str, list[Any]] = {role: [] for role in names}
    for place, entry in enumerate(entries, 1):
        for role, name in names.items():
            (what, types), value = kinds.get(role, ("a number", (int, float))), entry.get(name, False)
            if type(value) not in types or (not isinstance(value, str) and not abs(value) < 2**31):
                raise InputError(f"{path}: entry {place} needs {what} for '{name}'")
            columns[role].append(str(value).strip() if role == "array" else value)
    return _from_columns(path, names, columns)


def read_codebook(path: str | Path) -> Codebook:
    """Angles count anticlockwise from broadside, seen from above, and elevations up from the horizon."""
    path = Path(path)
    if path.is_dir():
        values = _without_plain_ids(pattern_folder(path))
    elif path.suffix.lower() == ".npz":
        values = _without_plain_ids(pattern_archive(path))
    else:
        values = _from_yaml(path) if path.suffix.lower() in (".yaml", ".yml", ".json") else _from_table(path)
    return validated(Codebook, values, path).turned_like()
