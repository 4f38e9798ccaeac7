"""The progress of long commands: a bar on a terminal, and lines in the log elsewhere."""

import logging
from datetime import timedelta

from rich.console import Console
from rich.progress import Progress, TaskID, TimeElapsedColumn

logger = logging.getLogger(__name__)

LOG_PERIOD = 10.0  # s between two lines at least, so a short command logs none


class _LoggedProgress(Progress):
    """At most one line for each percent, so that hours of training do not fill the log."""

    def __init__(self, console: Console) -> None:
        super().__init__(console=console, disable=True, auto_refresh=False)  # so `track` calls `advance`
        self._logged: dict[TaskID, tuple[float, int]] = {}  # s elapsed, and percent

    def advance(self, task_id: TaskID, advance: float = 1) -> None:
        super().advance(task_id, advance)
        task = next(task for task in self.tasks if task.id == task_id)
        elapsed, percent = task.elapsed or 0.0, int(task.percentage)
        then, before = self._logged.get(task_id, (0.0, -1))
        if task.visible and elapsed - then >= LOG_PERIOD and percent > before:
            self._logged[task_id] = elapsed, percent
            logger.info("%s: %d%% after %s", task.description, percent, timedelta(seconds=round(elapsed)))


def progress_bar() -> Progress:
    """It writes to standard error, so that a pipe stays clean."""
    console = Console(stderr=True)
    if not console.is_terminal:
        return _LoggedProgress(console)
    return Progress(*Progress.get_default_columns(), TimeElapsedColumn(), console=console, transient=True)
