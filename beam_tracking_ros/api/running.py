"""`run`, `demo` and `animate`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from beam_tracking_ros.api.options import PathLike, as_model, as_site, as_topics, files_read
from beam_tracking_ros.api.prediction import forecasts
from beam_tracking_ros.common.defaults import DEFAULT_MODEL
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.outputs import ANIMATION, BAG, check_outputs, check_writable, whole_output
from beam_tracking_ros.drives.drives import Drive, fused, read_drives
from beam_tracking_ros.evaluation.animation import Animation, Shown
from beam_tracking_ros.evaluation.comparison import Comparison
from beam_tracking_ros.evaluation.metrics import Scores
from beam_tracking_ros.evaluation.radios import Conditions
from beam_tracking_ros.evaluation.replay import ModelSystem, Run, codebook_of
from beam_tracking_ros.nodes.process.graph import plan
from beam_tracking_ros.nodes.process.supervisor import run_processes
from beam_tracking_ros.nodes.replay.recorded_results import read_results
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.nodes.ros.transport import local_environment
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.radio.measuring import RADIOS, Radio, radio_named
from beam_tracking_ros.radio.numbering import places_of
from beam_tracking_ros.recordings.reader import Bag
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.forecast import Forecast
from beam_tracking_ros.tracking.model.model import Model
from beam_tracking_ros.tracking.policy import Policy

DEMO_RADIO = "typical"


class Outcome(NamedTuple):
    """Counted as `evaluate` counts."""

    loss_db: float | None
    within_1_db: float | None  # share of slots
    probes_per_frame: float


class Demo(NamedTuple):
    frames: int  # slots
    beams: int
    simulated: bool
    outcomes: dict[str, Outcome]  # the live tracker's first, then the baselines'
    animation: Path
    recording: Path
    radio: str = DEMO_RADIO


def run(
    parameters: Mapping[str, Any],
    namespace: str = "",
    split: bool = False,
    markers: bool = False,
    rviz: bool = False,
    remaps: Sequence[str] = (),
) -> int:
    """Run the graph until its bag ends or it is interrupted, and give its exit status.

    `parameters` are the nodes', such as model, bag, rate, feedback and record; docs/ros.md lists them.
    """
    return run_processes(plan(parameters, namespace, split, markers, rviz, remaps))


def demo(
    out: PathLike, bag: PathLike = "demo", model: PathLike = DEFAULT_MODEL, overwrite: bool = False
) -> Demo:
    """Replay a bag through the real nodes in closed loop, and score the beams that they published."""
    animation, recording = Path(out) / "demo.gif", Path(out) / "recording"
    check_outputs([(animation, ANIMATION), (recording, BAG)], overwrite, files_read(bag, models=[model]))
    parameters = {"bag": str(bag), "model": str(model), "radio": DEMO_RADIO, "rate": 0, "delay": 0}
    processes = plan(parameters | {"record": str(recording), "overwrite": overwrite}, f"demo_{os.getpid()}")
    loaded = as_model(model)
    drives = read_drives(parameters_from(parameters).bag_path, fallback=loaded.card.site)
    if not any(drive.swept[1:].any() for drive in drives):
        raise InputError(f"{bag} has no sweeps to score against: use `beamtrack run` for it")
    if status := run_processes(processes, local_environment()):
        raise InputError(f"the nodes stopped with status {status}: see their messages above")

    codebook = codebook_of(drives[0], loaded)
    choices = [_shown(beam, forecast.probes, codebook) for forecast, beam in read_results(recording)]
    ends = np.cumsum([len(drive) for drive in drives])
    if len(choices) != ends[-1]:
        raise InputError(f"the tracker served {len(choices)} of {ends[-1]} slots: see its messages above")
    by_drive = [choices[end - len(drive) : end] for drive, end in zip(drives, ends, strict=True)]
    longest = max(range(len(drives)), key=lambda index: len(drives[index]))
    with whole_output(animation, overwrite) as draft:
        _draw(drives[longest], by_drive[longest], loaded, draft, "adaptive", DEMO_RADIO)
    conditions, policy = Conditions(RADIOS[DEMO_RADIO]), Policy()
    comparison = Comparison(loaded, ModelSystem(loaded).step(drives), drives, conditions=conditions)
    runs = [_as_run(drive, own, conditions) for drive, own in zip(drives, by_drive, strict=True)]
    live = comparison.score(runs, policy)
    everyone = {f"live: {Path(loaded.name).name}, adaptive": live}
    everyone |= comparison.baselines(policy, live["link"]["probes_per_frame"])
    outcomes = {name: _outcome(scores) for name, scores in everyone.items()}
    simulated = any(drive.site.simulated for drive in drives)
    return Demo(len(choices), drives[0].powers.shape[1], simulated, outcomes, animation, recording)


def animate(
    bag: PathLike,
    out: PathLike,
    model: PathLike | Model = DEFAULT_MODEL,
    feedback: str = "adaptive",
    drive: int | None = None,
    site: PathLike | Site | None = None,
    topics: dict[str, str] | None = None,
    overwrite: bool = False,
    radio: str = "ideal",
) -> Path:
    """Write a GIF of one drive, by default the longest, as a model tracks it. It needs no ROS."""
    check_writable(Path(out), overwrite, ANIMATION, files_read(bag, models=[model], site=site))
    model, topics, site = as_model(model), as_topics(site, topics), as_site(site)
    drives = read_drives(bag, (), site, model.card.site, topics)
    chosen = max((each for each in drives if drive in (None, each.number)), key=len, default=None)
    if chosen is None:
        first, last = drives[0].number, drives[-1].number
        raise InputError(f"{bag} has no drive {drive}: they run from {first} to {last}")
    tracked = forecasts(bag, model, feedback, radio=radio, drives=[chosen.number], site=site, topics=topics)
    by_stamp = {forecast.stamp: _choice(forecast, served) for forecast, served in tracked}
    choices = [by_stamp[stamp] for stamp in chosen.stamps.tolist()]
    with whole_output(Path(out), overwrite) as draft:
        _draw(chosen, choices, model, draft, feedback, radio, site, topics)
    return Path(out)


def _choice(forecast: Forecast, served: int | None) -> Shown:
    return _shown(forecast.beam if served is None else served, forecast.probed, forecast.codebook)


def _shown(served: int, probes: np.ndarray, codebook: Codebook) -> Shown:
    """From the radio's own ids."""
    return Shown(int(places_of(served, codebook)), places_of(probes, codebook))


