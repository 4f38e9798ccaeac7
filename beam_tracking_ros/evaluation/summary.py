"""Evaluation results as tables of text, for the terminal and the report alike."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from beam_tracking_ros.evaluation.comparison import SWEEP_EVERY_SLOT
from beam_tracking_ros.evaluation.metrics import Scores, chance_of
from beam_tracking_ros.tracking.model.card import HORIZONS

MISMATCH_SHARE = 0.1  # of the slots, above which the user is told
LIKE_COST = 2  # times a model's probes, up to which a rival counts as one of like cost
FEWEST_EPISODES = 6  # five episodes all fall on one side by chance in 1 case of 16
LOSS, TOP_1 = "loss_db", "served_top_1"


class TextTable(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def number(value: float | None, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def percent(value: float | None) -> str:
    return number(None if value is None else 100 * value, 1)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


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
    text = f"{counted(results['drives'], f'{data} drive')} in {counted(results['episodes'], 'episode')}, "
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


def overview(results: dict[str, Any]) -> TextTable:
    """All the radios side by side."""
    measure = _measure(results)
    show, unit = (number, "loss dB") if measure == LOSS else (percent, "top-1 %")
    rows: dict[str, list[str]] = {}
    for own in results["radios"].values():
        for name, scores in everyone_on(own).items():
            link = scores["link"]
            rows.setdefault(name, [name]).append(
                f"{show(link[measure])} / {number(link['probes_per_frame'], 2)}"
            )
    title = f"The beam in use, by radio: {unit} / probes a slot"
    return TextTable(title, ["", *results["radios"]], list(rows.values()))


def radio_tables(results: dict[str, Any]) -> list[TextTable]:
    return [each for name, own in results["radios"].items() for each in _tables_of(name, everyone_on(own))]


def _tables_of(radio: str, everyone: dict[str, Scores]) -> list[TextTable]:
    later, links = [], []
    for name, scores in everyone.items():
        cells = (f"{number(h['loss_db'])} / {percent(h['top_k'][0])}" for h in scores["horizons"][1:])
        later.append([name, f"{scores['step']:.3g}", *cells])
        links.append([name, *(show(scores["link"][key]) for key, show in LINK_COLUMNS.values())])
    now = "horizon 0 (under probing, loss is the served beam's and top-K the forecast's)"
    return [
        accuracy_table(f"The {radio} radio, {now}", everyone),
        TextTable(
            f"The {radio} radio, later horizons: loss dB / top-1 %",
            ["", "s a step", *map(str, range(1, HORIZONS))],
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
    if 1 < results["episodes"] < FEWEST_EPISODES:
        lines.append("With so few episodes, the 95% intervals are too narrow.")
    for radio, own in results["radios"].items():
        lines.append(f"The {radio} radio: {_described(own['settings'])}.")
        for name, scores in own["models"].items():
            if unused := scores["link"]["unused_reports"]:
                reasons = ", ".join(f"{reason}: {count}" for reason, count in unused.items())
                lines.append(f"On it model {name} left {sum(unused.values())} reports unused ({reasons}).")
    for name, scores in results["models"].items():
        if abs(scores["step"] / results["step"] - 1) > 0.01:
            lines.append(
                f"Model {name} steps by {scores['step']:.3g} s, so its later horizons are other times."
            )
        if (share := scores["link"]["mismatch_share"]) > MISMATCH_SHARE:
            lines.append(
                f"Model {name} reports a site mismatch in {share:.0%} of slots: adapt it, or train here."
            )
    return lines


def _described(radio: dict[str, Any]) -> str:
    noise = f"{radio['noise']:.2g} dB of added noise" if radio["noise"] else "no added noise"
    steps = f", steps of {radio['step']:g} dB" if radio["step"] else ""
    in_hand = f"before the decision of slot t + {radio['delay']}" if radio["delay"] else "within that slot"
    return f"{noise}{steps}; the report of slot t is in hand {in_hand}"


class Standing(NamedTuple):
    claim: str  # about the best of the models on one radio
    comparisons: list[str]  # with each other model, and with the strongest baselines

    def __str__(self) -> str:
        return "\n  ".join([self.claim, *self.comparisons])


def verdicts(results: dict[str, Any]) -> list[Standing]:
    """One for each radio, on the beam in use."""
    return [
        _verdict(radio, own, _measure(results), results["episodes"])
        for radio, own in results["radios"].items()
    ]


def certainty(results: dict[str, Any]) -> str:
    """How far the verdicts can be trusted."""
    episodes = counted(results["episodes"], "episode")
    if results["episodes"] < FEWEST_EPISODES:
        return (
            f"This rests on {episodes}, so other drives may rank them otherwise. "
            f"It takes {FEWEST_EPISODES} or more to tell a difference from chance."
        )
    return f"'Clearly' means that, over these {episodes}, chance gives such a difference under 1 time in 20."


def _measure(results: dict[str, Any]) -> str:
    """The key of the figure that ranks the links. Bare labels give no loss."""
    return LOSS if any(each["link"][LOSS] is not None for each in results["models"].values()) else TOP_1


def _verdict(radio: str, on_radio: dict[str, Any], measure: str, episodes: int) -> Standing:
    """After a baseline that probes far more than the model comes one of like cost."""
    sign = 1 if measure == LOSS else -1  # of a figure that is worse

    def ranked(group: dict[str, Scores]) -> list[tuple[str, Scores]]:
        links = ((name, each["link"]) for name, each in group.items() if each["link"][measure] is not None)
        return sorted(links, key=lambda each: sign * each[1][measure])

    def probes(link: Scores) -> float:
        return link["probes_per_frame"] or 0.0

    def shown(link: Scores) -> str:
        return f"{link[LOSS]:.3f} dB" if measure == LOSS else f"{percent(link[TOP_1])}% of slots"

    def figure(link: Scores) -> str:
        return f"{shown(link)} at {probes(link):.3g} probes a slot"

    if not (models := ranked(on_radio["models"])):
        return Standing(
            f"On the {radio} radio no slot could be scored: drives of one slot need --feedback none.", []
        )
    (name, own), *others = models
    instant = not on_radio["settings"]["delay"]  # then a sweep is the yardstick itself, and forecasts nothing
    baselines = [
        each for each in ranked(on_radio["baselines"]) if not (instant and each[0] == SWEEP_EVERY_SLOT)
    ]
    thrifty = [each for each in baselines if probes(each[1]) <= LIKE_COST * max(probes(own), 2)]
    rivals = [(f"model {other}", link) for other, link in others]
    rivals += [(f"{other}, the strongest baseline", link) for other, link in baselines[:1]]
    if thrifty and thrifty[0] is not baselines[0]:
        rivals.append((f"{thrifty[0][0]}, the strongest baseline of like cost", thrifty[0][1]))

    def comparison(rival: str, link: Scores) -> str:
        gains = sign * np.subtract(link["by_episode"][measure], own["by_episode"][measure])
        side, against = "better" if gains.sum() > 0 else "worse", f"{rival} ({figure(link)})"
        if shown(link) == shown(own):
            return f"level with {against}"
        if episodes < FEWEST_EPISODES:
            return f"{side} here than {against}"
        if chance_of(gains) < 0.05:
            return f"clearly {side} than {against}"
        return f"{side} than {against}, but that may be chance"

    does = "loses" if measure == LOSS else "serves the best beam in"
    return Standing(
        f"On the {radio} radio, model {name} {does} {figure(own)}", [comparison(*each) for each in rivals]
    )
