"""Compresses and writes in a thread of its own, so that a forecast does not wait for the disk."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress

QUEUED_JOBS = 64
TIDY_PERIOD = 1.0  # s


class WriterThread:
    """Runs jobs in their order. `tidy` runs after each, and every `TIDY_PERIOD` while there is none."""

    def __init__(self, name: str, tidy: Callable[[], object] = lambda: None) -> None:
        self.failure: Exception | None = None  # the latest
        self._tidy = tidy
        self._jobs: queue.Queue[Callable[[], object] | None] = queue.Queue(QUEUED_JOBS)
        self._thread = threading.Thread(target=self._work, name=name, daemon=True)
        self._thread.start()

    def submit(self, job: Callable[[], object], wait: bool = True) -> bool:
        """False if the queue is full and the caller cannot wait."""
        with suppress(queue.Full):
            self._jobs.put(job, wait)
            return True
        return False

    def close(self, last_job: Callable[[], object]) -> None:
        """Returns once every job is done."""
        self._jobs.put(last_job)
        self._jobs.put(None)
        self._thread.join()

    def _work(self) -> None:
        while True:
            with suppress(queue.Empty):
                if (job := self._jobs.get(timeout=TIDY_PERIOD)) is None:
                    return
                self._attempt(job)
            self._attempt(self._tidy)

    def _attempt(self, job: Callable[[], object]) -> None:
        try:
            job()
        except Exception as error:  # were the thread to die, the node would hang on the full queue
            self.failure = error
