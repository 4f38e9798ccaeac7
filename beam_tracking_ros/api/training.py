"""`train`."""

from pathlib import Path
from typing import Any

from beam_tracking_ros.api.options import (
    Bags,
    Drives,
    PathLike,
    as_model,
    as_site,
    as_topics,
    bag_paths,
    files_read,
)
from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.outputs import MODEL, check_writable
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.drives.splits import DriveList, Selection, episode_of
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.sensing.site import Site


def training_settings(config: PathLike | None = None, **given: Any) -> TrainingSettings:
    """The settings of a YAML file, with each value in `given` that is not None taking its place."""
    values = (read_yaml(Path(config)) or {}) if config else {}
    settings = validated(TrainingSettings, values, config or "settings")
    given = {name: value for name, value in given.items() if value is not None}
    if "site" in given:
        given["site"] = as_site(given["site"]).over(settings.site)
    return validated(TrainingSettings, dict(settings) | given, "settings")


def train(
    bags: Bags,
    out: PathLike,
    *,
    drives: Drives = None,
    fold: str | None = None,
    val_drives: Drives = None,
    config: PathLike | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
    start_from: PathLike | None = None,
    overwrite: bool = False,
    **settings: Any,
) -> Path:
    """Train a model on bags and write it to `out`. Run again after an interruption, and it resumes.

    `settings` are fields of `TrainingSettings`, such as `preset`, `seed`, `sensors` and `steps`.
    """
    out, paths = Path(out), bag_paths(bags)
    check_writable(out, overwrite, MODEL, files_read(*paths, config, models=[start_from], site=site))
    chosen = training_settings(config, site=site, **settings)
    topics = as_topics(site, topics)
    selection = Selection.parse(drives, fold)
    validating = None if val_drives is None else DriveList.parse(val_drives)
    earlier = None if start_from is None else as_model(start_from).file
    require("torch", "train")
    from beam_tracking_ros.learning.data.bags import read_training_drives
    from beam_tracking_ros.learning.training import train_to_file

    needed = selection if validating is None else None
    kept = earlier.card if earlier and chosen.frozen else None
    if kept is not None:  # its encoder must get what it has always got
        own = kept.training.get("settings", {})
        chosen = training_settings(
            **dict(chosen) | {name: own.get(name) for name in ("preset", "sensors", "step")}
        )
    everything = [
        drive for path in paths for drive in read_training_drives(path, chosen, topics, needed, kept)
    ]
    learning, validation = selection.for_learning(everything), None
    if validating is not None:
        validation = Selection(validating, selection.fold).for_learning(everything)
        held = set(map(episode_of, validation))
        learning = [drive for drive in learning if episode_of(drive) not in held]
        if not learning:
            raise InputError("--val-drives leaves no episode to train on: name fewer")
    train_to_file(learning, chosen, out, validation, earlier, overwrite)
    return out
