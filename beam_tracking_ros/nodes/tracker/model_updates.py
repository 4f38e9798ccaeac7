"""Swaps the tracker node's model between two frames. All slow work happens in the updater's thread."""

import queue
import sys
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from statistics import mode

import numpy as np
from std_srvs.srv import Trigger

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet.edge import Edge
from beam_tracking_ros.fleet.updater import Updater
from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.nodes.ros.diagnostics import Status
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.model.model import Model, shipped_models

# s that a frame waits for the interpreter each time that it comes back from NumPy or onnxruntime.
# Python's 5 ms would add up to many times a frame's own cost while the updater works.
SWITCH_INTERVAL = 0.0002
COUNTED_REPORTS = 16  # so that one malformed report does not decide the radio's size


class ModelUpdates:
    """`links` gives the links being served. `on_swap` is called once they all have the new model."""

    def __init__(
        self, node: BaseNode, own: Model, links: Callable[[], list[Link]], on_swap: Callable[[Model], None]
    ) -> None:
        settings = node.settings
        self._node, self._links, self._on_swap = node, links, on_swap
        self._site = settings.full_site()
        self._report_sizes: deque[int] = deque(maxlen=COUNTED_REPORTS)
        self._offers: queue.SimpleQueue[tuple[Model, dict[Link, Link], Future[None]]] = queue.SimpleQueue()
        self._logged: str | None = None
        edge = Edge(settings.store, settings.public_key, settings.channel, settings.cache or None)
        self._updater = Updater(edge, own, settings.device)
        self.model = self._updater.from_cache(self._check_radio)
        self._wake = node.create_guard_condition(self._swap)
        node.create_service(Trigger, "~/rollback", self._on_rollback)

        sys.setswitchinterval(SWITCH_INTERVAL)
        self._updater.start(settings.poll_period, self._adopt)

    def close(self) -> None:
        self._updater.stop()

    def observe(self, deliveries: Iterable[Delivery]) -> None:
        """Learn what radio this is, even while the model in use cannot serve it."""
        for _, item, _ in deliveries:
            if isinstance(item, Observation):
                self._site = item.site
            elif isinstance(item, Report):
                self._report_sizes.append(len(item.powers))

    def status(self) -> Status:
        """A problem is logged once: a vehicle may be out of reach for days."""
        if (problem := self._updater.problem) not in (None, self._logged):
            self._node.get_logger().warning(f"model updates: {problem}")
        self._logged = problem
        return Status.of(True, [problem] if problem else [], {"model": self.model.name}, "model updates")

    def _check_radio(self, model: Model) -> None:
        sizes, theirs = list(self._report_sizes), model.card.codebook
        assert theirs is not None
        model.codebook_at(self._site, mode(sizes) if sizes else None)
        if (stated := self._site.codebook) and stated.kind != "indexed" and not stated.same_beams(theirs):
            raise InputError(
                f"{model.name} is for another codebook: its beams are not those of site.codebook"
            )

    def _check_successor(self, model: Model) -> None:
        """Where the site does not say what its beams are, the model in use does, unless it is a stand-in."""
        ours, theirs, sizes = self.model.card.codebook, model.card.codebook, list(self._report_sizes)
        stated = self._site.codebook
        if ours is None or theirs is None or self.model.name in shipped_models():
            return
        if (stated and stated.kind != "indexed") or (sizes and mode(sizes) != ours.size):
            return
        if not (ours.same_beams(theirs) and np.array_equal(ours.ranks, theirs.ranks)):
            raise InputError(
                f"{model.name} is for another codebook than {self.model.name}: "
                "set site.codebook if the radio has changed"
            )

    def _adopt(self, model: Model) -> None:
        """In the updater's thread."""
        if model.trained and model is not self._updater.own:
            self._check_radio(model)
            self._check_successor(model)
        done: Future[None] = Future()
        self._offers.put((model, {link: link.understudy(model) for link in self._links()}, done))
        self._wake.trigger()
        done.result()

    def _swap(self) -> None:
        while not self._offers.empty():
            model, understudies, done = self._offers.get()
            try:
                successors = {link: link.understudy(model, understudies.get(link)) for link in self._links()}
            except InputError as error:
                done.set_exception(error)
                continue
            for link, successor in successors.items():
                link.swap(model, successor)
            self.model = model
            self._on_swap(model)
            self._node.get_logger().info(f"now serving model {model.name}")
            done.set_result(None)

    def _on_rollback(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = self._updater.request_rollback()
        response.message = "rolling back" if response.success else "no model from the store is in use"
        return response
