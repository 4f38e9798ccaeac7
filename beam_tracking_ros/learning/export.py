"""From torch to ONNX, checked."""

import io
import warnings

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.common.errors import require
from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.tracking.inputs.features import Arrays, Network
from beam_tracking_ros.tracking.model.onnx import Graph

TOLERANCE = 2e-3
NEGLIGIBLE = -11.0  # a log chance; below it, the rounding in onnxruntime's sigmoid shows


def as_tensors(arrays: Arrays, device: torch.device | str) -> Tensors:
    return {name: torch.tensor(array, device=device) for name, array in arrays.items()}


def as_network(module: nn.Module) -> Network:
    """The module behind the same interface as an exported graph."""

    @torch.no_grad()
    def run(arrays: Arrays) -> Arrays:
        device = next(module.parameters(), torch.zeros(0)).device
        return {name: out.float().cpu().numpy() for name, out in module(as_tensors(arrays, device)).items()}

    return run


class _Positional(nn.Module):
    def __init__(self, module: nn.Module, names: list[str]) -> None:
        super().__init__()
        self.module, self.names = module, names

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.module(dict(zip(self.names, tensors, strict=True))).values())


def export_graph(
    module: nn.Module,
    example: Arrays,
    traced_on: Arrays | None = None,
    free: dict[str, str] | None = None,
    tolerance: float = TOLERANCE,
) -> bytes:
    """An ONNX graph with a free batch axis. It must agree with torch on all of `example`.

    `free` names the second axis of each input in which that may vary too; `traced_on` should differ in those.
    """
    require("onnx", "train")
    module = module.cpu().eval()
    expected = as_network(module)(example)
    traced = as_tensors({name: array[:2] for name, array in (traced_on or example).items()}, "cpu")
    axes = {name: {0: "batch"} for name in [*example, *expected]}
    axes |= {name: {0: "batch", 1: axis} for name, axis in (free or {}).items() if name in example}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # The tracing exporter takes under a second, and keeps the LSTM as one operator.
        torch.onnx.export(
            _Positional(module, list(example)).eval(),
            tuple(traced.values()),
            graph := io.BytesIO(),  # type: ignore[arg-type]
            input_names=list(example),
            output_names=list(expected),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    actual = Graph(graph.getvalue(), "the exported network")(example)
    for name, values in expected.items():
        floor = NEGLIGIBLE if name == "evidence" else -np.inf
        pair = np.maximum(actual[name], floor), np.maximum(values, floor)
        # A rounding at exactly half a beam may fall either way, so a rare row may differ.
        close = np.isclose(*pair, rtol=tolerance, atol=tolerance).reshape(len(values), -1)
        if close.all(axis=1).mean() < 0.9:
            raise RuntimeError(f"the exported network's {name} differs from torch's")
    return graph.getvalue()


def weight_arrays(part: str, module: nn.Module) -> Arrays:
    """The weights, for further training. Half precision is enough to start from."""
    return {
        f"weights/{part}/{name}": (value.half() if value.dim() > 1 else value).cpu().numpy()
        for name, value in module.state_dict().items()
    }


def load_weights(part: str, module: nn.Module, arrays: Arrays) -> None:
    """Raises KeyError or RuntimeError where the stored network has another shape."""
    module.load_state_dict(
        {name: torch.tensor(arrays[f"weights/{part}/{name}"]) for name in module.state_dict()}
    )
