"""`evaluate`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from beam_tracking_ros.api.options import (
    Bags,
    Drives,
    PathLike,
    as_model,
    as_policy,
    as_site,
    as_topics,
    bag_paths,
    files_read,
)
from beam_tracking_ros.common.defaults import DEFAULT_MODEL
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import PLOT, REPORT, SIGNATURE, check_writable, whole_output
from beam_tracking_ros.common.progress import progress_bar
from beam_tracking_ros.drives.drives import Drive, read_drives
from beam_tracking_ros.drives.splits import Selection, episode_of, in_parts, unlearnt
from beam_tracking_ros.evaluation.comparison import Comparison, ProbeCurves
from beam_tracking_ros.evaluation.custom import CustomModel
from beam_tracking_ros.evaluation.metrics import Airtime, Scores, is_scorable
from beam_tracking_ros.evaluation.radios import Impairments, conditions_for, named_radios
from beam_tracking_ros.evaluation.replay import ModelSystem, Run, System, read_for
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.installation import searched_sensors
from beam_tracking_ros.tracking.model.model import UNTRAINED, Model
from beam_tracking_ros.tracking.policy import Policy

logger = logging.getLogger(__name__)

Candidate = PathLike | Model | CustomModel


@dataclass
class Evaluation:
    """`results` is what `--json` writes; the rest lets a report go deeper."""

    results: dict[str, Any]
    comparisons: dict[str, Comparison]  # by radio
    systems: Sequence[System]
    runs_by_radio: dict[str, dict[str, list[Run]]]  # and then by model
    inputs: Sequence[Path] = ()  # the files that were read

    @property
    def comparison(self) -> Comparison:
        """The first radio's."""
        return self.comparisons[self.results["radio"]]

    @property
    def runs(self) -> dict[str, list[Run]]:
        """Each model's, on the first radio."""
        return self.runs_by_radio[self.results["radio"]]

    def scores(self, name: str | None = None, radio: str | None = None) -> Scores:
        """Of a model or a baseline; by default of the first model, and on the first radio."""
        radios = self.results["radios"]
        if (own := radios.get(radio or self.results["radio"])) is None:
            raise InputError(f"the radio '{radio}' was not evaluated: choose one of {', '.join(radios)}")
        return (own["models"] | own["baselines"])[name or self.systems[0].name]

    @cached_property
    def probe_curves(self) -> ProbeCurves:
        """On the last radio, and on a sample of the slots where there are many."""
        radio = self._drawn_radio
        sample = self.comparisons[radio].thinned()
        slots, total = (sum(map(len, each.drives)) for each in (sample, self.comparison))
        return ProbeCurves(sample.loss_against_probes(self.systems), radio, slots, total)

    @property
    def _drawn_radio(self) -> str:
        return list(self.comparisons)[-1]

    def write_report(self, path: PathLike, overwrite: bool = False) -> None:
        from beam_tracking_ros.evaluation.report import report_page

        check_writable(Path(path), overwrite, REPORT, self.inputs)
        provenance = {
            each.name: each.model.describe() for each in self.systems if isinstance(each, ModelSystem)
        }
        codebook, runs = self.comparison.codebook, self.runs_by_radio[self._drawn_radio]
        with whole_output(Path(path), overwrite) as draft:
            page = report_page(self.results, runs, codebook, self.probe_curves, provenance)
            draft.write_text(page, encoding="utf-8")

    def write_plot(self, path: PathLike, overwrite: bool = False) -> None:
        """Loss against probes, for the models and the closed-loop baselines."""
        from beam_tracking_ros.evaluation.plots import loss_against_probes

        check_plot_name(path)
        check_writable(Path(path), overwrite, PLOT, self.inputs)
        with whole_output(Path(path), overwrite) as draft:
            loss_against_probes(self.probe_curves).savefig(draft, dpi=150, metadata={"Title": SIGNATURE})


def check_plot_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"{path}: name the plot .png, .svg or .pdf")


