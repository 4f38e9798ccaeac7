"""The tracker node: frames and reports in, `beam_forecast` and `beam` out."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.base import Alarm, BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Mark, Receipt
from beam_tracking_ros.nodes.ros.diagnostics import PERIOD, Diagnostics, Status
from beam_tracking_ros.nodes.ros.handover import Delivery, newest_wins, unpack
from beam_tracking_ros.nodes.ros.messages import BYTES_TYPE, FRAME, RECEIPT
from beam_tracking_ros.nodes.ros.needs import announcer
from beam_tracking_ros.nodes.ros.parameters import SharedParameters, TrackerParameters
from beam_tracking_ros.nodes.ros.subscriptions import REFRESH_PERIOD, Arrival, Subscriptions
from beam_tracking_ros.nodes.tracker.served_link import ServedLink
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link, forecast_together
from beam_tracking_ros.tracking.model.card import ModelCard
from beam_tracking_ros.tracking.model.model import Model, load_model

if TYPE_CHECKING:  # most nodes start without these, and so sooner
    from beam_tracking_ros.nodes.tracker.live_adaptation import LiveSupports
    from beam_tracking_ros.nodes.tracker.model_updates import ModelUpdates

SHORTEST_TICK = 0.005  # s between two looks at whether `beam` should move on


class TrackerNode(BaseNode):
    """With `listen` it takes its frames from `fusion/frame`; else a fusion node calls `deliver`."""

    def __init__(self, listen: bool = True) -> None:
        super().__init__("tracker", (SharedParameters, TrackerParameters))
        self.model = load_model(self.settings.model, self.settings.device)
        self._signatures = [self.model.card.input_signature]  # fusion may be a few frames behind a swap
        self._links: dict[str, ServedLink] = {}
        self.on_new_model: Callable[[ModelCard], None] = lambda card: None
        self._updates: ModelUpdates | None = None
        self._supports: LiveSupports | None = None
        if self.settings.store:
            from beam_tracking_ros.nodes.tracker import model_updates

            if listen:
                self.on_new_model = announcer(self)
            self._updates = model_updates.ModelUpdates(self, self.model, self._live_links, self._use)
            self._use(self._updates.model)
        if self.settings.collect_supports:
            from beam_tracking_ros.nodes.tracker import live_adaptation as supports

            adopt = partial(setattr, self, "model")
            self._supports = supports.LiveSupports(self, self.model, self._live_links, adopt)
            self.model = self._supports.model
        self._rate = 1.0  # of the frames' clock; 0 in lockstep
        self._forecasts = 0  # since the last receipt
        self._skipped: Counter[str] = Counter()
        if not self.settings.links:
            self._served("")
        self._receipts = self.advertise(BYTES_TYPE, RECEIPT, qos(16))
        self._tick = Alarm(self, self._follow_forecasts)
        Diagnostics(self, self._statuses)
        if listen:
            inputs = Subscriptions(self, self._on_arrivals)
            inputs.add("", FRAME, (BYTES_TYPE,), FRAME)
            self.every(REFRESH_PERIOD, inputs.refresh)
        ready = f"ready: model {self.model.name}, feedback {self.settings.feedback}"
        Alarm(self, partial(self.get_logger().info, ready)).set(0)  # once the whole process is spinning

    def deliver(self, deliveries: list[Delivery]) -> None:
        """Keeps each link's order, and forecasts the frames of different links in one batch."""
        if self._updates:
            self._updates.observe(deliveries)
        if self._supports:
            self._supports.observe(deliveries)
        batch: dict[str, tuple[Observation, int]] = {}
        for name, item, arrived in deliveries:
            if isinstance(item, Report):  # it may overtake its link's batched frame, which hides it anyway
                self._on_report(name, item, serve=name not in batch)
                continue
            if name in batch or not isinstance(item, Observation):
                self._forecast(batch)
                batch = {}
            if isinstance(item, Observation):
                batch[name] = (item, arrived)
            elif isinstance(item, Mark):
                self._on_mark(item)
            elif name in self._links:
                self._links.pop(name).close()
        self._forecast(batch)

    def destroy_node(self) -> None:
        if self._updates:
            self._updates.close()
        if self._supports:
            self._supports.close()
        super().destroy_node()

    def _live_links(self) -> list[Link]:
        return [served.link for served in list(self._links.values())]  # a copy: the updater's thread asks too

    def _use(self, model: Model) -> None:
        self.model = model
        self._signatures = [model.card.input_signature, self._signatures[0]]
        self.on_new_model(model.card)
        if self._supports:
            self._supports.rebase(model)

    def _forecast(self, batch: dict[str, tuple[Observation, int]]) -> None:
        if not batch:
            return
        links = [self._served(name) for name in batch]
        results = forecast_together([each.link for each in links], [frame for frame, _ in batch.values()])
        for served, result in zip(links, results, strict=True):
            if isinstance(result, InputError):
                self.complain(result)
                continue
            served.publish(result, *batch[served.name])
            self._forecasts += 1
            if self._rate:
                served.serve(self._rate)
                self._tick.set_if_idle(max(result.step / 2 / self._rate, SHORTEST_TICK))

    def _on_report(self, name: str, report: Report, serve: bool) -> None:
        served = self._served(name)
        try:
            served.link.report(report)
        except InputError as error:
            self.complain(error)
        if serve and self._rate and served.link.policy.probing:
            served.serve(self._rate)

    def _on_mark(self, mark: Mark) -> None:
        self._rate = mark.rate
        if mark.number is None:
            self._served("").serve(0)
        else:
            self._receipts.publish(Receipt(number=mark.number, forecasts=self._forecasts).to_message())
            self._forecasts = 0

    def _follow_forecasts(self) -> None:
        for served in self._links.values() if self._rate else ():
            served.serve(self._rate)
            if served.link.latest and not served.running_out(self._rate):
                self._tick.set_if_idle(max(served.link.latest.step / 2 / self._rate, SHORTEST_TICK))

    def _served(self, name: str) -> ServedLink:
        if name not in self._links:
            self._links[name] = ServedLink(self, name, Link(self.model, self.settings.policy))
        return self._links[name]

    def _on_arrivals(self, arrivals: list[Arrival]) -> None:
        deliveries = []
        for arrival in arrivals:
            try:
                delivery = self._unpack(arrival)
                if delivery.link and delivery.link not in self._links:
                    self.resolve(f"{delivery.link}/beam")
                deliveries.append(delivery)
            except InputError as error:
                self.complain(error)
        oldest = time.time_ns() - int(self.settings.max_delay * SECOND)
        self.deliver(newest_wins(deliveries, oldest, self._skipped))

    def _unpack(self, arrival: Arrival) -> Delivery:
        for signature in self._signatures[:-1]:
            with suppress(InputError):
                return unpack(arrival.raw, signature, arrival.arrived)
        return unpack(arrival.raw, self._signatures[-1], arrival.arrived)

    def _statuses(self) -> Iterator[Status]:
        if self._updates:
            yield self._updates.status()
        if self._supports:
            yield self._supports.status()
        if not self._links:
            yield Status.of(False, self.problems, {"model": self.model.name})
        for name, served in self._links.items():
            status = served.status(self.problems, PERIOD)
            if self._skipped[name]:
                status.values["frames skipped under overload"] = self._skipped[name]
            yield status
