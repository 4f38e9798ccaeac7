"""Prints evaluation results."""

from typing import Any

from rich import box, table
from rich.console import Console

from beam_tracking_ros.evaluation.summary import (
    TextTable,
    certainty,
    headline,
    notes,
    overview,
    radio_tables,
    verdicts,
)


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)  # names of files stay text
    if not console.is_terminal:
        console.width = 160
    return console


def print_table(content: TextTable) -> None:
    drawn = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, name in enumerate(content.header):
        drawn.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in content.rows:
        drawn.add_row(*row)
    _console().print(f"\n{content.title}", drawn)


def print_results(results: dict[str, Any]) -> None:
    print(headline(results))
    for content in (*radio_tables(results), overview(results)):
        print_table(content)
    print("", *notes(results), "", *verdicts(results), certainty(results), sep="\n")
