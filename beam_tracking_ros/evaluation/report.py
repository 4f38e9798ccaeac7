"""One self-contained page for an evaluation. It holds no script and loads nothing."""

import base64
import io
import json
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

from matplotlib.figure import Figure

from beam_tracking_ros.evaluation import plots
from beam_tracking_ros.evaluation.comparison import ProbeCurves
from beam_tracking_ros.evaluation.metrics import mean
from beam_tracking_ros.evaluation.replay import Run
from beam_tracking_ros.evaluation.summary import TextTable, everyone_on, headline, notes, tables, verdicts
from beam_tracking_ros.radio.codebook import Codebook

STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #222; max-width: 72em; margin: auto; padding: 1em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
.verdict { background: #f2f6fa; border-left: 4px solid #1f77b4; padding: .6em 1em; overflow-wrap: anywhere }
.figures { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); gap: 1em }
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
    figures: dict[str, Figure | None] = {"Top-K accuracy of the forecast, horizon 0": plots.top_k(everyone)}
    if any(probe_curves.points.values()):
        figures["Loss by horizon"] = plots.loss_by_horizon(everyone)
        figures[f"Loss against probes: {probe_curves.caption}"] = plots.loss_against_probes(probe_curves)
    for name, own in runs.items():
        figures[f"{name}: where it fails"] = plots.failure_map(own)
        losses = [(mean(plots.settled_losses(run)), run) for run in own]
        ranked = sorted(((loss, run) for loss, run in losses if loss is not None), key=lambda each: each[0])
        for kind, index in (("median", len(ranked) // 2), ("worst", -1)) if ranked else ():
            loss, run = ranked[index]
            figures[f"{name}: the {kind} drive, {loss:.2f} dB"] = plots.beam_against_time(run, codebook)
    *details, overview = tables(results)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width">',
        f"<title>Beam tracking report</title><style>{STYLE}</style><h1>Beam tracking report</h1>",
        *(f'<p class="verdict">{escape(verdict)}</p>' for verdict in verdicts(results)),
        f"<p>{escape(', '.join(results['bags']))}: {escape(headline(results))}. "
        "Loss is the served beam's power below the best beam's.</p>",
        *(f"<p>{escape(note)}</p>" for note in notes(results)),
        _table(overview),
        f"<h2>The {escape(probe_curves.radio)} radio</h2>",
        '<div class="figures">',
        *(_figure(caption, figure) for caption, figure in figures.items() if figure is not None),
        "</div>",
        *map(_table, details),
        "<h2>Provenance</h2>",
        *(f"<h3>{escape(name)}</h3><pre>{escape(_facts(facts))}</pre>" for name, facts in provenance.items()),
        "</html>",
    ]
    return "\n".join(parts)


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
