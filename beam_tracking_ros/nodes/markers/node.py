"""The marker node: draws the links for RViz. While nobody looks, it subscribes to nothing."""

import math
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from importlib.util import find_spec
from itertools import count

import numpy as np
from geometry_msgs.msg import TransformStamped
from rclpy.time import Time
from visualization_msgs.msg import Marker, MarkerArray

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.markers import shapes
from beam_tracking_ros.nodes.ros.base import BaseNode, message_class, qos
from beam_tracking_ros.nodes.ros.discovery import SIGNS_OF_A_LINK, LinkFinder
from beam_tracking_ros.nodes.ros.messages import (
    BEAM,
    BYTES_TYPE,
    FORECAST,
    MARKERS,
    RESULT_TYPES,
    SCENE,
    ForecastMessage,
    read_beam,
    read_forecast,
)
from beam_tracking_ros.nodes.ros.subscriptions import REFRESH_PERIOD, Arrival, Subscriptions
from beam_tracking_ros.nodes.tracker.link_reporter import LinkScene
from beam_tracking_ros.radio.numbering import places_of
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode
from beam_tracking_ros.sensing.array_poses import ArrayPose
from beam_tracking_ros.sensing.readings import SECOND, Report

DRAW_PERIOD = 0.05  # s
STALE = 1.0  # s without a frame before the text says so
LIFETIME = 3  # s after which RViz drops a marker that is no longer drawn
TF_MEMORY = 10 * SECOND  # of a tf2 buffer
MOST_LINES = 5  # of status text, one for each link
TRAIL_POINTS, TRAIL_SPACING = 200, 0.5  # m
WATCHED: dict[str, tuple[str, ...]] = {topic: (msgtype,) for topic, msgtype in RESULT_TYPES.items()}
WATCHED |= {SCENE: (BYTES_TYPE,), topics.POWERS: (topics.IMAGE_TYPE,)}


@dataclass
class _Drawing:
    """What has been heard of one link."""

    number: int  # its markers' id
    state: LinkScene | None = None
    forecast: ForecastMessage | None = None
    served: int | None = None  # the radio's id
    powers: np.ndarray | None = None  # as the radio reported them
    trail: deque[tuple[float, float, float]] = field(default_factory=lambda: deque(maxlen=TRAIL_POINTS))
    heard: float = -math.inf  # from the tracker

    def take(self, topic: str, msgtype: str, raw: bytes) -> None:
        if topic == SCENE:
            self._move(LinkScene.from_message(raw))
            self.heard = time.monotonic()
        elif topic == FORECAST:
            self.forecast, self.heard = read_forecast(raw), time.monotonic()
        elif topic == BEAM:
            self.served, self.heard = read_beam(raw), time.monotonic()
        elif isinstance(report := decode(topic, msgtype, raw), Report):
            self.powers = report.powers

    def _move(self, state: LinkScene) -> None:
        if self.state and (state.drive != self.state.drive or state.stamp < self.state.stamp):
            self.trail.clear()
        self.state = state
        if state.position and (not self.trail or math.dist(state.position, self.trail[-1]) > TRAIL_SPACING):
            self.trail.append(state.position)

    def serving_pose(self) -> ArrayPose | None:
        if self.state is None or not (poses := shapes.poses_of(self.state)):
            return None
        beam = places_of(-1 if self.served is None else self.served, self.state.codebook)
        return poses[self.state.codebook.array_of[max(int(beam), 0)]]

    def markers(self) -> list[Marker]:
        markers = shapes.vehicle_markers(self.state, self.trail) if self.state else []
        markers += shapes.candidate_markers(self.state) if self.state else []
        if self.state and self.forecast:
            markers += shapes.beam_markers(self.state, self.forecast, self.served, self.powers)
        for marker in markers:
            marker.id = self.number
        return markers


class MarkerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("markers")
        self._markers = self.advertise(topics.MARKERS_TYPE, MARKERS, qos(2))
        self._tf = self.advertise(topics.TRANSFORMS_TYPE, "/tf", qos(100)) if find_spec("tf2_msgs") else None
        self._inputs = Subscriptions(self, self._on_arrivals)
        signs = {topic: topics.INPUT_TOPICS[topic] for topic in SIGNS_OF_A_LINK}
        self._finder = LinkFinder(self, self._inputs, signs | WATCHED)
        numbers = count()
        self._links: defaultdict[str, _Drawing] = defaultdict(lambda: _Drawing(next(numbers)))
        self._drawn = -math.inf
        self._latest = 0  # stamp on /tf
        self._drawing = self.every(DRAW_PERIOD, self._draw)
        self._drawing.cancel()
        self.every(REFRESH_PERIOD, self._refresh)

    def _refresh(self) -> None:
        if not self._markers.get_subscription_count():
            self._drawing.cancel()
            for link in ("", *self._finder.found):
                self._inputs.remove(link)
            return
        if self.settings.links:
            self._finder.refresh()
            for gone in self._links.keys() - self._finder.found:
                del self._links[gone]
        elif self._drawing.is_canceled():
            renamed = {} if self.settings.bag else self.settings.topics
            for topic, msgtypes in WATCHED.items():
                self._inputs.add("", topic, msgtypes, renamed.get(topic) or topic)
        if self._drawing.is_canceled():
            self._drawing.reset()
        self._inputs.refresh()

    def _on_arrivals(self, arrivals: list[Arrival]) -> None:
        for link, topic, msgtype, raw, _ in arrivals:
            try:
                self._links[link].take(topic, msgtype, raw)
            except InputError as error:
                self.complain(error)

    def _draw(self) -> None:
        now, links = time.monotonic(), self._links.values()
        if now - self._drawn < STALE and all(link.heard < self._drawn for link in links):
            return
        self._drawn = now
        first = next((link for link in links if link.state), None)
        state = first.state if first else None
        markers = shapes.status_markers(self._status(now), state)
        markers += [marker for link in links for marker in link.markers()]
        for marker in markers:
            marker.header.frame_id, marker.lifetime.sec = self.settings.site_frame, LIFETIME
        self._markers.publish(MarkerArray(markers=markers))
        if not (self.settings.links and state and state.array_on_vehicle):  # many arrays cannot share a frame
            self._place_array(state, first.serving_pose() if first else ArrayPose(np.zeros(3), 0.0))

    def _status(self, now: float) -> str:
        lines = [
            f"{name}: " * bool(name) + f"beam {link.served}, {link.state.text}"
            for name, link in sorted(self._links.items())
            if link.state and now - link.heard < STALE
        ]
        return f"{len(lines)} links" if len(lines) > MOST_LINES else "\n".join(lines) or "waiting for frames"

    def _place_array(self, state: LinkScene | None, pose: ArrayPose | None) -> None:
        """Our one transform: the frame of the serving array's directions in `beam_forecast`."""
        if self._tf is None or pose is None:
            return
        stamp = max(state.stamp, 0) if state else 0
        self._latest = max(self._latest, stamp)
        if self.settings.bag and not self.settings.use_sim_time and stamp < self._latest - TF_MEMORY:
            return  # the bag has looped: tf2 would drop it, with a warning each time
        placed = TransformStamped(child_frame_id=self.settings.array_frame)
        placed.header.frame_id = self.settings.site_frame
        placed.header.stamp = Time(nanoseconds=stamp).to_msg()
        shift, turn = placed.transform.translation, placed.transform.rotation
        shift.x, shift.y, shift.z = pose.position.tolist()
        turn.z, turn.w = math.sin(pose.broadside / 2), math.cos(pose.broadside / 2)
        self._tf.publish(message_class(topics.TRANSFORMS_TYPE)(transforms=[placed]))
