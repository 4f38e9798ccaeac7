"""The fusion node: sensor messages in, one frame a step out."""

import time
from contextlib import ExitStack
from functools import partial

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.fusion.displays import DISPLAYS, PICTURES
from beam_tracking_ros.nodes.fusion.following import CueFollower
from beam_tracking_ros.nodes.fusion.links import Intake
from beam_tracking_ros.nodes.fusion.mounts import TfMounts
from beam_tracking_ros.nodes.fusion.recording import Recorder
from beam_tracking_ros.nodes.fusion.status import FusionStatus
from beam_tracking_ros.nodes.ros.base import Alarm, BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Cue
from beam_tracking_ros.nodes.ros.diagnostics import Diagnostics
from beam_tracking_ros.nodes.ros.discovery import LINK_ONLY, LinkFinder
from beam_tracking_ros.nodes.ros.handover import Delivery, newest_wins, pack
from beam_tracking_ros.nodes.ros.messages import BYTES_TYPE, CUE, FRAME, RESULT_TYPES, queue_depth
from beam_tracking_ros.nodes.ros.needs import Needs, follow_announcements
from beam_tracking_ros.nodes.ros.parameters import FusionParameters, Parameters, SharedParameters
from beam_tracking_ros.nodes.ros.subscriptions import REFRESH_PERIOD, Arrival, Subscriptions
from beam_tracking_ros.nodes.tracker.node import TrackerNode
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.recordings.codecs import decode, encode
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.readings import SECOND, Reading
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.model.installation import searched_sensors
from beam_tracking_ros.tracking.model.model import load_model


