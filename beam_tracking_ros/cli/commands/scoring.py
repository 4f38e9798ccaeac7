"""beamtrack predict and beamtrack evaluate."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from beam_tracking_ros.cli import options
from beam_tracking_ros.common.defaults import DEFAULT_MODEL

app = typer.Typer()


def _settings(kind: Any, **values: Any) -> Any:
    from beam_tracking_ros.common.settings import validated

    return validated(kind, {name: value for name, value in values.items() if value is not None}, "option")


@app.command()
def predict(
    bag: options.Bag,
    out: Annotated[Path, typer.Option(help="The CSV to write.")],
    model: options.Model = DEFAULT_MODEL,
    feedback: options.Feedback = "best",
    radio: options.Radio = "ideal",
    horizons: Annotated[
        int | None, typer.Option(help="How many horizons to write, from 0 on. Default: all.")
    ] = None,
    tolerated_loss: options.ToleratedLoss = None,
    probe_budget: options.ProbeBudget = None,
    drives: options.Drives = None,
    fold: options.Fold = None,
    params: options.Params = None,
    topic: options.Topics = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write each slot's forecast to a CSV."""
    from beam_tracking_ros import api

    policy = _settings(
        api.Policy, feedback=feedback, tolerated_loss=tolerated_loss, probe_budget=probe_budget
    )
    api.predict(
        bag,
        model,
        policy,
        out,
        radio=radio,
        horizons=horizons,
        overwrite=overwrite,
        drives=drives,
        fold=fold,
        site=params,
        topics=options.chosen_topics(topic),
    )
    print(f"Wrote {out}")


@app.command()
def evaluate(
    bags: options.Bags,
    model: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help=f"{options.MODEL_HELP} Repeat it to compare.")
    ] = None,
    feedback: options.Feedback = "best",
    radio: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RADIO",
            help=f"{options.RADIO_HELP} Repeat it to compare. "
            "Default: ideal, beside the delay that the bag shows or else typical.",
        ),
    ] = None,
    json_file: Annotated[Path | None, typer.Option("--json", help="Write all figures here.")] = None,
    report: Annotated[Path | None, typer.Option(help="Write a self-contained HTML page here.")] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw loss against probes here (PNG, SVG or PDF).")
    ] = None,
    tolerated_loss: options.ToleratedLoss = None,
    probe_budget: options.ProbeBudget = None,
    probe_noise: Annotated[float | None, typer.Option(help="dB of noise added to each measurement.")] = None,
    probe_delay: Annotated[int | None, typer.Option(help="Slots by which reports come late.")] = None,
    latency: Annotated[
        float | None,
        typer.Option(help="Score at delivery: s of sensor and compute delay after a frame's stamp."),
    ] = None,
    probe_seconds: Annotated[
        float | None, typer.Option(help="Airtime of one probe, for the throughput.")
    ] = None,
    drives: options.Drives = None,
    fold: options.Fold = None,
    params: options.Params = None,
    topic: options.Topics = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Score models beside the baselines, on drives that they did not learn from."""
    from beam_tracking_ros import api
    from beam_tracking_ros.api.evaluation import check_plot_name
    from beam_tracking_ros.api.options import files_read
    from beam_tracking_ros.cli.tables import print_results
    from beam_tracking_ros.common.outputs import PLOT, REPORT, SCORES, check_outputs, whole_output

    outputs = [(path, kind) for path, kind in ((json_file, SCORES), (report, REPORT), (plot, PLOT)) if path]
    check_outputs(outputs, overwrite, files_read(*bags, models=model or [DEFAULT_MODEL], site=params))
    if plot:
        check_plot_name(plot)
    policy = _settings(
        api.Policy, feedback=feedback, tolerated_loss=tolerated_loss, probe_budget=probe_budget
    )
    evaluation = api.evaluate(
        bags,
        model or DEFAULT_MODEL,
        policy,
        radio=radio,
        drives=drives,
        fold=fold,
        site=params,
        topics=options.chosen_topics(topic),
        impairments=_settings(
            api.Impairments, probe_noise=probe_noise, probe_delay=probe_delay, latency=latency
        ),
        airtime=_settings(api.Airtime, probe_seconds=probe_seconds),
    )
    print_results(evaluation.results)
    if json_file:
        with whole_output(json_file, overwrite) as draft:
            draft.write_text(json.dumps(evaluation.results, indent=2))
    if report:
        evaluation.write_report(report, overwrite)
    if plot:
        evaluation.write_plot(plot, overwrite)
