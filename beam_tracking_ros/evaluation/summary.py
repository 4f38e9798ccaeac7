"""Evaluation results as tables of text, for the terminal and the report alike."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from beam_tracking_ros.evaluation.comparison import SWEEP_EVERY_SLOT
from beam_tracking_ros.evaluation.metrics import Scores
from beam_tracking_ros.tracking.model.card import HORIZONS

MISMATCH_SHARE = 0.1  # of the slots, above which the user is told
LIKE_COST = 2  # times a model's probes, up to which a rival counts as one of like cost


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def percent(value: float | None) -> str:
    return number(None if value is None else 100 * value, 1)


LINK_COLUMNS: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "probes a slot": ("probes_per_frame", partial(number, digits=2)),
    "within 1 dB %": ("within_1_db", percent),
    "outage %": ("outage", percent),
    "switches a slot": ("switches_per_frame", partial(number, digits=2)),
    "recovery s": ("recovery_seconds", partial(number, digits=2)),
    "throughput %": ("throughput", percent),
    "90% set holds %": ("candidate_coverage", percent),
}


def headline(results: dict[str, Any]) -> str:
    data = "simulated" if results["simulated"] else "recorded"
    text = f"{results['drives']} {data} drives in {results['episodes']} episodes, "
    text += f"{next(iter(results['models'].values()))['horizons'][0]['frames']} slots scored, "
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


def everyone_on(radio: dict[str, Any]) -> dict[str, Scores]:
    """The models and then the baselines, from one entry of `results["radios"]`."""
    return radio["models"] | radio["baselines"]


def tables(results: dict[str, Any]) -> list[TextTable]:
    """Each radio's figures, and then all the radios side by side."""
    details = [
        each for name, own in results["radios"].items() for each in _radio_tables(name, everyone_on(own))
    ]
    rows: dict[str, list[str]] = {}
    for own in results["radios"].values():
        for name, scores in everyone_on(own).items():
            link = scores["link"]
            rows.setdefault(name, [name]).append(
                f"{number(link['loss_db'])} / {number(link['probes_per_frame'], 2)}"
            )
    title = "The beam in use, by radio: loss dB / probes a slot"
    return [*details, TextTable(title, ["", *results["radios"]], list(rows.values()))]


def _radio_tables(radio: str, everyone: dict[str, Scores]) -> list[TextTable]:
    later, links = [], []
    for name, scores in everyone.items():
        cells = (f"{number(h['loss_db'])} / {percent(h['top_k'][0])}" for h in scores["horizons"][1:])
        later.append([name, *cells])
        links.append([name, *(show(scores["link"][key]) for key, show in LINK_COLUMNS.values())])
    now = "horizon 0 (under probing, loss is the served beam's and top-K the forecast's)"
    return [
        accuracy_table(f"The {radio} radio, {now}", everyone),
        TextTable(
            f"The {radio} radio, later horizons: loss dB / top-1 %",
            ["", *map(str, range(1, HORIZONS))],
            later,
        ),
        TextTable(f"The {radio} radio, the link", ["", *LINK_COLUMNS], links),
    ]


def notes(results: dict[str, Any]) -> list[str]:
    """What a reader must know to trust the figures."""
    lines = [
        "Loss is against the simulator's noiseless powers."
        if results["true_powers"]
        else "Loss is against the recorded sweeps: their own noise counts as truth, and added noise does not."
    ]
    for radio, own in results["radios"].items():
        lines.append(f"The {radio} radio: {_described(own['settings'])}.")
        for name, scores in own["models"].items():
            if unused := scores["link"]["unused_reports"]:
                reasons = ", ".join(f"{reason}: {count}" for reason, count in unused.items())
                lines.append(f"On it {name} left {sum(unused.values())} reports unused ({reasons}).")
    for name, scores in results["models"].items():
        if abs(scores["step"] / results["step"] - 1) > 0.01:
            lines.append(f"The horizons of {name} are {scores['step']:.3g} s apart.")
        if (share := scores["link"]["mismatch_share"]) > MISMATCH_SHARE:
            lines.append(
                f"{name} reports a site mismatch in {share:.0%} of slots: adapt it, or train on this site"
            )
    return lines


def _described(radio: dict[str, Any]) -> str:
    noise = f"{radio['noise']:.2g} dB of added noise" if radio["noise"] else "no added noise"
    steps = f", steps of {radio['step']:g} dB" if radio["step"] else ""
    in_hand = f"before the decision of slot t + {radio['delay']}" if radio["delay"] else "within that slot"
    return f"{noise}{steps}; the report of slot t is in hand {in_hand}"


def verdicts(results: dict[str, Any]) -> list[str]:
    """A sentence for each model and radio, against the strongest baseline there."""
    return [
        _verdict(name, radio, own) for name in results["models"] for radio, own in results["radios"].items()
    ]


def _verdict(name: str, radio: str, on_radio: dict[str, Any]) -> str:
    """At horizon 0: by loss, else by top-1. After a rival that probes far more comes one of like cost."""
    scores = on_radio["models"][name]
    own = scores["horizons"][0]
    by_loss = own["loss_db"] is not None
    if own["top_k"][0] is None:
        return f"{name}, {radio} radio: no slot could be scored. Drives of one slot need --feedback none."

    def probes(each: Scores) -> float:
        return each["link"]["probes_per_frame"] or 0.0

    def figure(each: Scores) -> str:
        now = each["horizons"][0]
        shown = f"{now['loss_db']:.3f} dB" if by_loss else f"{percent(now['top_k'][0])}%"
        return f"{shown} at {probes(each):.3g} probes a slot"

    rivals = {
        n: each for n, each in on_radio["baselines"].items() if each["horizons"][0]["top_k"][0] is not None
    }
    if not on_radio["settings"]["delay"]:  # an instant sweep is the yardstick itself, and forecasts nothing
        rivals.pop(SWEEP_EVERY_SLOT, None)
    now = {rival: each["horizons"][0] for rival, each in rivals.items()}
    ranked = sorted(rivals, key=lambda rival: now[rival]["loss_db"] if by_loss else -now[rival]["top_k"][0])
    thrifty = [rival for rival in ranked if probes(rivals[rival]) <= LIKE_COST * max(probes(scores), 2)]
    roles = dict.fromkeys(thrifty[:1], "of like cost") | dict.fromkeys(ranked[:1], "rival")
    clauses = [
        f"{_standing(own, now[rival], by_loss)} {rival}, "
        f"the strongest {roles[rival]} ({figure(rivals[rival])})"
        for rival in ranked
        if rival in roles
    ]
    claim = f"{name} {'loses' if by_loss else 'has a top-1 of'} {figure(scores)} on the {radio} radio"
    return claim + (f": {'; '.join(clauses)}." if clauses else ".")


def _standing(own: Scores, other: Scores, by_loss: bool) -> str:
    """'Clearly' means that the 95% intervals do not overlap."""
    if by_loss:
        gain, key = other["loss_db"] - own["loss_db"], "loss_db_interval"
    else:
        gain, key = own["top_k"][0] - other["top_k"][0], "top_1_interval"
    apart = own[key] and other[key] and (own[key][1] < other[key][0] or other[key][1] < own[key][0])
    if gain == 0:
        return "equal to"
    side = "better than" if gain > 0 else "worse than"
    if not (own[key] and other[key]):  # one episode gives no interval
        return side
    return f"{'clearly' if apart else 'within the uncertainty, but'} {side}"
