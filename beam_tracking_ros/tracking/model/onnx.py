"""Runs a model's ONNX graphs. The only place that imports onnxruntime."""

import os

import numpy as np

from beam_tracking_ros.common.errors import InputError

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import
import onnxruntime

# A graph names other files only under these keys, and protobuf stores keys as plain text. The last entry
# is the operator that can run for ever.
FORBIDDEN = (b"location", b"ep_cache_context", b"\x22\x04Loop")
PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider"}


class Graph:
    """A batched network: called with named arrays, of which it takes those that it declares."""

    def __init__(self, graph: bytes, name: str, device: str = "cpu", threads: int = 1) -> None:
        if any(word in graph for word in FORBIDDEN):
            raise InputError(f"{name} is refused: its graph refers to other files or holds a loop")
        if PROVIDERS.get(device) not in onnxruntime.get_available_providers():
            raise InputError(
                f"device '{device}' is not available: use cpu, or install onnxruntime-gpu for cuda"
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # In the graph's own order, operators find their inputs still in the cache.
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED
        options.log_severity_level = 4  # failures arrive as exceptions
        options.add_session_config_entry("session.load_model_format", "ONNX")
        self._name = name
        try:
            self._session = onnxruntime.InferenceSession(graph, options, providers=[PROVIDERS[device]])
        except Exception as error:  # onnxruntime's errors share no base class
            raise InputError(f"{name} is damaged ({error}): copy or train it again") from None
        # onnxruntime goes on with the CPU when a provider cannot start, or fails later.
        if PROVIDERS[device] not in self._session.get_providers():
            raise InputError(
                f"device '{device}' did not start: check the driver, and that CUDA and cuDNN are those "
                "that onnxruntime-gpu needs, or use cpu"
            )
        self._session.disable_fallback()
        self.shapes = {each.name: tuple(each.shape[1:]) for each in self._session.get_inputs()}
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, inputs: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        try:
            results = self._session.run(self._outputs, {name: inputs[name] for name in self.shapes})
        except Exception as error:
            raise InputError(f"{self._name} cannot run on these inputs ({error})") from None
        return dict(zip(self._outputs, results, strict=True))
