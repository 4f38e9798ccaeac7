"""The player: one clock for the sensor nodes and the radio node that replay a bag."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rclpy.duration import Duration
from std_srvs.srv import Trigger

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.replay.radio_node import RadioNode
from beam_tracking_ros.nodes.replay.sensor_node import SENSOR_TOPICS, SensorNode
from beam_tracking_ros.nodes.ros.base import Alarm, BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Cue, CueStep, Receipt
from beam_tracking_ros.nodes.ros.messages import BYTES_TYPE, CUE, RECEIPT, SHORTEST_QUEUE
from beam_tracking_ros.nodes.ros.parameters import ReplayParameters
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs.cdr import build, deserialize, header, serialize
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.readings import SECOND

Script = Iterator[float]  # yields the seconds that it can sleep; an event may wake it sooner

CLOCK_TYPE = "rosgraph_msgs/msg/Clock"
CLOCK_STEP = SECOND // 100  # a faster /clock would cost every Python node that hears it dearly
LOOK_AGAIN = 0.1  # s
NO_ANSWER = 60.0  # s without a receipt before the tracker is given up for dead


class PlayerNode(BaseNode):
    """With `sensor` it plays that sensor alone, and waits for no tracker."""

    def __init__(self, sensor: str | None = None) -> None:
        super().__init__(f"{sensor}_player" if sensor else "player", (ReplayParameters,))
        settings, self._whole = self.settings, sensor is None
        if not settings.bag:
            raise InputError("the parameter `bag` is not set: add --ros-args -p bag:=PATH")
        if sensor and settings.rate == 0:
            raise InputError("rate 0 needs every sensor in one player: run `replay`")
        self.bag = Bag(settings.bag_path, settings.topics)
        self._create_sources(sensor)
        self.paused, self.clock_time, self._told = settings.paused, 0, 0
        self.create_service(Trigger, "~/pause", lambda _, response: self._pause(True, response))
        self.create_service(Trigger, "~/resume", lambda _, response: self._pause(False, response))
        publishes_clock = settings.clock == "publish"
        self._clock_out = self.advertise(CLOCK_TYPE, "/clock", qos(10)) if publishes_clock else None
        if settings.clock == "follow":
            self.subscribe(CLOCK_TYPE, "/clock", self._on_clock, qos(10, reliable=False))
        self._number = self._forecasts_due = 0
        self._receipt = -1
        if self._whole:
            self.subscribe(BYTES_TYPE, RECEIPT, self._on_receipt, qos(16))
            self._cues = self.advertise(BYTES_TYPE, CUE, qos(16))
        self._script: Script = iter(())
        self._alarm = Alarm(self, self._advance)

    def start(self, one_pass: Callable[[], Script]) -> None:
        self._script = self._play(one_pass)
        self._alarm.set(0)

    def _create_sources(self, sensor: str | None) -> None:
        held = self.bag.topics
        sensors = [
            name for name, own in SENSOR_TOPICS.items() if sensor in (None, name) and held.keys() & own
        ]
        if not sensors:
            raise InputError(
                f"{self.bag.path} holds no {sensor or 'sensor'} messages: see `beamtrack inspect`"
            )
        site = self.settings.full_site().over(self.bag.first_site())
        self.radio = RadioNode(held, site, self._advance) if "radio" in sensors else None
        self.sources = [SensorNode(name, held) for name in sensors if name != "radio"]
        self.sources += [self.radio] if self.radio else []
        self.outputs = {topic: each for source in self.sources for topic, each in source.outputs.items()}
        if self._whole or self.settings.clock != "follow":
            for topic in held.keys() & {topics.SITE, topics.DRIVE}:
                profile = qos(SHORTEST_QUEUE, latched=topic in topics.LATCHED_TOPICS)
                self.outputs[topic] = self.advertise(held[topic].msgtype, topic, profile)

    def finish(self) -> None:
        self.bag.close()
        for publisher in self.outputs.values():
            publisher.wait_for_all_acked(Duration(nanoseconds=SECOND // 10))

    def until(self, condition: Callable[[], bool]) -> Script:
        while not condition():
            yield LOOK_AGAIN

    def sleep(self, seconds: float) -> Script:
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            yield left

    def send_cue(self, steps: Sequence[CueStep]) -> None:
        if self._whole:
            self._number += 1
            cue = Cue(number=self._number, rate=self.settings.rate, steps=tuple(steps))
            self._cues.publish(cue.to_message())

    def cue(self, steps: Sequence[CueStep]) -> Script:
        """Send a cue, and wait until the tracker has gone through it and the radio has the forecasts."""
        yield from self.until(lambda: not self.paused)
        self.send_cue(steps)
        looks = 0
        while self._receipt != self._number or self._forecast_on_its_way():
            if (looks := looks + 1) * LOOK_AGAIN > NO_ANSWER:  # not by the clock, which runs on under Ctrl-Z
                raise InputError(f"the tracker has not answered for {NO_ANSWER:.0f} s: see its log")
            yield LOOK_AGAIN

    def tell_time(self, bag_time: int, always: bool = False) -> None:
        if self._clock_out and (always or not 0 <= bag_time - self._told < CLOCK_STEP):
            self._clock_out.publish(serialize(build(CLOCK_TYPE, header(bag_time, "").stamp)))
            self._told = bag_time

    def _play(self, one_pass: Callable[[], Script]) -> Script:
        settings = self.settings
        if self._whole:
            yield from self._meet_pipeline()
        yield from self.sleep(settings.delay)
        yield from self.until(lambda: not self.paused)
        self.get_logger().info(
            f"playing {self.bag.path} " + (f"at rate {settings.rate:g}" if settings.rate else "in lockstep")
        )
        for _ in itertools.count() if settings.loop else range(settings.passes):
            yield from one_pass()
        if self._whole and not settings.links:
            yield from self.cue([CueStep(action="flush")])

    def _meet_pipeline(self) -> Script:
        """Wait until a greeting has gone through fusion and tracker, and each topic has a listener."""
        greeting = Cue(number=0, rate=self.settings.rate, expects=tuple(self.outputs)).to_message()
        for look in itertools.count(1):
            if self._receipt == 0 and all(each.get_subscription_count() for each in self._needed()):
                return
            if self._receipt != 0:
                self._cues.publish(greeting)
            if look * LOOK_AGAIN > 10:
                self.complain(f"waiting for the fusion and tracker nodes in {self.get_namespace()}")
            yield LOOK_AGAIN

    def _needed(self) -> list[Any]:
        return [] if self.settings.links else list(self.outputs.values())

    def _forecast_on_its_way(self) -> bool:
        in_lockstep = not self.settings.rate
        return in_lockstep and self.radio is not None and self.radio.forecasts < self._forecasts_due

    def _advance(self) -> None:
        try:
            self._alarm.set(next(self._script))
        except StopIteration:
            self.done = True

    def _on_receipt(self, raw: bytes) -> None:
        try:
            receipt = Receipt.from_message(raw)
        except InputError as error:
            self.complain(error)
            return
        self._receipt = receipt.number
        self._forecasts_due += receipt.forecasts if receipt.number else 0
        self._advance()

    def _on_clock(self, raw: bytes) -> None:
        stamp = deserialize(CLOCK_TYPE, raw).clock
        self.clock_time = stamp.sec * SECOND + stamp.nanosec
        self._advance()

    def _pause(self, paused: bool, response: Any) -> Any:
        self.paused, response.success = paused, True
        return response
