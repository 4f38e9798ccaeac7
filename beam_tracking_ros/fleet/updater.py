"""Follows a channel from a thread of its own, and offers each new model once it is verified and has run."""

import logging
import queue
import threading
from collections.abc import Callable

from beam_tracking_ros.adaptation.carry_over import with_own_supports
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet.channels import runnable
from beam_tracking_ros.fleet.credentials import scrubbed
from beam_tracking_ros.fleet.edge import Edge, Release
from beam_tracking_ros.fleet.store import StoreError, explained
from beam_tracking_ros.tracking.model.model import Model

logger = logging.getLogger(__name__)

RETRY_POLLS = 10  # before a refused model is downloaded again


class Updater:
    """`own` is the model that the vehicle was given: the last resort, which holds its site's supports."""

    def __init__(self, edge: Edge, own: Model, device: str = "cpu") -> None:
        self._edge, self.own, self._device = edge, own, device
        self.problem: str | None = None  # of the last poll
        self._in_use: str | None = None  # a pointer's name
        self._tried, self._polls = "", 0  # the last pointer that was fetched, and the polls since
        self._unsaved: Release | None = None
        self._refusal: str | None = None
        self._requests: queue.SimpleQueue[str] = queue.SimpleQueue()

    def from_cache(self, check: Callable[[Model], object]) -> Model:
        """The model to start with. `check` raises InputError for one that does not fit."""
        model, self._in_use = self._cached(check)
        return model

    def start(self, period: float, adopt: Callable[[Model], None]) -> None:
        """`adopt` is called in the thread. It returns once the model serves, or raises InputError."""
        # A daemon, since a request to a dead store must not hold up the end of the process.
        threading.Thread(target=self._run, args=(period, adopt), name="model updates", daemon=True).start()

    def stop(self) -> None:
        self._requests.put("stop")

    def request_rollback(self) -> bool:
        """Go back one model without the store. False if the vehicle's own is in use."""
        if self._in_use is not None:
            self._requests.put("roll back")
        return self._in_use is not None

    def poll(self, adopt: Callable[[Model], None]) -> None:
        name = self._edge.newest_name()
        if name is None or name in (self._in_use, *self._edge.declined()):
            self._save()
            return
        if name != self._tried:
            self._tried, self._polls = name, 0
        self._polls += 1
        if self._polls > 1 and self._polls % RETRY_POLLS and self._refusal:
            raise InputError(self._refusal)
        self._refusal = None
        try:
            release = self._edge.fetch(name)
            with explained("refused: "):
                adopt(self._prepared(release))
        except InputError as error:
            self._refusal = None if isinstance(error, StoreError) else str(error)
            raise
        self._in_use, self._unsaved = name, release
        self._save()

    def roll_back(self, adopt: Callable[[Model], None]) -> None:
        """It holds until something newer is published."""
        if self._in_use is not None:
            self._edge.decline(self._in_use)
            model, name = self._cached(adopt)
            if name is None:
                adopt(model)
            self._in_use = name

    def _run(self, period: float, adopt: Callable[[Model], None]) -> None:
        request = "poll"
        while request != "stop":
            try:
                (self.poll if request == "poll" else self.roll_back)(adopt)
            except Exception as error:  # whatever the store holds, the node runs on and polls again
                self.problem = scrubbed(str(error) if isinstance(error, InputError) else repr(error))
            try:
                request = self._requests.get(timeout=period)
            except queue.Empty:
                request = "poll"

    def _save(self) -> None:
        """A cache that cannot be written stays a problem, and is tried again at every poll."""
        if self._unsaved is not None:
            self._edge.accept(self._unsaved)
        self._unsaved = self.problem = None

    def _cached(self, check: Callable[[Model], object]) -> tuple[Model, str | None]:
        for release in self._edge.cached():
            try:
                check(model := self._prepared(release))
                return model, release.pointer.name
            except InputError as error:
                logger.warning("The cached model is not used: %s", error)
        return self.own, None

    def _prepared(self, release: Release) -> Model:
        model = runnable(release.content, release.name, self._device)
        return with_own_supports(model, self.own, self._device)