class FusionNode(BaseNode):
    """Calls `tracker` directly; without one, it publishes `fusion/frame` for a tracker elsewhere."""

    def __init__(self, tracker: TrackerNode | None = None) -> None:
        super().__init__("fusion", (SharedParameters, FusionParameters), ("record", "overwrite"))
        settings, self._tracker = self.settings, tracker
        self._model = model = tracker.model if tracker else load_model(settings.model)
        self._intake = Intake(settings, model.card.site)
        model.codebook_at(self._intake.overrides)  # a misfit is better told now than at the first frame
        self._labelled = None  # optional parts are imported only when asked for, for a quick start
        if settings.record_labelled:
            from beam_tracking_ros.nodes.fusion.labelled_recording import LabelledRecorder

            limit = int(settings.record_limit * 1e6)
            self._labelled = LabelledRecorder(settings.record_labelled, limit, settings.policy.probing)
        self._meet(tracker.needs if tracker else Needs.of(model.card, settings.policy))
        if not tracker:
            follow_announcements(self, self._meet)
        self._follower = CueFollower(self._intake, self._accept)
        self._tf = TfMounts(self) if settings.use_tf else None
        self._frames = None if tracker else self.advertise(BYTES_TYPE, FRAME, qos(queue_depth(FRAME)))
        self._displays = {
            topic: (self.advertise(msgtype, topic, qos(2)), make)
            for topic, (msgtype, make) in DISPLAYS.items()
            if not settings.links
        }
        self._inputs = Subscriptions(self, self._on_arrivals)
        self._finder = self._listen()
        self._status = FusionStatus(self, self._inputs, self._intake)
        self._finishing = False
        self._alarm = Alarm(self, self._close_waiting_frames)
        self._recorder: Recorder | None = None
        self._record_to(settings)  # it comes last, so that a start that fails leaves no empty bag
        self.every(REFRESH_PERIOD, self._refresh)
        Diagnostics(self, self._status)

    def apply_settings(self, settings: Parameters, changed: set[str]) -> None:
        if settings.record != self.settings.record:
            self._record_to(settings)
        self.settings = settings

    def _meet(self, needs: Needs) -> None:
        """Make the frames from now on as the tracker needs them."""
        self._needs, self._signature = needs, needs.card.input_signature
        self._searched = searched_sensors(needs.card)
        self._intake.set_fallback(needs.card.site)
        if self._labelled:
            self._labelled.probing = needs.probing

    def _record_to(self, settings: Parameters) -> None:
        """The new bag is opened first: if it is refused, the recording in progress goes on."""
        ended = self._recorder
        self._recorder = Recorder(settings, bool(self._tracker)) if settings.record else None
        if self._recorder:
            self._recorder.write_context(self._intake.context, time.time_ns())
            results = {topic: (msgtype,) for topic, msgtype in RESULT_TYPES.items()}
            for topic in [topic for topic in results if not self._inputs.has("", topic)]:
                self._inputs.add("", topic, results[topic], topic)
            if self._finder:
                self._finder.want(results)
        try:
            if ended:
                ended.close()
        except (InputError, OSError) as error:
            self.complain(error)

    def finish(self) -> None:
        """The main bag is closed first: a launcher may kill us before every link's labelled bag is."""
        with ExitStack() as closing:
            for recorder in (self._labelled, self._recorder):
                if recorder:
                    closing.callback(recorder.close)
            if self._labelled or self._recorder:
                self._finishing = True
                self._inputs.drain()

    def _listen(self) -> LinkFinder | None:
        settings = self.settings
        wanted = dict(topics.INPUT_TOPICS)
        renamed = {topics.TF_STATIC: "/tf_static", topics.TF: "/tf"} | (
            {} if settings.bag else settings.topics
        )
        for topic, msgtypes in wanted.items():
            if (name := renamed.get(topic, topic)) and not (settings.links and topic in LINK_ONLY):
                own = topic in self._displays and self.resolve(name) == self.resolve(topic)
                self._inputs.add("", topic, msgtypes, name, own_publishers=int(own))
        self._inputs.add("", CUE, (BYTES_TYPE,), CUE)
        return LinkFinder(self, self._inputs, wanted) if settings.links else None

    def _on_arrivals(self, arrivals: list[Arrival]) -> None:
        if self._tracker and self._tracker.needs is not self._needs:
            self._meet(self._tracker.needs)
        deliveries = []
        for arrival in arrivals:
            if arrival.topic == CUE:
                self._on_cue(arrival.raw)
            elif arrival.topic in RESULT_TYPES:
                self._record_result(arrival)
            elif self._follower.lockstep:
                self._follower.hold(arrival)
            else:
                deliveries += self._fuse(arrival)
        self._hand_over(deliveries + self._follower.follow())

    def _fuse(self, arrival: Arrival) -> list[Delivery]:
        # Recorded by the system clock: a simulated one may loop, which would interleave the passes.
        if (reading := self._accept(arrival, arrival.arrived)) is None:
            return []
        if self._tf and (moved := self._tf.look_up(getattr(reading, "frame_id", ""))):
            self._fuse(Arrival(arrival.link, *encode(moved), arrival.arrived))
        received = self.clock_at(arrival.arrived)
        return self._intake.push(arrival.link, arrival.topic, reading, received, arrival.arrived)

    def _accept(self, arrival: Arrival, received: int, record: bool = True) -> Reading | None:
        link, topic, msgtype, raw, _ = arrival
        self._status.counts.totals[topic] += 1
        try:
            reading = decode(topic, msgtype, raw)
        except InputError as error:
            self._status.rejected[topic] += 1
            self.complain(f"{link}/{error}" if link else error)
            return None
        if self._labelled:
            self._labelled.note(reading)
        if self._recorder and record:
            if isinstance(reading, Site):
                self._recorder.write_site(link, reading, received)
            else:
                self._recorder.write(link, topic, msgtype, raw, received)
        return reading

    def _hand_over(self, deliveries: list[Delivery]) -> None:
        if self._labelled:  # before any frame is skipped, or its report would label a neighbour
            self._labelled.add(deliveries)
        if self._finishing:  # forecasts for a backlog would only hold up the recorders
            return
        if not self._follower.lockstep:
            oldest = time.time_ns() - int(self.settings.max_delay * SECOND)
            deliveries = newest_wins(deliveries, oldest, self._status.skipped)
        searched = self._intake.with_candidates(deliveries, self._searched)
        prepared = [each for delivery in searched if (each := self._prepared(delivery))]
        if self._tracker:
            self._tracker.deliver(prepared)
        elif self._frames:
            for delivery in prepared:
                self._frames.publish(pack(delivery, self._signature))
        for _, item, _ in deliveries:  # only now, so that the forecast does not wait for the displays
            if isinstance(item, Frame):
                self._status.count(item)
                self._display(item)
        if self._follower.lockstep or (deadline := self._intake.deadline) is None:
            self._alarm.cancel()
        else:
            self._alarm.set(min(deadline - time.time_ns(), SECOND) / SECOND)

    def _prepared(self, delivery: Delivery) -> Delivery | None:
        if not isinstance(frame := delivery.item, Frame):
            return delivery
        card = (self._tracker.needs if self._tracker else self._needs).card
        try:
            return delivery._replace(item=Observation.of(frame, card.frame_views))
        except InputError as error:
            self.complain(error)
            return None

    def _display(self, frame: Frame) -> None:
        for topic, (publisher, make) in self._displays.items():
            if publisher.get_subscription_count() and not self._inputs.published(topic):
                if topic.removeprefix("fusion/") in PICTURES:  # shown without the site's background
                    make = partial(make, model=self._tracker.model if self._tracker else self._model)  # type: ignore[call-arg]
                try:
                    if (message := make(frame, self.settings.site_frame)) is not None:
                        publisher.publish(message)
                except InputError as error:
                    self.complain(f"{topic}: {error}")

    def _close_waiting_frames(self) -> None:
        now = time.time_ns()
        self._inputs.drain()  # what came in time must not miss its frame because we were slow
        if not self._follower.lockstep:
            self._hand_over(self._intake.flush(now))

    def _on_cue(self, raw: bytes) -> None:
        try:
            cue = Cue.from_message(raw)
        except InputError as error:
            self.complain(error)
            return
        if cue.expects:
            self._inputs.refresh()
        results = RESULT_TYPES if self._recorder and cue.expects and not self.settings.links else ()
        if all(
            self._inputs.hears(topic) for topic in (*cue.expects, *results) if self._inputs.has("", topic)
        ):
            self._follower.add(cue)

    def _record_result(self, arrival: Arrival) -> None:
        if self._recorder:
            when = self._recorder.time if self._follower.lockstep else arrival.arrived
            self._recorder.write(*arrival[:4], when)

    def _refresh(self) -> None:
        if self._finder:
            self._finder.refresh()
        self._inputs.refresh()
        ended = [] if self._inputs.published(CUE) else self._follower.stop()
        if ended := ended + self._intake.expire():
            self._hand_over(ended)
        if self._labelled and (problem := self._labelled.take_problem()):
            self.complain(problem)
        if self._recorder and self._recorder.failure:
            self.complain(self._recorder.failure)
