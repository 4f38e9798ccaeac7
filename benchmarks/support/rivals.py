"""The strongest simple rule beside a figure, on the same slots and through the same radio."""

from typing import NamedTuple

from beam_tracking_ros import api
from beam_tracking_ros.drives.corpus import median_step
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.comparison import NEAREST_POSITION, SWEEP_EVERY_SLOT, Comparison
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.radio.measuring import RADIOS


class Rival(NamedTuple):
    loss: float
    name: str

    def __str__(self) -> str:
        return f"{self.loss:.3f} {self.name}"


class Rivals:
    """Of the `scored` drives. Nearest-position takes part where `labelled` drives of the site are given."""

    def __init__(self, scored: list[Drive], labelled: list[Drive], radio: str) -> None:
        conditions = Conditions(RADIOS[radio])
        self._comparison = Comparison(
            api.load_model("none"), median_step(scored), scored, labelled, conditions
        )
        self._labelled, self._known = bool(labelled), {}

    def strongest(self, feedback: str, horizon: int = 0) -> Rival:
        """Among the rules that are told no more than `feedback` tells."""
        rules = {NEAREST_POSITION: self._rules("none")[NEAREST_POSITION]} if self._labelled else {}
        if feedback in ("best", "sweep"):
            rules |= self._reporting("best", "")
        if feedback == "sweep":
            rules |= self._reporting("sweep", " on sweeps")
        if feedback.startswith("probe"):
            rules |= self._rules(feedback)
        return min(Rival(scores["horizons"][horizon]["loss_db"], name) for name, scores in rules.items())

    def _reporting(self, feedback: str, suffix: str) -> dict[str, dict]:
        rules = self._rules(feedback)
        # Sweeping every slot is repeat-last-beam, but on the ideal radio, where it cannot lose.
        return {name + suffix: rules[name] for name in rules.keys() - {NEAREST_POSITION, SWEEP_EVERY_SLOT}}

    def _rules(self, feedback: str) -> dict[str, dict]:
        if feedback not in self._known:
            policy, comparison = api.Policy(feedback=feedback), self._comparison
            count = policy.probe_count
            self._known[feedback] = (
                comparison.probing_baselines(count) if count else comparison.baselines(policy)
            )
        return self._known[feedback]
