"""Turns the plain arguments that the commands share into settings."""

from collections.abc import Iterable
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.nodes.fusion.recording import files_named
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model.model import SHIPPED, Model, load_model
from beam_tracking_ros.tracking.policy import Policy

PathLike = str | Path
Bags = PathLike | Iterable[PathLike]
Drives = str | Iterable[int] | None


def bag_paths(bags: Bags) -> list[Path]:
    paths = [Path(bags)] if isinstance(bags, str | Path) else [Path(bag) for bag in bags]
    if not paths:
        raise InputError("no bag was given")
    return list({path.resolve(): path for path in paths}.values())


def as_policy(feedback: str | Policy) -> Policy:
    return feedback if isinstance(feedback, Policy) else validated(Policy, {"feedback": feedback}, "option")


def as_model(model: PathLike | Model) -> Model:
    return model if isinstance(model, Model) else load_model(model)


def files_read(
    *paths: PathLike | None,
    models: Iterable[PathLike | Model | None] = (),
    site: PathLike | Site | None = None,
) -> list[Path]:
    """A command's inputs, which no output may replace. A parameter file brings the files that it names."""
    names = [each.name if isinstance(each, Model) else each for each in models if each is not None]
    files = [Path(each) for each in (*paths, *names) if each is not None]
    files += [SHIPPED / f"{name}.beam" for name in names]
    if isinstance(site, PathLike):
        files += files_named(parameters_from({"params": str(site)}))
    return files


def as_site(site: PathLike | Site | None) -> Site:
    """A Site, or what a parameter file of the nodes says of the site."""
    if site is None or isinstance(site, Site):
        return site or Site()
    return parameters_from({"params": str(site)}).full_site()


def as_topics(site: PathLike | Site | None, topics: dict[str, str] | None = None) -> dict[str, str]:
    """`topics`, over those of a parameter file."""
    filed = {} if site is None or isinstance(site, Site) else parameters_from({"params": str(site)}).topics
    return filed | (topics or {})
