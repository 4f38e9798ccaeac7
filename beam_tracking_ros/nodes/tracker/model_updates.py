"""Swaps the tracker node's model between two slots. All slow work happens in the updater's thread."""

import queue
import sys
from collections.abc import Callable
from concurrent.futures import Future

from std_srvs.srv import Trigger

from beam_tracking_ros.fleet.edge import Edge
from beam_tracking_ros.fleet.updater import Updater
from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.nodes.ros.diagnostics import Status
from beam_tracking_ros.nodes.tracker.model_fit import ModelFit
from beam_tracking_ros.nodes.tracker.model_loader import SWITCH_INTERVAL
from beam_tracking_ros.tracking.model.model import Model, general_model


class ModelUpdates:
    """`use` is called in the executor's thread, with each model that is to serve from then on."""

    def __init__(self, node: BaseNode, own: Model, fit: ModelFit, use: Callable[[Model], None]) -> None:
        settings = node.settings
        self._node, self._fit, self._use = node, fit, use
        self._offers: queue.SimpleQueue[tuple[Model, Future[None]]] = queue.SimpleQueue()
        self._logged: str | None = None
        edge = Edge(settings.store, settings.public_key, settings.channel, settings.cache or None)
        self._updater = Updater(edge, own, settings.device)
        # A cached model was accepted once, so `own` has no say on its beams.
        any_beams = general_model(settings.device)
        self.model = self._updater.from_cache(lambda model: fit.check_unattended(model, any_beams))
        self._wake = node.create_guard_condition(self._swap)
        node.create_service(Trigger, "~/rollback", self._on_rollback)

        sys.setswitchinterval(SWITCH_INTERVAL)
        self._updater.start(settings.poll_period, self._adopt)

    def close(self) -> None:
        self._updater.stop()

    def replace_own(self, model: Model) -> None:
        """The user has chosen this model. It serves until a newer one is published."""
        self.model = self._updater.own = model

    def status(self) -> Status:
        """A problem is logged once: a vehicle may be out of reach for days."""
        if (problem := self._updater.problem) not in (None, self._logged):
            self._node.get_logger().warning(f"model updates: {problem}")
        self._logged = problem
        return Status.of_part(problem, {"model": self.model.name}, "model updates")

    def _adopt(self, model: Model) -> None:
        """In the updater's thread."""
        if model is not self._updater.own:
            self._fit.check_unattended(model, self.model)
        done: Future[None] = Future()
        self._offers.put((model, done))
        self._wake.trigger()
        done.result()

    def _swap(self) -> None:
        while not self._offers.empty():
            self.model, done = self._offers.get()
            self._use(self.model)
            done.set_result(None)

    def _on_rollback(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        response.success = self._updater.request_rollback()
        response.message = "rolling back" if response.success else "no model from the store is in use"
        return response