def evaluate(
    bags: Bags,
    model: Candidate | Sequence[Candidate] = DEFAULT_MODEL,
    feedback: str | Policy = "best",
    *,
    radio: str | Sequence[str] | None = None,
    drives: Drives = None,
    fold: str | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
    impairments: Impairments | None = None,
    airtime: Airtime | None = None,
) -> Evaluation:
    """Score one or several models beside the baselines, on drives that none of them learnt from.

    `radio` names one or several; by default `ideal`, beside the delay that the bags show or else `typical`.
    """
    radios, impairments = named_radios(radio), impairments or Impairments()
    paths, policy, selection = bag_paths(bags), as_policy(feedback), Selection.parse(drives, fold)
    inputs = files_read(*paths, site=site)
    topics, site, systems = as_topics(site, topics), as_site(site), _systems(model)
    models = [each.model for each in systems if isinstance(each, ModelSystem)]
    customs = [each for each in systems if isinstance(each, CustomModel)]
    first = models[0] if models else as_model(UNTRAINED)
    # A model's grid and base station fill in what a bag leaves unsaid, so only equal ones can share frames.
    apart = [each for each in models if each.card.site != first.card.site]
    views = {view for each in models if each not in apart for view in each.card.frame_views}
    views |= {view for each in customs for view in each.views}
    searched = sorted(
        {sensor for each in models if each not in apart for sensor in searched_sensors(each.card)}
    )
    learnt = [span for each in models for span in each.card.learnt_from]
    learnt += [span for each in customs for span in each.learnt_from]
    everything = []
    for path in paths:
        everything += read_drives(path, views, site, first.card.site, topics, selection.may_need, searched)
    scored, others, left_out = _choose(everything, selection, learnt)
    # Each model keeps its own step. The baselines take the first trained model's.
    step = next((each.card.step for each in models if each.trained), systems[0].step(scored))
    comparison = Comparison(first, step, scored, others, airtime=airtime or Airtime())
    comparison.own_drives = {each.name: read_for(each, scored, site, topics) for each in apart}
    conditions = conditions_for(scored, radios, impairments)
    comparisons = {name: comparison.through(each) for name, each in conditions.items()}
    by_radio, runs = _score(comparisons, systems, policy)
    leading = next(iter(by_radio))
    results = {
        "bags": [str(path) for path in paths],
        "simulated": any(drive.site.simulated for drive in scored),
        "feedback": policy.feedback,
        "step": step,
        "drives": len(scored),
        "episodes": len(set(map(episode_of, scored))),
        "drives_left_out": left_out,
        "impairments": impairments.model_dump(),
        "true_powers": all(drive.true_powers is not None for drive in scored),
        "radio": leading,
        "models": by_radio[leading]["models"],
        "baselines": by_radio[leading]["baselines"],
        "radios": by_radio,
    }
    return Evaluation(results, comparisons, systems, runs, inputs + files_read(models=models))


def _score(
    comparisons: dict[str, Comparison], systems: Sequence[System], policy: Policy
) -> tuple[dict[str, Any], dict[str, dict[str, list[Run]]]]:
    """By radio: everyone's scores, and the systems' runs."""
    by_radio = {}
    runs: dict[str, dict[str, list[Run]]] = {}
    drives = next(iter(comparisons.values())).drives
    slots, blind = sum(map(len, drives)), policy.mode == "none"
    # Without feedback the radio makes no difference to a model. The baselines count as one more.
    passes = len(systems) * (1 if blind else len(comparisons)) + len(comparisons)
    with progress_bar() as bar:
        advance = partial(bar.advance, bar.add_task("Evaluating", total=passes * slots))
        for name, comparison in comparisons.items():
            same = next(iter(runs.values()), None) if blind else None
            runs[name] = same or {
                each.name: comparison.run(each, policy, advance=advance) for each in systems
            }
            scores = {
                each.name: comparison.score.at_step(each.step(drives))(runs[name][each.name], policy)
                for each in systems
            }
            by_radio[name] = {
                "settings": comparison.conditions.radio.model_dump(),
                "models": scores,
                "baselines": comparison.baselines(
                    policy, scores[systems[0].name]["link"]["probes_per_frame"]
                ),
            }
            advance(slots)
    return by_radio, runs


def _systems(model: Candidate | Sequence[Candidate]) -> list[ModelSystem | CustomModel]:
    given = [model] if isinstance(model, Candidate) else model
    systems = [each if isinstance(each, CustomModel) else ModelSystem(as_model(each)) for each in given]
    if not systems:
        raise InputError("no model was given")
    if len({system.name for system in systems}) < len(systems):
        raise InputError("two of the models have the same name: give each once")
    return systems


def _choose(
    everything: list[Drive], selection: Selection, learnt: list[tuple[str, int, int]]
) -> tuple[list[Drive], list[Drive], int]:
    """The drives to score, those of other episodes, and how many were left out as learnt."""
    chosen = selection.for_testing(everything)
    if selection.fold is not None:
        everything = in_parts(everything, selection.fold[1])
    fresh = {drive.span for drive in unlearnt([*everything, *chosen], learnt)}
    scored = [drive for drive in chosen if drive.span in fresh]
    if not scored:
        raise InputError(
            f"{chosen[0].bag}: the model learnt from all of these drives: evaluate on another recording, "
            "or give `train` and `evaluate` the same --fold"
        )
    if left_out := len(chosen) - len(scored):
        logger.warning("Left out %d of %d drives, because the model learnt from them", left_out, len(chosen))
    scored = [drive for drive in scored if is_scorable(drive)]
    if not scored:
        raise InputError(f"{chosen[0].bag} has no sweeps or labels to score against: use `predict` for it")
    if len(sizes := {drive.powers.shape[1] for drive in scored}) > 1:
        raise InputError(f"these bags have codebooks of {sorted(sizes)} beams: evaluate them apart")
    episodes = set(map(episode_of, scored))
    return scored, [drive for drive in everything if episode_of(drive) not in episodes], left_out
