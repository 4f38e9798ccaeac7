"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from beam_tracking_ros.common.defaults import DEFAULT_MODEL
from beam_tracking_ros.common.errors import InputError

Bag = Annotated[Path, typer.Argument(help="A bag: a ROS 2 folder, an MCAP or db3 file, or a ROS 1 bag.")]
Bags = Annotated[list[Path], typer.Argument(metavar="BAGS", help="One or more bags.")]
MODEL_HELP = "A model file, a shipped model (general, canyon, roundabout, roadside), or none."
Model = Annotated[str, typer.Option(help=MODEL_HELP)]
Feedback = Annotated[
    str, typer.Option(help="What it learns of past slots: none, best, sweep, probe:K, adaptive.")
]
RADIO_HELP = "ideal (exact and instant), typical (0.5 dB of noise, a slot late) or slow (1 dB, two slots)."
Radio = Annotated[str, typer.Option(help=f"The radio that answers the probes: {RADIO_HELP}")]
ToleratedLoss = Annotated[
    float | None, typer.Option(help="adaptive: add a probe while it saves more dB than this.")
]
ProbeBudget = Annotated[float | None, typer.Option(help="adaptive: mean probes a slot to spend.")]
Drives = Annotated[str | None, typer.Option(help="Only these drives, such as 1,2,5-9.")]
Fold = Annotated[str | None, typer.Option(metavar="I/N", help="Episodes numbered I modulo N are the test.")]
Params = Annotated[Path | None, typer.Option(help="A parameter file: its `site` and `topics` apply.")]
Config = Annotated[Path | None, typer.Option(help="A YAML file of training settings.")]
Steps = Annotated[int | None, typer.Option(help="Most gradient steps of each stage.")]
Seed = Annotated[int | None, typer.Option(help="Of everything that is drawn at random.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Topics = Annotated[
    list[str] | None,
    typer.Option(metavar="INPUT=TOPIC", help="The bag's topic for an input: lidar/points=/os1/points."),
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing output.")]
# For the live commands, where an option that is left out must not override the parameter file.
LiveModel = Annotated[str | None, typer.Option(help=f"{MODEL_HELP} Default: {DEFAULT_MODEL}.")]
LiveFeedback = Annotated[
    str | None, typer.Option(help="none, best, sweep, probe:K or adaptive (the default).")
]
LiveParams = Annotated[str | None, typer.Option(metavar="YAML", help="A parameter file.")]
LiveSettings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter, such as lead_time=0.01. Repeatable."),
]


def chosen_topics(options: list[str] | None) -> dict[str, str]:
    """{input: the bag's topic} from options like lidar/points=/os1/points."""
    chosen: dict[str, str] = {}
    for option in options or ():
        name, equals, topic = (part.strip() for part in option.replace(":=", "=").partition("="))
        if not equals:
            raise InputError(f"--topic {option}: write INPUT=TOPIC, as in lidar/points=/os1/points")
        if chosen.setdefault(name.strip("/"), topic) != topic:
            raise InputError(f"--topic {name} is given twice: keep one")
    return chosen


def parameters(settings: list[str] | None, **named: Any) -> dict[str, Any]:
    """The nodes' parameters, from `--set` and from the options of their own that were given."""
    given = {name: value for name, value in named.items() if value is not None}
    return dict(map(_setting, settings or ())) | given


def _setting(text: str) -> tuple[str, Any]:
    """Lists and mappings are YAML. Other values stay text, which the parameter's own type then reads."""
    import yaml

    name, equals, value = (part.strip() for part in text.replace(":=", "=", 1).partition("="))
    try:
        if equals:
            return name, yaml.safe_load(value) if value.startswith(("[", "{")) else value
    except (yaml.YAMLError, ValueError):
        pass
    raise InputError(f"--set {text}: write NAME=VALUE, such as 'site.base_station=[33.42, -111.93, 350]'")
