"""The paper's tracker as a radio would have to run it, which knows the best beam only where it sweeps."""

import numpy as np

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.evaluation.replay import ModelSystem
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy


class OwnOutputs(ModelSystem):
    """A drive's first `sweeps` reports are true. Each later one names the beam that the model chose."""

    def __init__(self, model: Model, sweeps: int) -> None:
        super().__init__(model)
        self._sweeps = sweeps

    def rule(self, drive: Drive, policy: Policy, conditions: Conditions, step: float) -> Link:
        link = _Unmeasured(self.model, policy, self._sweeps)
        link.site = super().rule(drive, policy, conditions, step).site
        return link


class _Unmeasured(Link):
    """For a radio without delay, whose report is of the latest decision."""

    def __init__(self, model: Model, policy: Policy, sweeps: int) -> None:
        super().__init__(model, policy)
        self._sweeps = sweeps

    def report(self, report: Report) -> None:
        if self.latest is not None and self.latest.index >= self._sweeps:
            chosen = np.arange(len(report.powers)) == self.latest.beam
            report = Report(report.stamp, np.where(chosen, np.float32(0), np.float32("nan")))
        super().report(report)
