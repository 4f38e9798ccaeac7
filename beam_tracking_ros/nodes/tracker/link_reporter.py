"""Tells one link's state: to programs on `link_state`, to people on /diagnostics, and to the marker node."""

import math
from collections import deque
from pathlib import Path

import numpy as np

from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Internal
from beam_tracking_ros.nodes.ros.diagnostics import ERROR, OK, PERIOD, STATUS_TYPE, WARN, Status
from beam_tracking_ros.nodes.ros.messages import BYTES_TYPE, LINK_STATE, SCENE
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.tracking.candidates.spotter import Sighting
from beam_tracking_ros.tracking.forecast import Forecast
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.inputs.views import VIEWS
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.monitor import LinkStatus, State

STATE_PERIOD = 0.1  # s between two messages on `link_state` while the state stays the same
MEANINGS = {
    State.SEARCHING: (WARN, "searching: it does not know where the link is"),
    State.TRACKING: (OK, "working"),
    State.BLOCKED: (WARN, "blocked: it is on the best path left"),
    State.NO_SIGNAL: (ERROR, "no_signal: no beam stands out of the noise"),
    State.NO_REPORTS: (ERROR, "no_reports: nothing usable arrives on radio/powers"),
}


class LinkScene(Internal):
    """What the marker node needs besides the forecast, in the site frame."""

    stamp: int
    drive: int
    position: tuple[float, float, float] | None
    heading: float | None
    array_yaw: float | None
    array_on_vehicle: bool
    ground_z: float | None
    codebook: Codebook
    text: str
    sightings: tuple[Sighting, ...] = ()


class LinkReporter:
    def __init__(self, node: BaseNode, name: str) -> None:
        self._node, self._name = node, name
        self._states = node.advertise(STATUS_TYPE, f"{name}/{LINK_STATE}".lstrip("/"), qos(16))
        self._scenes = node.advertise(BYTES_TYPE, f"{name}/{SCENE}".lstrip("/"), qos(4))
        self._status: LinkStatus | None = None
        self._served: dict[str, object] = {}  # the last beam's id and, among several, its array
        self._sensors: set[str] = set()  # those of the latest frame
        self._drawn: int | None = None  # the stamp of the last scene
        self._latencies: deque[int] = deque(maxlen=1000)  # ns, since the last diagnostics
        self._forecasts = self._recent = 0

    def close(self) -> None:
        for publisher in (self._states, self._scenes):
            self._node.destroy_publisher(publisher)

    @property
    def has_listeners(self) -> bool:
        return bool(self._states.get_subscription_count() or self._scenes.get_subscription_count())

    def note_forecast(self, latency: int) -> None:
        self._latencies.append(latency)
        self._forecasts, self._recent = self._forecasts + 1, self._recent + 1

    def tell(
        self,
        link: Link,
        status: LinkStatus,
        forecast: Forecast | None,
        observation: Observation | None,
        beam: int | None,
        always: bool,
    ) -> None:
        """Without `always`, only what is new is published. `beam` is a place in the forecast's codebook."""
        due = always or self._status is None or status.state is not self._status.state
        self._status = status
        if beam is None:
            self._served = {}
        elif forecast:
            self._served = _named(beam, forecast.codebook)
        self._sensors = set(observation.ages if observation else ())
        if due and self._states.get_subscription_count():
            self._states.publish(self._state(status).to_message(self._node.resolve(self._name or "~")))
        if forecast and observation and self._scenes.get_subscription_count():
            if due or observation.stamp != self._drawn:
                self._scenes.publish(_scene(link, status, forecast, observation).to_message())
            self._drawn = observation.stamp

    def diagnose(self, link: Link, problems: list[str]) -> Status:
        """Of the time since the last call. `tell` comes first."""
        status, deciding = self._status, bool(self._recent)
        assert status is not None
        values: dict[str, object] = {"model": link.model.name, "feedback": link.policy.feedback}
        values |= {"state": status.state, "forecasts": self._forecasts}
        values["forecast rate (Hz)"] = self._recent / PERIOD
        if deciding:
            values["median latency (ms)"] = float(np.median(self._latencies)) / 1e6
            values["worst latency (ms)"] = max(self._latencies) / 1e6
        if self._served:
            values |= self._served | {"expected power (dB)": status.power}
            values |= {"report age (s)": status.report_age, "probes a slot": status.probes_per_slot}
            values |= {"radio clock offset (s)": status.clock_offset, "mismatch": status.mismatch}
        values |= {f"reports unused: {reason}": n for reason, n in (+status.unused_reports).items()}
        self._latencies.clear()
        self._recent = 0

        warnings = self._warnings(link, status) if deciding else []
        level, meaning = MEANINGS[status.state]
        # Blockages and searches are part of driving, so they are not logged.
        for warning in warnings + [meaning] * (status.state is State.NO_REPORTS and bool(self._forecasts)):
            self._node.complain(f"'{self._name}': {warning}" if self._name else warning, lasting=False)
        if level != OK and (deciding or level == ERROR):
            warnings.insert(0, meaning)
        summary = Status.of(deciding, problems + warnings, values, self._name)
        return summary._replace(level=max(summary.level, level))

    def _state(self, status: LinkStatus) -> Status:
        values: dict[str, object] = {
            "state": status.state,
            "beam": -1,
            "power": status.power,
            "report_age": status.report_age,
            "probes_per_slot": status.probes_per_slot,
            "clock_offset": status.clock_offset,
            "unused_reports": status.unused_reports.total(),
            "mismatch": status.mismatch,
        }
        return Status(MEANINGS[status.state][0], status.state.value, values | self._served)

    def _warnings(self, link: Link, status: LinkStatus) -> list[str]:
        warnings, card = [], link.model.card
        if status.mismatch:
            action = "it goes by the radio" if link.policy.mode != "none" else "do not trust its forecasts"
            warnings.append(f"the model does not know this site, so {action}; train or adapt one here")
        needs = [VIEWS[view].sensors for view in card.views]
        needs += [("gnss",)] * (card.uses_position and link.model.trained)
        if missing := {sensors[0] for sensors in needs if self._sensors.isdisjoint(sensors)}:
            warnings.append(f"the model does without its {' and '.join(sorted(missing))}: nothing arrives")
        return warnings


def _named(beam: int, codebook: Codebook) -> dict[str, object]:
    values: dict[str, object] = {"beam": int(codebook.beam_ids[beam])}
    if len(codebook.parts) > 1:
        array = int(codebook.array_of[beam])
        values |= {"array": array, "array_name": codebook.arrays_stated[array].name or ""}
    return values


def _scene(link: Link, status: LinkStatus, forecast: Forecast, observation: Observation) -> LinkScene:
    x, y, z, _, _, heading, _ = observation.motion.tolist()
    notes = [status.state.value, f"model {Path(link.model.name).name}", link.policy.feedback]
    notes += [f"{status.probes_per_slot:.1f} probes a slot"] + ["mismatch"] * status.mismatch
    return LinkScene(
        stamp=observation.stamp,
        drive=observation.drive,
        position=(x, y, z) if math.isfinite(x + y + z) else None,
        heading=heading if math.isfinite(heading) else None,
        array_yaw=link.array_yaw,
        array_on_vehicle=bool(observation.site.array_on_vehicle),
        ground_z=observation.site.ground_z,
        codebook=forecast.codebook,
        text=", ".join(notes),
        sightings=tuple(link.sightings()),
    )
