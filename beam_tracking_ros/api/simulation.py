"""Simulated drives of a built-in scene, or of your own site."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import BAG, check_outputs
from beam_tracking_ros.simulation.backend import check_installation
from beam_tracking_ros.simulation.plan import Plan
from beam_tracking_ros.simulation.runner import Summary, run
from beam_tracking_ros.simulation.scene_files import load_layouts


def simulate(
    scene: str | Path,
    bag: str | Path,
    episodes: int | None = None,
    seed: int = 0,
    jobs: int = 1,
    *,
    settings: Mapping[str, Any] | None = None,
    layouts: Sequence[str] = (),
    noise: bool | None = None,
    array_on_vehicle: bool | None = None,
    shard: tuple[int, int] = (0, 1),
    clean_twin: str | Path | None = None,
    overwrite: bool = False,
) -> Summary:
    """Ray-trace `scene`, a built-in name or a YAML file, into `bag`. An interrupted call goes on if repeated.

    `settings` overrides scene values by dotted key, as in {"traffic.receivers": 4}; an argument left at None
    keeps the scene's value. `shard` (I, N) keeps the episodes whose number modulo N is I. `clean_twin` is a
    second bag with the same drives without noise. With `jobs` above 1, a script needs the usual
    `if __name__ == "__main__":` guard.
    """
    named = {"episodes": episodes, "noise": noise, "radio.array_on_vehicle": array_on_vehicle}
    overrides = {**(settings or {}), **{key: value for key, value in named.items() if value is not None}}
    scenes = load_layouts(scene, overrides, layouts)
    if seed < 0 or jobs < 1:
        raise InputError(f"seed {seed}, jobs {jobs}: the seed counts from 0, and jobs from 1")
    index, shards = shard
    if not 0 <= index < min(shards, scenes[0].episodes):
        raise InputError(
            f"shard {index}/{shards} holds none of the {scenes[0].episodes} episodes: shards count from 0"
        )
    bags = [Path(path) for path in (bag, clean_twin) if path is not None]
    inputs = [scene, *(file for each in scenes for file in each.files)]
    check_outputs([(path, BAG) for path in bags], overwrite, inputs)

    plan = Plan(scenes, seed, noise=(scenes[0].noise, False)[: len(bags)])
    plan.check(scenes[0].episodes)
    check_installation()
    return run(
        plan, range(index, scenes[0].episodes, shards), [path.absolute() for path in bags], jobs, overwrite
    )
