"""Evaluation results as tables of text, for the terminal and the report alike."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from beam_tracking_ros.evaluation.metrics import Scores
from beam_tracking_ros.tracking.model.card import HORIZONS


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def percent(value: float | None) -> str:
    return number(None if value is None else 100 * value, 1)


LINK_COLUMNS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "probes a frame": ("probes_per_frame", partial(number, digits=2)),
    "within 1 dB %": ("within_1_db", percent),
    "outage %": ("outage", percent),
    "switches a frame": ("switches_per_frame", partial(number, digits=2)),
    "recovery s": ("recovery_seconds", partial(number, digits=2)),
    "throughput %": ("throughput", percent),
    "90% set holds %": ("candidate_coverage", percent),
}


def headline(results: dict[str, Any]) -> str:
    data = "simulated" if results["simulated"] else "recorded"
    text = f"{results['drives']} {data} drives in {results['episodes']} episodes, "
    text += f"feedback {results['feedback']}, {results['step']:.3g} s a step"
    if results["drives_left_out"]:
        text += f"; {results['drives_left_out']} drives that a model learnt from are left out"
    return text


def accuracy_table(title: str, everyone: dict[str, Scores]) -> TextTable:
    rows = []
    for name, scores in everyone.items():
        first = scores["horizons"][0]
        bounds = "-".join(map(number, first["loss_db_interval"] or [])) or "-"
        tops = [percent(first["top_k"][k - 1]) for k in (1, 3, 5, 10)]
        rows.append([name, number(first["loss_db"]), bounds, *tops, number(first["dba"])])
    return TextTable(
        title, ["", "loss dB", "95% interval", "top-1 %", "top-3", "top-5", "top-10", "DBA"], rows
    )


def tables(results: dict[str, Any]) -> list[TextTable]:
    everyone = results["models"] | results["baselines"]
    later, links = [], []
    for name, scores in everyone.items():
        cells = (f"{number(h['loss_db'])} / {percent(h['top_k'][0])}" for h in scores["horizons"][1:])
        later.append([name, *cells])
        links.append([name, *(show(scores["link"][key]) for key, show in LINK_COLUMNS.values())])
    return [
        accuracy_table(
            "Horizon 0 (under probing, loss is the served beam's and top-K the forecast's)", everyone
        ),
        TextTable("Later horizons: loss dB / top-1 %", ["", *map(str, range(1, HORIZONS))], later),
        TextTable("The link", ["", *LINK_COLUMNS], links),
    ]


def verdicts(results: dict[str, Any]) -> list[str]:
    """A sentence for each model against the baselines at horizon 0: by loss, else by top-1."""
    sentences = []
    for name, scores in results["models"].items():
        own = scores["horizons"][0]
        by_loss = own["loss_db"] is not None
        if not own["frames"]:
            sentences.append(f"{name}: no frame could be scored. Drives of one frame need --feedback none.")
            continue
        figure = (lambda h: f"{h['loss_db']:.3f} dB") if by_loss else (lambda h: f"{percent(h['top_k'][0])}%")
        clauses = []
        for rival, theirs in results["baselines"].items():
            if (other := theirs["horizons"][0])["frames"]:
                clauses.append(f"{_standing(own, other, by_loss)} {rival} ({figure(other)})")
        claim = f"loses {figure(own)}" if by_loss else f"has a top-1 of {figure(own)}"
        if results["feedback"] not in ("none", "best", "sweep"):
            claim += f" at {number(scores['link']['probes_per_frame'], 2)} probes a frame"
        sentences.append(f"{name} {claim}" + (f": {'; '.join(clauses)}." if clauses else "."))
    return sentences


def _standing(own: Scores, other: Scores, by_loss: bool) -> str:
    """'Clearly' means that the 95% intervals do not overlap."""
    if by_loss:
        gain, key = other["loss_db"] - own["loss_db"], "loss_db_interval"
    else:
        gain, key = own["top_k"][0] - other["top_k"][0], "top_1_interval"
    apart = own[key] and other[key] and (own[key][1] < other[key][0] or other[key][1] < own[key][0])
    if gain == 0:
        return "equal to"
    return f"{'clearly' if apart else 'within the uncertainty, but'} {'better' if gain > 0 else 'worse'} than"
