"""What a Python user calls. Each name is imported on first use, so that none pays for another's libraries."""

import importlib
from typing import Any

_HOMES = {
    "LiveLink": "api.live_link",
    "convert": "api.conversion",
    "inspect": "api.conversion",
    "simulate": "api.simulation",
    "train": "api.training",
    "adapt": "api.adaptation",
    "predict": "api.prediction",
    "forecasts": "api.prediction",
    "evaluate": "api.evaluation",
    "set_up_site": "api.site_setup",
    "run": "api.running",
    "demo": "api.running",
    "animate": "api.running",
    "examples": "api.own_models",
    "own_model": "api.own_models",
    "as_tensors": "api.own_models",
    "Inputs": "evaluation.custom",
    "load_model": "tracking.model.model",
    "Policy": "tracking.policy",
    "Impairments": "evaluation.radios",
    "Airtime": "evaluation.metrics",
    "Site": "sensing.site",
    "InputError": "common.errors",
}
__all__ = [*_HOMES, "fleet"]


def __getattr__(name: str) -> Any:
    if name == "fleet":  # a group, as on the command line: it has a `train` of its own
        return importlib.import_module(f"{__name__}.fleet")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"beam_tracking_ros.{_HOMES[name]}"), name)
