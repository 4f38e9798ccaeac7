"""The progress bar of long commands."""

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn


def progress_bar() -> Progress:
    """A bar on standard error that shows only on a terminal, so that pipes and logs stay clean."""
    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
