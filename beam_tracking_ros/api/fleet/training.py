"""`fleet train`: learn from the store's drives, compare with the current model, publish if no worse."""

import json
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from beam_tracking_ros.api.options import PathLike, as_policy, as_topics, files_read
from beam_tracking_ros.api.training import training_settings
from beam_tracking_ros.common.defaults import DEFAULT_CHANNEL
from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.outputs import MODEL, check_writable, whole_output
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.fleet.bags import stored_bags
from beam_tracking_ros.fleet.channels import Channel, runnable
from beam_tracking_ros.fleet.gate import compare, split_sites
from beam_tracking_ros.fleet.keys import PrivateKey
from beam_tracking_ros.fleet.pointers import Pointer
from beam_tracking_ros.fleet.store import Store, digest, explained
from beam_tracking_ros.learning.settings import TrainingSettings
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.model import Model

PER_RUN = {"seed", "steps", "learning_rate", "patience"}  # never inherited from the current model


@dataclass(frozen=True)
class Publication:
    comparison: dict[str, Any] | None  # None: the current model came from the same bags and settings
    published: Pointer | None


class _Plan(NamedTuple):
    """What all workers must agree on."""

    bags: list[str]
    current: tuple[bytes, str] | None  # its file and its name


def train(
    store: PathLike,
    key: PathLike,
    *,
    channel: str = DEFAULT_CHANNEL,
    from_current: bool = False,
    feedback: str = "best",
    tolerance: float = 0.0,
    out: PathLike | None = None,
    overwrite: bool = False,
    cache: PathLike | None = None,
    config: PathLike | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
    **settings: Any,
) -> Publication | None:
    """Run again after an interruption, and it resumes. Under torchrun only the first worker gets a result.

    `out` gets the candidate whether or not it is published. `settings` are fields of `TrainingSettings`.
    """
    policy, given = as_policy(feedback), training_settings(config, site=site, **settings)
    topics = as_topics(site, topics)
    stated = {"site", *((config and read_yaml(Path(config))) or ())}
    stated |= {name for name, value in settings.items() if value is not None}
    if policy.mode == "adaptive":
        raise InputError("adaptive trades loss against probes, so it cannot rank models: use best or probe:K")
    if not 0 <= tolerance < math.inf:
        raise InputError(f"the tolerance is {tolerance}: give 0 or more")
    opened = Store(store).check()
    if out is not None:
        opened.check_outside(Path(out))
        check_writable(Path(out), overwrite, MODEL, files_read(key, config, site=site))
    require("torch", "train")
    from beam_tracking_ros.learning.data.store import read_store
    from beam_tracking_ros.learning.training import train_model
    from beam_tracking_ros.learning.workers import joined_workers

    folder = _cache_folder(cache, opened)
    checkpoint = folder / f"{digest(channel.encode())[:16]}.checkpoint"
    with joined_workers() as workers:
        plan = None
        if workers.leads:  # the only one that needs the key
            signer = PrivateKey(key)
            target = Channel(opened, channel, signer.public)
            plan = _Plan(_bags_to_learn(opened, checkpoint), _current(target))
        plan = workers.from_leader(plan)
        current = runnable(*plan.current) if plan.current else None
        if from_current and current is None:
            raise InputError(f"the channel '{channel}' has no model to go on from: leave out --from-current")
        chosen = _inheriting(given, stated, current)
        job = digest(json.dumps([plan.bags, chosen.model_dump(mode="json"), topics, from_current]).encode())
        if current and current.card.training.get("fleet_job") == job:
            checkpoint.unlink(missing_ok=True)
            return Publication(None, None) if workers.leads else None
        drives = read_store(opened, plan.bags, folder, chosen, topics, current)
        learning, trials = split_sites(drives, current)
        if current and not any(trials.values()):
            raise InputError(f"{opened.name} has too few sweeps to compare models on: upload more drives")
        start = current.file if current and from_current else None
        candidate = train_model(learning, chosen, workers, None, checkpoint, start)
    if candidate is None:
        return None

    if (latest := _current(target)) != plan.current:  # somebody published meanwhile
        current = runnable(*latest) if latest else None
    contender = Model(candidate, "the candidate")
    comparison = compare(contender, current, trials, policy, tolerance, chosen.site, topics)
    training = candidate.card.training | {"fleet_job": job, "comparison": comparison}
    candidate = replace(candidate, card=candidate.card.model_copy(update={"training": training}))
    published = target.publish(candidate.to_bytes(), signer) if comparison["no_worse"] else None
    if out is not None:
        candidate.write(Path(out), overwrite)
    checkpoint.unlink(missing_ok=True)
    return Publication(comparison, published)


def _cache_folder(cache: PathLike | None, store: Store) -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "beamtrack"
    folder = Path(cache or default).expanduser() / digest(store.identity.encode())[:16]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _bags_to_learn(store: Store, checkpoint: Path) -> list[str]:
    """An interrupted run keeps its bags: with vehicles always uploading, it could otherwise never resume."""
    bags, note = stored_bags(store), checkpoint.with_suffix(".bags")
    if checkpoint.exists() and note.exists():
        bags = sorted(set(bags) & set(note.read_text().split())) or bags
    if not bags:
        raise InputError(f"{store.name} holds no bags: send some with `beamtrack fleet upload`")
    with whole_output(note, overwrite=True) as draft:
        draft.write_text("\n".join(bags))
    return bags


def _current(channel: Channel) -> tuple[bytes, str] | None:
    if history := channel.history():
        with explained("the current ", "; publish it again, or roll back"):
            return channel.content(history[-1]), channel.label(history[-1])
    if channel.pointer_names():
        raise InputError(
            f"the channel '{channel.name}' is signed with another key: give that one, or first publish a "
            "model with this one"
        )
    return None


def _inheriting(given: TrainingSettings, stated: set[str], current: Model | None) -> TrainingSettings:
    """The current model's kind of network, unless the user asks for another."""
    if current is None or ("preset" in stated and given.preset != current.card.preset):
        return given
    earlier = current.card.training.get("settings", {})
    inherited = set(TrainingSettings.model_fields) - stated - PER_RUN
    return training_settings(**dict(given) | {name: earlier[name] for name in inherited & set(earlier)})
