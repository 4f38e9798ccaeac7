"""Prints evaluation results."""

from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from beam_tracking_ros.evaluation.summary import headline, tables, verdicts


def print_results(results: dict[str, Any]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)  # names of files stay text
    if not console.is_terminal:
        console.width = 160
    console.print(headline(results))
    for title, header, rows in tables(results):
        table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
        for index, name in enumerate(header):
            table.add_column(name, justify="right" if index else "left", overflow="fold")
        for row in rows:
            table.add_row(*row)
        console.print()
        console.print(table)
    console.print()
    for verdict in verdicts(results):
        console.print(verdict)
    for name, scores in results["models"].items():
        if (share := scores["link"]["mismatch_share"]) > 0.1:
            console.print(
                f"\n{name} reports a site mismatch in {share:.0%} of frames: `beamtrack adapt` or train it here"
            )
