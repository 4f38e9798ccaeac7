"""One link as the tracker node serves it: its state, its publishers and its timing."""

import math
import time
from collections import deque
from pathlib import Path

import numpy as np

from beam_tracking_ros.nodes.ros.base import BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Internal
from beam_tracking_ros.nodes.ros.diagnostics import Status
from beam_tracking_ros.nodes.ros.messages import (
    BEAM,
    BYTES_TYPE,
    FORECAST,
    RESULT_TYPES,
    STATE,
    beam_bytes,
    forecast_bytes,
    queue_depth,
)
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.inputs.views import VIEWS
from beam_tracking_ros.tracking.link import Forecast, Link

SAME_CLOCK = SECOND // 2  # a frame older than this on arrival is taken to be on another clock


class LinkState(Internal):
    """What the marker node needs besides the forecast, in the site frame."""

    stamp: int
    drive: int
    position: tuple[float, float, float] | None
    heading: float | None
    array_yaw: float | None
    array_on_vehicle: bool
    ground_z: float | None
    beams: int
    angles: tuple[float, ...] | None  # of each beam, from broadside
    text: str


class ServedLink:
    def __init__(self, node: BaseNode, name: str, link: Link) -> None:
        self._node, self.name, self.link = node, name, link
        prefix = f"{name}/" if name else ""
        self._forecasts, self._beams = (
            node.advertise(RESULT_TYPES[topic], prefix + topic, qos(queue_depth(topic)))
            for topic in (FORECAST, BEAM)
        )
        self._states = node.advertise(BYTES_TYPE, prefix + STATE, qos(4))
        self._origin = 0  # when the latest frame's stamp was now, on the system clock
        self._beam: int | None = None
        self._latencies: deque[int] = deque(maxlen=1000)  # since the last status
        self._count = 0
        self._sensors: set[str] = set()  # those of the latest frame

    def close(self) -> None:
        for publisher in (self._forecasts, self._beams, self._states):
            self._node.destroy_publisher(publisher)

    def publish(self, forecast: Forecast, observation: Observation, arrived: int) -> None:
        self._forecasts.publish(forecast_bytes(forecast, self._node.settings.array_frame))
        now = time.time_ns()
        self._latencies.append(now - arrived)
        self._count += 1
        self._beam, self._sensors = None, set(observation.ages)
        age = self._node.get_clock().now().nanoseconds - forecast.stamp
        self._origin = now - age if 0 <= age < SAME_CLOCK else arrived
        if self._states.get_subscription_count():
            self._states.publish(self._state(forecast, observation).to_message())

    def serve(self, rate: float) -> None:
        """Publish the beam for now: once for each frame, and again whenever it changes."""
        if (latest := self.link.latest) is None:
            return
        ahead = (time.time_ns() - self._origin) * rate + self._node.settings.lead_time * SECOND
        beam = self.link.beam_at(latest.stamp + int(ahead))
        if beam is not None and beam != self._beam:
            self._beams.publish(beam_bytes(beam))
            self._beam = beam

    def running_out(self, rate: float) -> bool:
        """Whether the forecast's last horizon has passed."""
        latest = self.link.latest
        return latest is None or (time.time_ns() - self._origin) * rate > (
            len(latest.probabilities) * latest.step * SECOND
        )

    def status(self, problems: list[str], period: float) -> Status:
        link, working = self.link, bool(self._latencies)
        values: dict[str, object] = {"model": link.model.name, "feedback": link.policy.feedback}
        values |= {"forecasts": self._count, "forecast rate (Hz)": len(self._latencies) / period}
        if working:
            values["median latency (ms)"] = float(np.median(self._latencies)) / 1e6
            values["worst latency (ms)"] = max(self._latencies) / 1e6
            values["beam"] = self._beam
            self._latencies.clear()
        if health := link.health():
            values |= {"probes a frame": health.probes_per_frame, "contradictions": health.contradictions}
            values |= {"blocked": health.blocked, "lost": health.lost, "mismatch": health.mismatch}
        warnings = self._warnings() if working else []
        for warning in warnings:
            self._node.complain(f"'{self.name}': {warning}" if self.name else warning, lasting=False)
        if working and health and (health.lost or health.blocked):  # part of driving, so not logged
            warnings.append("the link is lost" if health.lost else "the link is blocked")
        return Status.of(working, problems + warnings, values, self.name)

    def _warnings(self) -> list[str]:
        health, warnings = self.link.health(), []
        if health and health.mismatch:
            action = "it probes more" if self.link.policy.mode == "adaptive" else "do not trust its forecasts"
            warnings.append(f"the model does not know this site, so {action}; train or adapt one here")
        viewed = [VIEWS[view].sensors for view in self.link.model.card.views]
        needs = [*viewed, ("gnss",)] if self.link.model.card.uses_position else viewed
        if missing := {sensors[0] for sensors in needs if self._sensors.isdisjoint(sensors)}:
            warnings.append(f"the model does without its {' and '.join(sorted(missing))}: nothing arrives")
        return warnings

    def _state(self, forecast: Forecast, observation: Observation) -> LinkState:
        x, y, z, _, _, heading, _ = observation.motion.tolist()
        health, angles = self.link.health(), forecast.codebook.beam_angles
        notes = [f"model {Path(self.link.model.name).name}", self.link.policy.feedback]
        if health:
            notes += [f"{health.probes_per_frame:.1f} probes a frame"]
            notes += [flag for flag in ("blocked", "lost", "mismatch") if getattr(health, flag)]
        return LinkState(
            stamp=forecast.stamp,
            drive=forecast.drive,
            position=(x, y, z) if math.isfinite(x + y + z) else None,
            heading=heading if math.isfinite(heading) else None,
            array_yaw=self.link.array_yaw,
            array_on_vehicle=bool(observation.site.array_on_vehicle),
            ground_z=observation.site.ground_z,
            beams=forecast.codebook.size,
            angles=None if angles is None else np.repeat(angles, forecast.codebook.receive_beams).tolist(),
            text=", ".join(notes),
        )
