"""One self-contained page for an evaluation. It holds no script and loads nothing."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from beam_tracking_ros.evaluation import plots, summary
from beam_tracking_ros.evaluation.comparison import ProbeCurves
from beam_tracking_ros.evaluation.metrics import mean
from beam_tracking_ros.evaluation.replay import Run
from beam_tracking_ros.evaluation.summary import Standing, TextTable, everyone_on
from beam_tracking_ros.radio.codebook import Codebook

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 72em; margin: auto; padding: 1em;
  overflow-wrap: break-word }
h2 { font-size: 1.15em; margin: 1.6em 0 .4em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #ddd } td { white-space: nowrap }
th:first-child, td:first-child { text-align: left }
.verdict { background: #f2f6fa; border-left: 4px solid #1f77b4; padding: .2em 1em }
.verdict p { margin: .6em 0 } .verdict ul { margin: -.5em 0 0 }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(440px, 100%), 1fr)); gap: 1em }
figure { margin: 0 } img { width: 100% } figcaption { font-weight: 600 }
.scroll, pre { overflow-x: auto } pre { background: #f6f6f6; padding: 1em; font-size: 13px }
"""


def report_page(
    results: dict[str, Any],
    runs: Mapping[str, Sequence[Run]],
    codebook: Codebook,
    probe_curves: ProbeCurves,
    provenance: Mapping[str, Any],
) -> str:
    """The figures are those of the curves' radio, as `runs` must be."""
    everyone = everyone_on(results["radios"][probe_curves.radio])
    figures: dict[str, Figure | None] = {}
    if any(probe_curves.points.values()):
        figures["Loss against probes"] = plots.loss_against_probes(probe_curves)
        figures["Loss of the forecast ahead"] = plots.loss_by_horizon(everyone)
    figures["Top-K accuracy of the forecast, horizon 0"] = plots.top_k(everyone)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>Beam tracking report</title><style>{STYLE}</style><h1>Beam tracking report</h1>",
        '<div class="verdict">',
        *map(_verdict, summary.verdicts(results)),
        f"<p>{escape(summary.certainty(results))}</p></div>",
        _table(summary.overview(results)),
        f"<p>{escape(', '.join(results['bags']))}: {escape(summary.headline(results))}.</p>",
        _list(["Loss is how far the served beam's power is below the best beam's.", *summary.notes(results)]),
        *map(_table, summary.radio_tables(results)),
        _figures(f"All compared, on the {probe_curves.radio} radio", figures),
        *(
            _figures(f"Model {name}, on the {probe_curves.radio} radio", _drive_figures(own, codebook))
            for name, own in runs.items()
        ),
        "<h2>What the models say of themselves</h2>" * bool(provenance),
        *(
            f"<details><summary>{escape(name)}</summary><pre>{escape(_facts(facts))}</pre></details>"
            for name, facts in provenance.items()
        ),
        "</html>",
    ]
    return "\n".join(parts)


def _drive_figures(runs: Sequence[Run], codebook: Codebook) -> dict[str, Figure | None]:
    figures = {"Where it loses": plots.failure_map(runs)}
    losses = [(mean(plots.settled_losses(run)), run) for run in runs]
    ranked = sorted(((loss, run) for loss, run in losses if loss is not None), key=lambda each: each[0])
    shown = {(len(ranked) - 1) // 2: "median", len(ranked) - 1: "worst" if len(ranked) > 1 else "only"}
    for index, kind in shown.items() if ranked else ():
        loss, run = ranked[index]
        figures[f"The {kind} drive: {loss:.2f} dB"] = plots.beam_against_time(run, codebook)
    return figures


def _verdict(verdict: Standing) -> str:
    return f"<p><strong>{escape(verdict.claim)}</strong></p>{_list(verdict.comparisons)}"


def _list(lines: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{escape(line)}</li>' for line in lines)}</ul>"


def _figures(title: str, figures: Mapping[str, Figure | None]) -> str:
    drawn = "".join(_figure(caption, figure) for caption, figure in figures.items() if figure is not None)
    return drawn and f'<h2>{escape(title)}</h2><div class="figures">{drawn}</div>'


def _facts(facts: Mapping[str, Any]) -> str:
    return "\n".join(f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in facts.items())


def _figure(caption: str, figure: Figure) -> str:
    figure.savefig(picture := io.BytesIO(), format="png", dpi=130)
    source = f"data:image/png;base64,{base64.b64encode(picture.getvalue()).decode()}"
    text = escape(caption)
    return f'<figure><figcaption>{text}</figcaption><img alt="{text}" src="{source}"></figure>'


def _table(table: TextTable) -> str:
    rows = [("th", table.header), *(("td", row) for row in table.rows)]
    body = "".join(
        f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in row)}</tr>" for tag, row in rows
    )
    return f'<h2>{escape(table.title)}</h2><div class="scroll"><table>{body}</table></div>'