def _draw(
    drive: Drive,
    choices: Sequence[Shown],
    model: Model,
    out: Path,
    feedback: str,
    radio: str,
    site: Site | None = None,
    topics: dict[str, str] | None = None,
) -> None:
    codebook = codebook_of(drive, model)
    kind = "simulated" if drive.site.simulated else "recorded"
    title = f"A {kind} drive: model {Path(model.name).name}, feedback {feedback}, {radio} radio"
    is_new = model.site_index(drive.site, codebook) is None
    subtitle = "The model was not trained at this site. " * is_new + _described(radio_named(radio))
    yaw = model.extractor(drive.site, codebook).array_yaw
    animation = Animation(drive, choices, codebook, yaw, title, subtitle)
    with Bag(drive.bag, topics) as bag:
        events = fused(bag, Fusion(site, model.card.site))
        animation.write(out, (each for each in events if isinstance(each, Frame)))


def _described(radio: Radio) -> str:
    if not radio.delay:
        return "The radio is exact and instant."
    late = f"{radio.delay} slot{'s' * (radio.delay > 1)} late"
    return f"The radio adds {radio.noise:g} dB of noise, rounds to whole dB and reports {late}."


def _as_run(drive: Drive, choices: Sequence[Shown], conditions: Conditions) -> Run:
    """The beams and probes that the nodes published, in the form that is scored."""
    run = Run.blank(drive, drive.powers.shape[1], keep=False)
    run.served[:], run.probes[:] = zip(
        *((choice.served, len(choice.probes)) for choice in choices), strict=True
    )
    run.in_hand[np.argmax(drive.measured_count > 0) + conditions.wait :] = True
    return run


def _outcome(scores: Scores) -> Outcome:
    link = scores["link"]
    return Outcome(link["loss_db"], link["within_1_db"], link["probes_per_frame"])
