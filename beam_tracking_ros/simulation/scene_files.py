"""Reading scene files: the built-in ones, `extends`, `layouts` and overrides."""

import copy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.simulation.scene import MeshFile, Scene

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("scenes").glob("*.yaml"))}


def load_layouts(
    source: str | Path, overrides: Mapping[str, Any] | None = None, only: Sequence[str] = ()
) -> tuple[Scene, ...]:
    """A scene for each layout, or for those in `only`. `overrides` has dotted keys, and wins over all."""
    path = BUILT_IN.get(str(source), Path(source))
    if not path.exists():
        raise InputError(f"{source}: no such scene; give a YAML file, or one of {', '.join(BUILT_IN)}")
    values = {"name": path.stem} | _read(path)
    layouts = _mapping(values.pop("layouts", None) or {}, f"{source}: layouts")
    if unknown := set(only) - set(layouts):
        raise InputError(f"{source}: no layout '{min(unknown)}'; it has {', '.join(layouts) or 'none'}")

    scenes = []
    for name in dict.fromkeys(only or layouts or [""]):
        place = f"{source}, layout {name}" if name else str(source)
        layout = copy.deepcopy(_merged(values, _mapping(layouts.get(name) or {}, place)))
        for key, value in (overrides or {}).items():
            _override(layout, key, value)
        scene = validated(Scene, layout, place)
        scene = _with_files_in(path.parent, scene, typed_here=overrides or {})
        scenes.append(scene.model_copy(update={"name": f"{scene.name}-{name}"}) if name else scene)
    return tuple(scenes)


def _read(path: Path) -> dict[str, Any]:
    values = _mapping(read_yaml(path), str(path))
    base = values.pop("extends", None)
    if base is None:
        return values
    if str(base) not in BUILT_IN:
        raise InputError(f"{path}: extends: '{base}' is not built in; choose from {', '.join(BUILT_IN)}")
    return _merged(_read(BUILT_IN[base]), values)


def _mapping(values: Any, place: str) -> dict[str, Any]:
    if not isinstance(values, dict):
        raise InputError(f"{place}: expected lines of `name: value`; docs/simulation.md has an example")
    return {str(key): value for key, value in values.items()}


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Groups merge key by key; lists and plain values replace."""
    merged = dict(base)
    for key, value in changes.items():
        both_groups = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = _merged(base[key], value) if both_groups else value
    return merged


def _override(values: dict[str, Any], key: str, value: Any) -> None:
    *groups, last = key.split(".")
    holder: Any = values
    try:
        for group in groups:
            if isinstance(holder, dict) and holder.get(group) is None:
                holder[group] = {}
            holder = holder[int(group) if isinstance(holder, list) else group]
        holder[int(last) if isinstance(holder, list) else last] = copy.deepcopy(value)
    except (LookupError, TypeError, ValueError):
        raise InputError(f"{key}: the scene has no such place; count a list's items from 0") from None


def _with_files_in(folder: Path, scene: Scene, typed_here: Mapping[str, Any]) -> Scene:
    """Paths in a file start at its folder; those in overrides start at the working folder."""

    def found(path: Path, *keys: str) -> Path:
        overridden = any(key in typed_here for key in keys)
        path = ((Path() if overridden else folder) / path.expanduser()).resolve()
        if not path.is_file():
            raise InputError(f"{path}: no such file; correct {keys[-1]}")
        return path

    def placed(index: int, mesh: MeshFile) -> MeshFile:
        path = found(mesh.path, "meshes", f"meshes.{index}", f"meshes.{index}.path")
        return mesh.model_copy(update={"path": path})

    meshes = tuple(placed(index, mesh) for index, mesh in enumerate(scene.meshes))
    traffic = scene.traffic
    if traffic.sumo is not None:
        traffic = traffic.model_copy(update={"sumo": found(traffic.sumo, "traffic", "traffic.sumo")})
    return scene.model_copy(update={"meshes": meshes, "traffic": traffic})
