"""The figures of a report. They are plain matplotlib Figures, tied to no window."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from beam_tracking_ros.evaluation import comparison
from beam_tracking_ros.evaluation.metrics import OUTAGE_LOSS, Scores, served_losses, true_losses
from beam_tracking_ros.evaluation.replay import Run
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.readings import SECOND
from beam_tracking_ros.tracking.filter.order import rank_order

SMALLEST_LOSS = 1e-3  # dB; the floor of logarithmic axes
BASELINE_STYLES = {
    comparison.REPEAT_LAST: ("#444444", "s"),
    comparison.NEAREST_POSITION: ("#999999", "^"),
    comparison.PERIODIC_SWEEP: ("#8c564b", "v"),
    comparison.NEIGHBOURS: ("#bcbd22", "P"),
    comparison.ALPHA_BETA: ("#e377c2", "X"),
    comparison.SWEEP_EVERY_SLOT: ("#000000", "*"),
}
MOST_MAP_POINTS = 20_000
MOST_TICKS = 16
LONGEST_LABEL = 40  # characters


def new_axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6, 4.5), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    return figure, axes


def draw_curves(axes: Axes, curves: Mapping[str, Sequence[tuple[float, Any]]]) -> None:
    """One line a name. Baselines are dashed, and look the same in every figure."""
    lines: list[Line2D] = []
    names: list[str] = []
    for name, points in curves.items():
        if known := [point for point in points if point[1] is not None]:
            colour, marker = BASELINE_STYLES.get(name, (None, "o"))
            style = "--" if colour else "-"
            if (model := name.removesuffix(comparison.ADAPTIVE)) in names:
                colour, marker, style = to_hex(lines[names.index(model)].get_color()), "D", ":"
            lines += axes.plot(
                *zip(*known, strict=True), linestyle=style, color=colour, marker=marker, markersize=4
            )
            names.append(name)
    if lines:
        # A file's name is not mathematics, and its end tells it from the next.
        labels = [("…" * (len(n) > LONGEST_LABEL) + n[-LONGEST_LABEL:]).replace("$", r"\$") for n in names]
        _legend_below(axes, lines, labels, columns=3 if max(map(len, labels)) < 22 else 2)


def _legend_below(axes: Axes, *entries: Any, columns: int = 1) -> None:
    """There it covers nothing."""
    axes.legend(
        *entries, loc="upper center", bbox_to_anchor=(0.5, -0.17), ncol=columns, fontsize=8, frameon=False
    )


def top_k_curves(everyone: Mapping[str, Scores]) -> dict[str, list[tuple[float, Any]]]:
    return {
        name: [(k, share and 100 * share) for k, share in enumerate(scores["horizons"][0]["top_k"], 1)]
        for name, scores in everyone.items()
    }


def top_k(everyone: Mapping[str, Scores]) -> Figure:
    figure, axes = new_axes("K", "best beam among the top K, %")
    draw_curves(axes, top_k_curves(everyone))
    return figure


def loss_by_horizon(everyone: Mapping[str, Scores]) -> Figure:
    figure, axes = new_axes("s ahead", "loss, dB")
    curves = {
        name: [(h["horizon"] * scores["step"], h["loss_db"]) for h in scores["horizons"]]
        for name, scores in everyone.items()
    }
    draw_curves(axes, curves)
    return figure


def loss_against_probes(measured: comparison.ProbeCurves) -> Figure:
    figure, axes = new_axes("probes a slot", "loss, dB")
    axes.set_title(measured.caption, fontsize=9)
    curves = measured.points
    floored = {name: [(x, max(y, SMALLEST_LOSS)) for x, y in curve] for name, curve in curves.items()}
    draw_curves(axes, floored)
    if any(curves.values()):
        axes.set_yscale("log")
    return figure


def number_rows(axes: Axes, ids: np.ndarray) -> None:
    """Where row i shows the beam `ids[i]`, label the rows with those numbers, as every other output does."""
    rows = np.arange(0, len(ids), math.ceil(len(ids) / MOST_TICKS))
    axes.set_yticks(rows, ids[rows].tolist())


def beam_against_time(run: Run, codebook: Codebook) -> Figure:
    figure, axes = new_axes(f"s into drive {run.drive.number}", "beam, in order of angle")
    order = rank_order(codebook)
    place = np.argsort(order)
    seconds = (run.drive.stamps - run.drive.stamps[0]) / SECOND
    powers = -true_losses(run.drive)[:, order].T
    mesh = axes.pcolormesh(seconds, np.arange(len(order)), powers, shading="nearest", vmax=0, rasterized=True)
    mesh.set_clim(max(mesh.get_clim()[0], -25), 0)
    kind = "measured" if run.drive.true_powers is None else "noiseless"
    figure.colorbar(mesh, label=f"{kind} power, dB against the best beam")
    number_rows(axes, codebook.beam_ids[order])
    axes.plot(seconds, place[run.served], ".", color="red", markersize=4, label="served")
    axes.grid(False)
    _legend_below(axes)
    return figure


def _settled(run: Run) -> slice:
    """The slots from the first report on; all of them where there is none."""
    return slice(int(run.in_hand.argmax()), None)


def settled_losses(run: Run) -> np.ndarray:
    return served_losses(run)[_settled(run)]


def failure_map(runs: Sequence[Run]) -> Figure | None:
    """None without positions or sweeps."""
    positions = np.concatenate([run.drive.motion[_settled(run), :2] for run in runs])
    losses = np.concatenate([settled_losses(run) for run in runs])
    known = np.flatnonzero(np.isfinite(losses) & np.isfinite(positions[:, 0]))
    if not len(known):
        return None
    known = known[:: len(known) // MOST_MAP_POINTS + 1]
    known = known[np.argsort(losses[known])]  # failures on top
    figure, axes = new_axes("east, m", "north, m")
    east, north = positions[known].T
    dots = axes.scatter(
        east, north, 8, losses[known], cmap="viridis_r", vmin=0, vmax=OUTAGE_LOSS, rasterized=True
    )
    figure.colorbar(dots, label="loss, dB", extend="max")
    axes.plot(0, 0, "k*", markersize=12, label="base station")
    axes.set_aspect("equal", adjustable="datalim")
    _legend_below(axes)
    return figure
