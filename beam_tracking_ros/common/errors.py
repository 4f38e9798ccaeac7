"""The one error that users see, and the helpers for it that every layer shares."""

import importlib
import re
from types import ModuleType


class InputError(ValueError):
    """Bad input. The message names the file or topic, the cause and the way out."""


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the '{extra}' extra ({error}): in the checkout, run pip install '.[{extra}]'"
        ) from error


def check_limit(what: str, value: float, limit: float) -> None:
    if value > limit:
        raise InputError(f"{what}: {min(value, 1e30):,.0f} is over the limit of {limit:,.0f}")


def fault_kind(message: str) -> str:
    """A fault's message without the numbers and quoted values that differ from case to case."""
    return re.sub(r"'[^']*'|\d[\d,.]*", "", message)
