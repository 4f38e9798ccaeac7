"""Turns the plain arguments that the commands share into settings."""

from collections.abc import Iterable
from pathlib import Path

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import validated
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.model import Model, load_model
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


def as_site(site: PathLike | Site | None) -> Site:
    """A Site, or the `site` section of a settings file or of a ROS parameter file."""
    if site is None or isinstance(site, Site):
        return site or Site()
    values = read_yaml(Path(site))
    if not isinstance(values, dict):
        raise InputError(f"{site}: expected a section `site:`")
    sections = [
        each["ros__parameters"]
        for each in values.values()
        if isinstance(each, dict) and "ros__parameters" in each
    ]
    found = next((each["site"] for each in sections or [values] if "site" in each), None)
    if found is None:
        raise InputError(f"{site}: expected a section `site:`")
    return validated(Site, found, site)
