"""Evaluation results as tables of text, for the terminal and the report alike."""

from typing import Any, NamedTuple

from beam_tracking_ros.evaluation.metrics import Scores


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def percent(value: float | None) -> str:
    return number(None if value is None else 100 * value, 1)


def headline(results: dict[str, Any]) -> str:
    data = "simulated" if results["simulated"] else "recorded"
    left_out = results["drives_left_out"]
    return (
        f"{results['drives']} {data} drives in {results['episodes']} episodes, feedback {results['feedback']}, "
        f"{results['step']:.3g} s a step"
        + (f"; {left_out} drives that a model learnt from left out" * bool(left_out))
    )


def tables(results: dict[str, Any]) -> list[Table]:
    everyone: dict[str, Scores] = {
        name: scores for name, scores in (results["models"] | results["baselines"]).items()
        if scores["horizons"][0]["frames"]
    }  # fmt: skip
    now, later, links = [], [], []
    for name, scores in everyone.items():
        first, link = scores["horizons"][0], scores["link"]
        bounds = "-".join(map(number, first["loss_db_interval"] or [])) or "-"
        tops = [percent(first["top_k"][k - 1]) for k in (1, 3, 5, 10)]
        now.append([name, number(first["loss_db"]), bounds, *tops, number(first["dba"])])
        later.append(
            [name, *(f"{number(h['loss_db'])} / {percent(h['top_k'][0])}" for h in scores["horizons"][1:])]
        )
        links.append([
            name, number(link["probes_per_frame"], 2), percent(link["within_1_db"]), percent(link["outage"]),
            number(link["switches_per_frame"], 2), number(link["recovery_seconds"], 2), percent(link["throughput"]),
            percent(link["candidate_coverage"]),
        ])  # fmt: skip
    horizons = [str(each["horizon"]) for each in next(iter(results["models"].values()))["horizons"][1:]]
    return [
        Table(
            "Horizon 0", ["", "loss dB", "95% interval", "top-1 %", "top-3", "top-5", "top-10", "DBA"], now
        ),
        Table("Later horizons: loss dB / top-1 %", ["", *horizons], later),
        Table(
            "The link",
            [
                "",
                "probes a frame",
                "within 1 dB %",
                "outage %",
                "switches a frame",
                "recovery s",
                "throughput %",
                "90% set holds %",
            ],
            links,
        ),
    ]
