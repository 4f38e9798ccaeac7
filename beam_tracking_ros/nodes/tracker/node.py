"""The tracker node: frames and reports in; `beam_forecast`, `beam` and `link_state` out."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

from std_srvs.srv import Trigger

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.nodes.ros.base import Alarm, BaseNode, qos
from beam_tracking_ros.nodes.ros.cues import Mark, Receipt
from beam_tracking_ros.nodes.ros.diagnostics import Diagnostics, Status
from beam_tracking_ros.nodes.ros.handover import Delivery, newest_wins, unpack
from beam_tracking_ros.nodes.ros.messages import BYTES_TYPE, FRAME, RECEIPT
from beam_tracking_ros.nodes.ros.needs import Needs, announcer
from beam_tracking_ros.nodes.ros.parameters import Parameters, SharedParameters, TrackerParameters
from beam_tracking_ros.nodes.ros.subscriptions import REFRESH_PERIOD, Arrival, Subscriptions
from beam_tracking_ros.nodes.tracker.link_reporter import STATE_PERIOD
from beam_tracking_ros.nodes.tracker.memory_file import MemoryFile
from beam_tracking_ros.nodes.tracker.model_fit import ModelFit
from beam_tracking_ros.nodes.tracker.model_loader import ModelLoader
from beam_tracking_ros.nodes.tracker.served_link import ServedLink, with_views_for
from beam_tracking_ros.nodes.tracker.slot_pacer import SlotStart
from beam_tracking_ros.sensing.readings import SECOND, Candidates, OwnPrior, Report
from beam_tracking_ros.tracking.batches import Steps, run_alone, run_together
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.model.model import Model, load_model
from beam_tracking_ros.tracking.policy import Policy

if TYPE_CHECKING:  # most nodes start without these, and so sooner
    from beam_tracking_ros.nodes.tracker.live_adaptation import LiveSupports
    from beam_tracking_ros.nodes.tracker.model_updates import ModelUpdates

SHORTEST_TICK = 0.005  # s between two looks at whether `beam` should move on


class TrackerNode(BaseNode):
    """With `listen` it takes its frames from `fusion/frame`.

    Else a fusion node calls `deliver`, and reads `needs` for how to prepare them.
    """

    def __init__(self, listen: bool = True) -> None:
        super().__init__("tracker", (SharedParameters, TrackerParameters), ("model", *Policy.model_fields))
        settings = self.settings
        self.model = load_model(settings.model, settings.device)
        self._signatures = [self.model.card.input_signature]  # fusion may be a few frames behind a swap
        self._links: dict[str, ServedLink] = {}
        self._memory = (
            MemoryFile(self, Path(settings.memory_file).expanduser()) if settings.memory_file else None
        )
        self._memories = self._memory.memories if self._memory else SiteMemories()
        self._fit, self._loader = ModelFit(settings.full_site()), ModelLoader(self)
        self._announce = announcer(self)
        self._updates: ModelUpdates | None = None
        self._supports: LiveSupports | None = None
        if settings.store:
            from beam_tracking_ros.nodes.tracker import model_updates

            self._updates = model_updates.ModelUpdates(self, self.model, self._fit, self._change_model)
            self._use(self._updates.model)
        if settings.collect_supports:
            from beam_tracking_ros.nodes.tracker import live_adaptation

            self._supports = live_adaptation.LiveSupports(self, self.model, self._use)
        if self._supports or self._memory:
            self.create_service(Trigger, "~/save_supports", self._on_save)
            self.create_service(Trigger, "~/clear_supports", self._on_clear)
        self._use(self._supports.model if self._supports else self.model)

        self._rate = 1.0  # of the frames' clock; 0 in lockstep
        self._forecasts = 0  # since the last receipt
        self._skipped: Counter[str] = Counter()
        if not settings.links:
            self._served("")
        self._receipts = self.advertise(BYTES_TYPE, RECEIPT, qos(16))
        self._tick = Alarm(self, self._move_beams_on)
        self.every(STATE_PERIOD, self._look_after_links)
        Diagnostics(self, self._statuses)
        if listen:
            inputs = Subscriptions(self, self._on_arrivals)
            inputs.add("", FRAME, (BYTES_TYPE,), FRAME)
            self.every(REFRESH_PERIOD, inputs.refresh)
        ready = f"ready: model {self.model.name}, feedback {settings.feedback}"
        Alarm(self, partial(self.get_logger().info, ready)).set(0)  # once the whole process is spinning

    def deliver(self, deliveries: list[Delivery]) -> None:
        """Keeps each link's order. The links of one batch share their networks' calls."""
        self._fit.observe(deliveries)
        if self._supports:
            self._supports.observe(deliveries)
        if self._memory and deliveries:
            self._memory.note_change()
        for _, run in groupby(deliveries, lambda each: isinstance(each.item, Mark)):
            by_link = defaultdict(list)
            for each in run:
                if isinstance(each.item, Mark):
                    self._on_mark(each.item, each.arrived)
                else:
                    by_link[each.link].append(each)
            run_together(map(self._follow, by_link.values()))

    def apply_settings(self, settings: Parameters, changed: set[str]) -> None:
        model = self._loader.model(settings.model) if "model" in changed else None
        if model is not None:
            self._fit.check(model, self.model)
        self.settings = settings
        for served in self._links.values():
            served.link.policy = settings.policy
        if model is None:
            self._tell_needs()
            return
        if self._updates:
            self._updates.replace_own(model)
        self._change_model(model)

    def destroy_node(self) -> None:
        for part in (self._updates, self._supports, self._memory):
            if part:
                part.close()
        super().destroy_node()

    def _change_model(self, model: Model) -> None:
        self._use(model)
        if self._supports:
            self._supports.rebase(model)
        self.get_logger().info(f"now serving model {model.name}")

    def _use(self, model: Model) -> None:
        self.model = model
        if (signature := model.card.input_signature) != self._signatures[0]:
            self._signatures = [signature, self._signatures[0]]
        for served in self._links.values():
            served.use(model)
        self._tell_needs()

    def _tell_needs(self) -> None:
        self.needs = Needs.of(self.model.card, self.settings.policy)
        self._announce(self.needs)

    def _follow(self, deliveries: list[Delivery]) -> Steps[None]:
        """Of one link. Of a backlog of reports, only the newest can begin a slot."""
        newest = next(
            (each.item for each in reversed(deliveries) if not isinstance(each.item, Candidates | OwnPrior)),
            None,
        )
        for name, item, arrived in deliveries:
            if isinstance(item, Observation):
                self._served(name).observe(item, arrived)
                yield from self._advance(self._links[name], arrived)
            elif isinstance(item, Report):
                self._served(name).report(item, arrived)
                if item is newest:
                    yield from self._advance(self._links[name], arrived)
            elif isinstance(item, Candidates | OwnPrior):
                try:
                    self._served(name).link.see(item)
                except InputError as error:
                    self.complain(error)
            elif name in self._links:
                self._links.pop(name).close()

    def _advance(self, served: ServedLink, now: int) -> Steps[None]:
        if self._rate:
            yield from served.advance(now)
            self._plan_tick(served)

    def _look_after_links(self) -> None:
        """Also while nothing arrives: a frame may be waiting for a radio that has died."""
        run_together([self._advance(served, time.time_ns()) for served in self._links.values()])
        for served in self._links.values():
            if served.reporter.has_listeners:
                served.tell_state()

    def _move_beams_on(self) -> None:
        for served in self._links.values() if self._rate else ():
            served.serve()
            self._plan_tick(served)

    def _plan_tick(self, served: ServedLink) -> None:
        if (seconds := served.moves_on_in) is not None:
            self._tick.set_if_idle(max(seconds, SHORTEST_TICK))

    def _on_mark(self, mark: Mark, arrived: int) -> None:
        self._rate = mark.rate
        for served in self._links.values():
            served.set_rate(mark.rate)
        if mark.action == "restart":
            self._served("").link = self._new_link()
        elif mark.action == "decide":
            self._forecasts += run_alone(self._served("").begin(SlotStart(mark.number, mark.number, arrived)))
        elif mark.action == "revise":
            run_alone(self._served("").revise())
        elif mark.action == "serve":
            self._served("").serve(mark.number if mark.number >= 0 else None)
        else:
            self._receipts.publish(Receipt(number=mark.number, forecasts=self._forecasts).to_message())
            self._forecasts = 0

    def _on_save(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        saved, messages = zip(*(part.save() for part in (self._supports, self._memory) if part), strict=True)
        response.success, response.message = all(saved), "; ".join(messages)
        return response

    def _on_clear(self, request: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._memories.forget()
        if self._supports:
            self._supports.clear()
        return self._on_save(request, response)

    def _new_link(self) -> Link:
        return Link(self.model, self.settings.policy, self._memories)

    def _served(self, name: str) -> ServedLink:
        if name not in self._links:
            self._links[name] = ServedLink(self, name, self._new_link(), self._rate)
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
        delivery = unpack(arrival.raw, self._signatures[-1], arrival.arrived)
        if len(self._signatures) > 1 and isinstance(delivery.item, Observation):
            return delivery._replace(item=with_views_for(self.model, delivery.item))
        return delivery

    def _statuses(self) -> Iterator[Status]:
        for part in (self._updates, self._supports, self._memory):
            if part:
                yield part.status()
        if not self._links:
            yield Status.of(False, self.problems, {"model": self.model.name})
        for name, served in self._links.items():
            served.tell_state(always=False)
            status = served.reporter.diagnose(served.link, self.problems)
            if self._skipped[name]:
                status.values["frames skipped under overload"] = self._skipped[name]
            yield status
