"""Reads the model that a `set_parameters` request names in another thread, while the slots go on."""

import sys
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import rclpy.task
from rcl_interfaces.srv import SetParameters
from rclpy.callback_groups import MutuallyExclusiveCallbackGroup
from rclpy.qos import qos_profile_parameters

from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.tracking.model.model import Model, load_model

# s that a slot waits for the interpreter each time that it comes back from NumPy or onnxruntime.
# Python's 5 ms would add up to many times a slot's own cost while another thread loads a model.
SWITCH_INTERVAL = 0.0002


class ModelLoader:
    """rclpy wants a parameter's verdict at once, so the service first waits for the model."""

    def __init__(self, node: BaseNode) -> None:
        self._node = node
        self._worker = ThreadPoolExecutor(1)
        self._loaded: dict[str, Future[Model]] = {}
        service = next(each for each in node.services if each.srv_type is SetParameters)
        self._set_parameters = service.callback
        node.destroy_service(service)
        # In a group of its own, or the node's other callbacks would wait with it.
        node.create_service(
            SetParameters, "~/set_parameters", self._on_request,
            qos_profile=qos_profile_parameters, callback_group=MutuallyExclusiveCallbackGroup(),
        )  # fmt: skip

    def model(self, name: str) -> Model:
        """Raises InputError. Only `set_parameters_atomically` finds the model not loaded yet."""
        return (self._loaded.get(name) or self._load(name)).result()

    def _load(self, name: str) -> "Future[Model]":
        sys.setswitchinterval(SWITCH_INTERVAL)
        return self._worker.submit(load_model, name, self._node.settings.device)

    async def _on_request(self, request: SetParameters.Request, response: SetParameters.Response) -> Any:
        for name in [each.value.string_value for each in request.parameters if each.name == "model"]:
            self._loaded[name] = self._load(name)
            await self._end_of(self._loaded[name])
        try:
            return self._set_parameters(request, response)
        finally:
            self._loaded.clear()

    def _end_of(self, loading: "Future[Model]") -> rclpy.task.Future:
        """The executor can wait only for its own kind of future."""
        ended = rclpy.task.Future(executor=self._node.executor)
        loading.add_done_callback(ended.set_result)
        return ended
