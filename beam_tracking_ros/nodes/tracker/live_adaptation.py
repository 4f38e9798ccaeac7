"""Lets the running tracker adapt itself from the sweeps that it sees. Slow work happens in another thread."""

import math
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from beam_tracking_ros.adaptation.support_set import Snapshot, SupportSet
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.fleet.edge import state_folder
from beam_tracking_ros.nodes.ros.base import BaseNode
from beam_tracking_ros.nodes.ros.diagnostics import Status
from beam_tracking_ros.nodes.ros.handover import Delivery
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.model.model import Model

LOOK_PERIOD = 0.25  # s


class LiveSupports:
    """`use` is called with each adapted model, which is to serve from then on."""

    def __init__(self, node: BaseNode, model: Model, use: Callable[[Model], None]) -> None:
        settings = node.settings
        self._node, self._use = node, use
        own = Path(settings.model).expanduser()
        folder = own.parent if own.is_file() else state_folder()  # a shipped model's is the package's
        self._path = Path(settings.supports_file or folder / f"{own.name}.supports").expanduser()
        self._set, self.model = SupportSet(model, settings.shots), model
        if self._path.exists():
            self._restore()
        self._worker = ThreadPoolExecutor(1)  # one, so that saves land in their order
        self._pending: Future[Model] | None = None
        self._handled, self._due = self._set.changes, 0.0
        self._unsaved: str | None = None
        node.every(LOOK_PERIOD, self._look)

    def observe(self, deliveries: Iterable[Delivery]) -> None:
        for link, item, _ in deliveries:
            if item is None or isinstance(item, Observation | Report):
                self._set.see(link, item)

    def rebase(self, model: Model) -> None:
        """The links have been given another model: adapt that one from now on."""
        self.model, self._pending = model, None
        try:
            self._set = self._set.for_model(model, self._node.settings.shots)
        except InputError as error:
            self._node.complain(f"supports: {error}")
            self._due = math.inf  # adapting the earlier model would bring it back
        else:
            self._handled, self._due = 0, 0.0

    def status(self) -> Status:
        values: dict[str, object] = {"supports": len(self._set), "beams with a support": self._set.beams}
        values |= {"adapted": self.model is not self._set.model, "file": str(self._path)}
        return Status.of_part(self._unsaved, values, "supports")

    def save(self) -> tuple[bool, str]:
        """Whether it worked, and what to tell the user."""
        saved = self._worker.submit(self._save, self._set.snapshot()).result()
        return saved, self._unsaved or f"{len(self._set)} supports are in {self._path}"

    def clear(self) -> None:
        self._set.clear()
        self._pending, self._handled = None, self._set.changes
        self._serve(self.model if math.isinf(self._due) else self._set.model)

    def close(self) -> None:
        if self._set.changes != self._handled:
            self._worker.submit(self._save, self._set.snapshot())
        self._worker.shutdown()

    def _restore(self) -> None:
        try:
            self._set.load(self._path)
        except InputError as error:
            if not self._node.settings.store:
                raise
            # An update may have changed the model's inputs, and nobody is there to move the file.
            aside = self._path.rename(f"{self._path}.{time.time_ns()}.old")
            self._node.complain(f"supports: starting afresh, and keeping the old ones in {aside} ({error})")
        else:
            self.model = self._adapted(self._set.snapshot(), with_memory=True)

    def _look(self) -> None:
        if self._pending is not None and self._pending.done():
            pending, self._pending = self._pending, None
            try:
                self._serve(pending.result())
            except (InputError, OSError) as error:
                self._node.complain(f"supports: {error}")
        if self._pending is None and self._set.changes != self._handled and time.monotonic() >= self._due:
            self._handled, self._due = self._set.changes, time.monotonic() + self._node.settings.adapt_period
            snapshot = self._set.snapshot()
            self._worker.submit(self._save, snapshot)
            self._pending = self._worker.submit(self._adapted, snapshot)

    def _adapted(self, snapshot: Snapshot, with_memory: bool = False) -> Model:
        """The running links have learnt from the same sweeps and from more, so their site memory stays."""
        file = snapshot.adapted(self._path)
        if file is not None and not with_memory:
            file = replace(
                file, arrays={name: a for name, a in file.arrays.items() if "/memory/" not in name}
            )
        return (
            snapshot.model if file is None else Model(file, snapshot.model.name, self._node.settings.device)
        )

    def _serve(self, model: Model) -> None:
        if model is not self.model:
            self.model = model
            self._use(model)

    def _save(self, snapshot: Snapshot) -> bool:
        """A full or read-only disk must not stop the adapting."""
        try:
            snapshot.save(self._path)
            self._unsaved = None
        except (InputError, OSError) as error:
            self._unsaved = f"cannot write {self._path} ({error}): set supports_file"
            self._node.get_logger().warning(self._unsaved, throttle_duration_sec=60)
        return self._unsaved is None
