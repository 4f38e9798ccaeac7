"""The few-shot experiment's results as tables and plots."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from beam_tracking_ros.common.outputs import SIGNATURE, whole_output
from beam_tracking_ros.evaluation.summary import TextTable, number, percent

Results = dict[str, Any]

SHOTS = ("1-shot", "5-shot")
TOPS = ("top_1", "top_2", "top_3")
TITLES = {
    "protocol": "Trained on odd codewords, tested on even ones",
    "sensors": "Each sensor alone against fusion",
    "modules": "Modules of paper-few-shot",
    "shares": "Top-1 by the share of episodes that train",
}


def source(results: Results) -> str:
    return f"{'simulated' if results['simulated'] else 'recorded'} data, {results['frames']:,} frames"


def tables(results: Results) -> Iterator[TextTable]:
    for part, keys in (("protocol", TOPS), ("sensors", ("top_1", "day", "night")), ("modules", TOPS)):
        if part in results:
            header = ["", *(f"{shots} {key.replace('_', '-')}" for shots in SHOTS for key in keys)]
            rows = results[part]["rows"].items()
            cells = [
                [name, *(_cell(row[shots], key) for shots in SHOTS for key in keys)] for name, row in rows
            ]
            yield TextTable(f"{TITLES[part]} (%)", header, cells)
    if "protocol" in results:
        cells = [
            [name, percent(row["validation"]), *(_cell(row[shots], "top_1") for shots in SHOTS)]
            for name, row in results["protocol"]["sizes"].items()
        ]
        yield TextTable("Top-1 by the size of paper-few-shot (%)", ["", "validation", *SHOTS], cells)
        cells = [[name, *(f"{each:.2f}" for each in times)] for name, times in _milliseconds(results).items()]
        yield TextTable("Adapting to one episode's encoded supports (ms)", ["", *SHOTS], cells)
    if shares := results.get("shares"):
        cells = [
            [f"{name}, {shots}", *(_cell(each[name][shots], "top_1") for each in shares.values())]
            for shots in SHOTS
            for name in next(iter(shares.values()))
        ]
        yield TextTable(f"{TITLES['shares']} (%)", ["", *shares], cells)
    if layout := results.get("layout"):
        cells = [
            [name, *_loss(row, ""), *_loss(row, "_without_gnss")] for name, row in layout["rows"].items()
        ]
        header = ["", "loss (dB)", "top-1 (%)", "loss without GNSS", "top-1 without GNSS"]
        yield TextTable(f"Layout '{layout['layout']}', feedback none", header, cells)


def _bounds(interval: list[float] | None, written: Callable[[float], str]) -> str:
    return f" ({'-'.join(map(written, interval))})" if interval else ""


def _cell(figures: Results, key: str) -> str:
    return percent(figures[key]) + _bounds(figures.get(f"{key}_interval"), lambda share: f"{100 * share:.0f}")


def _loss(row: Results, suffix: str) -> list[str]:
    return [
        number(row.get(f"loss_db{suffix}")) + _bounds(row.get(f"interval{suffix}"), number),
        percent(row.get(f"top_1{suffix}")),
    ]


def _milliseconds(results: Results) -> dict[str, list[float]]:
    timed = {
        name: row for name, row in results["protocol"]["rows"].items() if "adaptation_s" in row[SHOTS[0]]
    }
    return {name: [1000 * row[shots]["adaptation_s"] for shots in SHOTS] for name, row in timed.items()}


def plot_all(results: Results, folder: Path) -> None:
    for name, figure in _figures(results):
        figure.supxlabel(source(results), fontsize="small")
        with whole_output(folder / f"few-shot-{name}.png", overwrite=True) as draft:
            figure.savefig(draft, dpi=110, metadata={"Title": SIGNATURE})


def _panels(title: str, names: tuple[str, ...]) -> tuple[Figure, dict[str, Axes]]:
    figure = Figure((3 + 4 * len(names), 4.5), layout="constrained")
    figure.suptitle(title)
    return figure, {
        name: figure.add_subplot(1, len(names), at, title=name) for at, name in enumerate(names, 1)
    }


def _bars(axes: Axes, rows: dict[str, list[Any]], series: tuple[str, ...], unit: str) -> None:
    places = np.arange(len(rows))
    for index, (label, values) in enumerate(zip(series, np.array(list(rows.values()), float).T, strict=True)):
        axes.bar(places + (index + 0.5) * 0.8 / len(series) - 0.4, values, 0.8 / len(series), label=label)
    axes.set_xticks(places, list(rows), rotation=25, ha="right")
    axes.set_ylabel(unit)
    axes.legend(loc="lower right")


def _figures(results: Results) -> Iterator[tuple[str, Figure]]:
    for part, keys in (("protocol", TOPS), ("sensors", ("day", "night")), ("modules", TOPS)):
        if part in results:
            figure, panels = _panels(TITLES[part], SHOTS)
            for shots, axes in panels.items():
                rows = {
                    name: [row[shots][key] for key in keys] for name, row in results[part]["rows"].items()
                }
                _bars(axes, rows, tuple(key.replace("_", "-") for key in keys), "accuracy")
                if keys == TOPS:
                    spans = [
                        row[shots]["top_1_interval"] or [np.nan] * 2 for row in results[part]["rows"].values()
                    ]
                    lows, highs = np.transpose(spans)
                    axes.vlines(np.arange(len(rows)) - 0.8 / len(keys), lows, highs, colors="black")
            yield part, figure
    if "protocol" in results:
        figure, panels = _panels("Accuracy while training", SHOTS)
        for shots, axes in panels.items():
            for name, curve in results["protocol"]["curves"].items():
                axes.plot(
                    [p["iteration"] for p in curve], [p[shots]["top_1"] for p in curve], "o-", label=name
                )
            axes.set(xlabel="iterations", ylabel="top-1", ylim=(0, 1))
            axes.legend()
        yield "iterations", figure
        figure, panels = _panels("Adapting to one episode's encoded supports", ("",))
        _bars(panels[""], _milliseconds(results), SHOTS, "ms")
        panels[""].set_yscale("log")
        yield "adaptation-time", figure
    if shares := results.get("shares"):
        figure, panels = _panels(TITLES["shares"], SHOTS)
        for shots, axes in panels.items():
            for name in next(iter(shares.values())):
                axes.plot(
                    list(shares), [each[name][shots]["top_1"] for each in shares.values()], "o-", label=name
                )
            axes.set(xlabel="training / test", ylabel="top-1")
            axes.legend()
        yield "shares", figure
    if layout := results.get("layout"):
        figure, panels = _panels(f"Layout '{layout['layout']}', feedback none", ("",))
        losses = {
            name: [row["loss_db"], row.get("loss_db_without_gnss")] for name, row in layout["rows"].items()
        }
        _bars(panels[""], losses, ("all sensors", "without GNSS"), "loss (dB)")
        yield "layout", figure
