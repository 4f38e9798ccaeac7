"""The marker node: draws a link for RViz. While nobody looks, it subscribes to nothing."""

import math
import time
from collections import deque
from importlib.util import find_spec

from geometry_msgs.msg import TransformStamped
from rclpy.time import Time
from visualization_msgs.msg import MarkerArray

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes import shapes
from beam_tracking_ros.nodes.base import BaseNode, message_class, qos
from beam_tracking_ros.nodes.inputs import REFRESH_PERIOD, Arrival, Inputs
from beam_tracking_ros.nodes.messages import (
    BEAM,
    BYTES_TYPE,
    FORECAST,
    MARKERS,
    RESULT_TYPES,
    STATE,
    ForecastMessage,
    read_beam,
    read_forecast,
)
from beam_tracking_ros.nodes.served_link import LinkState
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.losses import best_of

DRAW_PERIOD = 0.05  # s
STALE = 1.0  # s without a frame before the text says so
TRAIL_POINTS, TRAIL_SPACING = 200, 0.5  # m
WATCHED = {**RESULT_TYPES, STATE: BYTES_TYPE, topics.POWERS: topics.IMAGE_TYPE}


class MarkerNode(BaseNode):
    def __init__(self) -> None:
        super().__init__("markers")
        self._markers = self.advertise(topics.MARKERS_TYPE, MARKERS, qos(2))
        self._tf = self.advertise(topics.TRANSFORMS_TYPE, "/tf", qos(100)) if find_spec("tf2_msgs") else None
        self._inputs = Inputs(self, self._on_arrivals)
        self._state: LinkState | None = None
        self._forecast: ForecastMessage | None = None
        self._served: int | None = None
        self._measured: int | None = None
        self._trail: deque[tuple[float, float, float]] = deque(maxlen=TRAIL_POINTS)
        self._heard = self._drawn = -math.inf
        self._drawing = self.every(DRAW_PERIOD, self._draw)
        self._drawing.cancel()
        self.every(REFRESH_PERIOD, self._refresh)

    def _refresh(self) -> None:
        watched = self._markers.get_subscription_count() > 0
        if watched and self._drawing.is_canceled():
            renamed = {} if self.settings.bag else self.settings.topics
            for topic, msgtype in WATCHED.items():
                self._inputs.add("", topic, (msgtype,), renamed.get(topic) or topic)
            self._drawing.reset()
        elif not watched:
            self._inputs.remove("")
            self._drawing.cancel()
        self._inputs.refresh()

    def _on_arrivals(self, arrivals: list[Arrival]) -> None:
        for _, topic, msgtype, raw, _ in arrivals:
            try:
                if topic == STATE:
                    self._on_state(LinkState.from_message(raw))
                elif topic == FORECAST:
                    self._forecast = read_forecast(raw)
                elif topic == BEAM:
                    self._served = read_beam(raw)
                elif isinstance(report := decode(topic, msgtype, raw), Report):
                    self._measured = int(best_of(report.powers))
                self._heard = time.monotonic() if topic != topics.POWERS else self._heard
            except InputError as error:
                self.complain(error)

    def _on_state(self, state: LinkState) -> None:
        if self._state and (state.drive != self._state.drive or state.stamp < self._state.stamp):
            self._trail.clear()
        self._state = state
        if state.position and (not self._trail or math.dist(state.position, self._trail[-1]) > TRAIL_SPACING):
            self._trail.append(state.position)

    def _draw(self) -> None:
        now, state = time.monotonic(), self._state
        if self._drawn > self._heard and now - self._drawn < STALE:
            return
        self._drawn = now
        text = (
            f"beam {self._served}, {state.text}"
            if state and now - self._heard < STALE
            else "waiting for frames"
        )
        markers = shapes.status_markers(text, state.ground_z if state else None)
        if state:
            markers += shapes.vehicle_markers(state, self._trail)
        if state and self._forecast:
            markers += shapes.beam_markers(state, self._forecast, self._served, self._measured)
        for marker in markers:
            marker.header.frame_id = self.settings.site_frame
        self._markers.publish(MarkerArray(markers=markers))
        self._place_array(state)

    def _place_array(self, state: LinkState | None) -> None:
        """Our one transform: the frame of `beam_forecast`'s directions."""
        pose = shapes.array_pose(state) if state else ((0.0, 0.0, 0.0), 0.0)
        if self._tf is None or pose is None:
            return
        placed = TransformStamped(child_frame_id=self.settings.array_frame)
        placed.header.frame_id = self.settings.site_frame
        placed.header.stamp = Time(nanoseconds=max(state.stamp, 0)).to_msg() if state else Time().to_msg()
        shift, turn = placed.transform.translation, placed.transform.rotation
        shift.x, shift.y, shift.z = pose[0]
        turn.z, turn.w = math.sin(pose[1] / 2), math.cos(pose[1] / 2)
        self._tf.publish(message_class(topics.TRANSFORMS_TYPE)(transforms=[placed]))
