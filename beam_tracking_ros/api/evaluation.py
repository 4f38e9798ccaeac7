"""`evaluate`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from beam_tracking_ros.api.options import Bags, Drives, PathLike, as_model, as_site, bag_paths
from beam_tracking_ros.api.prediction import as_policy
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.evaluation.comparison import Comparison
from beam_tracking_ros.evaluation.metrics import Airtime, Scores, true_best
from beam_tracking_ros.evaluation.replay import Impairments, ModelSystem, Run, System
from beam_tracking_ros.recordings.drives import Drive, read_drives
from beam_tracking_ros.recordings.splits import Selection, episode_of, in_parts, unlearnt
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model import Model
from beam_tracking_ros.tracking.policy import Policy

logger = logging.getLogger(__name__)


@dataclass
class Evaluation:
    """`results` is what `--json` writes; the rest lets a report go deeper."""

    results: dict[str, Any]
    comparison: Comparison
    systems: list[System]
    runs: dict[str, list[Run]]

    def scores(self, name: str | None = None) -> Scores:
        """Of a model or a baseline; by default of the first model."""
        return (self.results["models"] | self.results["baselines"])[name or self.systems[0].name]


def evaluate(
    bags: Bags,
    model: PathLike | Model | Sequence[PathLike | Model],
    feedback: str | Policy = "best",
    *,
    drives: Drives = None,
    fold: str | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
    impairments: Impairments | None = None,
    airtime: Airtime | None = None,
) -> Evaluation:
    """Score one or several models beside the baselines, on drives that none of them learnt from."""
    policy, selection = as_policy(feedback), Selection.parse(drives, fold)
    models = [as_model(each) for each in (model if isinstance(model, list | tuple) else [model])]
    views = {view for each in models for view in each.card.views}
    everything = [
        drive
        for path in bag_paths(bags)
        for drive in read_drives(path, views, as_site(site), models[0].card.site, topics, selection.may_need)
    ]
    scored, others, left_out = _choose(everything, selection, models)
    systems: list[System] = [ModelSystem(each) for each in models]
    step = systems[0].step(scored)
    comparison = Comparison(
        models[0], step, scored, others, impairments or Impairments(), airtime or Airtime()
    )
    runs = {system.name: comparison.run(system, policy) for system in systems}
    scores = {name: comparison.score(own, policy) for name, own in runs.items()}
    results = {
        "bags": [str(path) for path in bag_paths(bags)],
        "simulated": any(drive.site.simulated for drive in scored),
        "feedback": policy.feedback,
        "step": step,
        "drives": len(scored),
        "episodes": len(set(map(episode_of, scored))),
        "drives_left_out": left_out,
        "impairments": comparison.impairments.model_dump(),
        "models": scores,
        "baselines": comparison.baselines(policy, scores[systems[0].name]["link"]["probes_per_frame"]),
    }
    return Evaluation(results, comparison, systems, runs)


def _choose(
    everything: list[Drive], selection: Selection, models: list[Model]
) -> tuple[list[Drive], list[Drive], int]:
    """The drives to score, those of other episodes, and how many were left out as learnt."""
    chosen = selection.for_testing(everything)
    if selection.fold is not None:
        everything = in_parts(everything, selection.fold[1])
    fresh = {
        drive.span
        for drive in unlearnt([*everything, *chosen], (s for m in models for s in m.card.learnt_from))
    }
    scored = [drive for drive in chosen if drive.span in fresh]
    if not scored:
        raise InputError(
            f"{chosen[0].bag}: the model learnt from all of these drives: evaluate on another recording, "
            "or give `train` and `evaluate` the same --fold"
        )
    if left_out := len(chosen) - len(scored):
        logger.warning("Left out %d of %d drives, because the model learnt from them", left_out, len(chosen))
    scored = [drive for drive in scored if drive.powers.size and (true_best(drive) >= 0).any()]
    if not scored:
        raise InputError(f"{chosen[0].bag} has no sweeps or labels to score against: use `predict` for it")
    episodes = set(map(episode_of, scored))
    return scored, [drive for drive in everything if episode_of(drive) not in episodes], left_out
