"""The base of every group of settings: frozen, finite, and strict about names."""

import difflib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from beam_tracking_ros.common.errors import InputError


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _name_the_misspelt_key(cls, values: Any) -> Any:
        if isinstance(values, dict):
            for key in values:
                if key not in cls.model_fields:
                    close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                    hint = f"did you mean '{close[0]}'?" if close else f"known: {', '.join(cls.model_fields)}"
                    raise ValueError(f"unknown setting '{key}'; {hint}")
        return values


S = TypeVar("S", bound=Settings)


def validated(kind: type[S], values: Any, source: object) -> S:
    """Build settings from plain values."""
    with first_fault_raised(source):
        return kind.model_validate(values)


@contextmanager
def first_fault_raised(source: object) -> Iterator[None]:
    """The first fault that pydantic finds becomes one line that names `source`."""
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        place = ".".join(str(part) for part in fault["loc"])
        cause = fault["msg"].removeprefix("Value error, ")
        raise InputError(": ".join(filter(None, [str(source), place, cause]))) from None
