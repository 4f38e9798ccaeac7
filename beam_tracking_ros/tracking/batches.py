"""Lets many links share each call of a network, which costs little more for thirty rows than for one.

A link's slot is written as a generator: it yields each costly `Call` and is sent the result. The code so
reads as for one link, and the same code runs alone or beside others.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from beam_tracking_ros.common.errors import InputError

Result = TypeVar("Result")


class Call(NamedTuple):
    """`arguments` and the result are arrays of one row, or tuples and dictionaries of such."""

    kind: Hashable  # calls of one kind may be joined, and any one's function then serves them all
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


Steps = Generator[Call, Any, Result]


def run_alone(steps: Steps[Result]) -> Result:
    try:
        call = next(steps)
        while True:
            call = _resumed(steps, *_results([call]))
    except StopIteration as end:
        return end.value


def run_together(jobs: Iterable[Steps[Any]]) -> None:
    """A call that fails raises its InputError inside each job that made it."""
    waiting: defaultdict[Hashable, list[tuple[Steps[Any], Call]]] = defaultdict(list)

    def resume(job: Steps[Any], result: Any) -> None:
        try:
            call = _resumed(job, result)
        except StopIteration:
            return
        waiting[call.kind].append((job, call))

    for job in jobs:
        resume(job, None)
    while waiting:
        # The largest group goes first, so that jobs which are out of step catch up with the others.
        group = waiting.pop(max(waiting, key=lambda kind: len(waiting[kind])))
        for (job, _), result in zip(group, _results([call for _, call in group]), strict=True):
            resume(job, result)


def _resumed(job: Steps[Any], result: Any) -> Call:
    return job.throw(result) if isinstance(result, InputError) else job.send(result)


def _results(calls: list[Call]) -> list[Any]:
    try:
        if len(calls) == 1:
            return [calls[0].function(*calls[0].arguments)]
        return _rows(calls[0].function(*joined([call.arguments for call in calls])))
    except InputError as error:
        return [error] * len(calls)


def joined(items: Any) -> Any:
    """Arrays, or like tuples and dictionaries of them, as one with all their rows."""
    first = items[0]
    if isinstance(first, dict):
        return {name: joined([item[name] for item in items]) for name in first}
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(map(joined, zip(*items, strict=True)))
    return np.concatenate(items)


def _rows(whole: Any) -> list[Any]:
    if isinstance(whole, tuple):
        return list(map(getattr(whole, "_make", tuple), zip(*map(_rows, whole), strict=True)))
    return list(whole[:, None])
