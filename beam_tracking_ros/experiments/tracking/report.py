"""The results as tables and a figure."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from beam_tracking_ros.evaluation.plots import draw_curves, top_k_curves
from beam_tracking_ros.evaluation.summary import FEWEST_EPISODES, TextTable, number, percent
from beam_tracking_ros.experiments.tracking.race import OURS, OWN_OUTPUTS, PAPER_TRACKER

Results = dict[str, dict[str, Any]]  # by bag
Cell = dict[str, Any]

_FIGURES = {"loss_db": "loss", "top_1": "top-1"}
_HEADER = ["", "feedback", "ms", "loss dB", "top-1 %", "ours gains, dB", "ours gains, top-1", "ours is ahead"]


def tables(results: Results) -> Iterator[TextTable]:
    for bag, own in results.items():
        for matrix, cell in own["matrices"].items():
            training, _, test = cell["episodes"]
            title = _title(bag, own, matrix)
            yield TextTable(f"{title}; {training} episodes train, {test} test", _HEADER, list(_rows(cell)))
            if curve := cell.get("learning_curve"):
                row = [PAPER_TRACKER, *map(percent, curve.values())]
                yield TextTable(
                    f"{title}: top-1 % on the validation drives", ["training episodes", *curve], [row]
                )


def verdict(gains: dict[str, Any], episodes: int) -> str:
    """Whether the 95% intervals of our gains lie above zero."""
    if episodes < FEWEST_EPISODES:
        return "too few episodes"
    bounds = {_FIGURES[name]: gain["interval"] for name, gain in gains.items() if gain}
    ahead = [name for name, (low, _) in bounds.items() if low > 0]
    behind = [name for name, (_, high) in bounds.items() if high < 0]
    text = "no" if not ahead else "yes" if len(ahead) == len(bounds) else f"in {ahead[0]} only"
    return f"{text}; behind in {' and '.join(behind)}" if behind else text


def figure(results: Results) -> Figure:
    """Top-K in each cell, and the learning curve."""
    cells = {_title(b, own, m): cell for b, own in results.items() for m, cell in own["matrices"].items()}
    drawn, rows = Figure(figsize=(12, 4.5 * (len(cells) // 2 + 1)), layout="constrained"), len(cells) // 2 + 1
    learning, *panels = (drawn.add_subplot(rows, 2, place + 1) for place in range(len(cells) + 1))
    for axes, (title, cell) in zip(panels, cells.items(), strict=True):
        blind = {
            name + ", feedback none" * (name == OURS): own for name, own in cell["scores"]["none"].items()
        }
        draw_curves(axes, top_k_curves(cell["scores"]["best"] | blind))
        axes.set(title=title.replace("$", r"\$"), xlabel="K", ylabel="best beam among the top K, %")
        if curve := cell.get("learning_curve"):
            learning.plot(list(map(int, curve)), [100 * top_1 for top_1 in curve.values()], marker="o")
            learning.set(title=axes.get_title(), xlabel="training episodes")
            learning.set(ylabel=f"{PAPER_TRACKER}, validation top-1, %")
    for axes in drawn.axes:
        axes.grid(alpha=0.25)
    return drawn


def _title(bag: str, own: dict[str, Any], matrix: str) -> str:
    shape = "x".join(map(str, own["matrices"][matrix]["shape"]))
    return f"{Path(bag).name}{' (simulated)' * own['simulated']}, {matrix} {shape}"


def _rows(cell: Cell) -> Iterator[list[str]]:
    for feedback, group in cell["scores"].items():
        for name, scores in group.items():
            now, ms = scores["horizons"][0], cell["ms"].get(PAPER_TRACKER if name == OWN_OUTPUTS else name)
            row = [name + ", ours" * (name == OURS), feedback, number(ms, 2)]
            row += [number(now["loss_db"], 2), percent(now["top_k"][0])]
            if gains := scores.get("gain"):
                row += [_gain(gains["loss_db"], 1, 2), _gain(gains["top_1"], 100, 1)]
                row.append(verdict(gains, cell["episodes"][2]))
            yield row


def _gain(gain: dict[str, Any] | None, scale: float, digits: int) -> str:
    if gain is None:
        return "-"
    mean, *bounds = (f"{scale * value:.{digits}f}" for value in (gain["mean"], *(gain["interval"] or ())))
    return f"{mean} ({' to '.join(bounds)})" if bounds else mean
