"""Which processes make the graph. `beamtrack run` and the launch files both start what this plans."""

import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

from beam_tracking_ros.bridge.addresses import Endpoints
from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.fleet.edge import Edge
from beam_tracking_ros.nodes.fusion.recording import check_recording
from beam_tracking_ros.nodes.ros.parameters import Parameters, as_ros_arguments, parameters_from
from beam_tracking_ros.radio.numbering import as_listed
from beam_tracking_ros.recordings import topics
from beam_tracking_ros.sensing.readings import Report
from beam_tracking_ros.sensing.site import Site
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.model.model import Model, load_model

RVIZ_CONFIG = "tracker.rviz"
FIRST_MESSAGES = 20  # of `site` and `radio/powers`, looked at for the size of the codebook


class Process(NamedTuple):
    name: str
    command: list[str]
    ros_arguments: list[str]
    essential: bool = True  # its end ends the graph


def plan(
    given: Mapping[str, Any],
    namespace: str = "",
    split: bool = False,
    markers: bool = False,
    rviz: bool = False,
    remaps: Sequence[str] = (),
) -> list[Process]:
    """Check all that can be checked now, so that a fault gets one message and not one from each process."""
    if find_spec("rclpy") is None:
        require("rclpy", "ros")
    if not re.fullmatch(r"/?([A-Za-z_]\w*(/[A-Za-z_]\w*)*/?)?", namespace, re.ASCII):
        raise InputError(f"namespace '{namespace}': use letters, digits and _, and start with a letter")
    settings = parameters_from(given)
    if rviz and settings.bag and not settings.record and not {"loop", "passes"} & settings.model_fields_set:
        given = {**given, "loop": True}  # else RViz would close with the bag, perhaps before it has drawn
        settings = parameters_from(given)
    _check_inputs(settings)
    shared = [word for remap in remaps for word in ("-r", remap)]
    shared += ["-r", f"__ns:=/{namespace.strip('/')}"] if namespace.strip("/") else []
    arguments = as_ros_arguments(given) + shared
    names = ["fusion_node", "tracker_node"] if split else ["pipeline"]
    names += ["marker_node"] * (markers or rviz)
    # A bag has its own radio, so one parameter file serves for driving and for replaying.
    names += ["replay"] if settings.bag else ["bridge_node"] * bool(settings.bridge)
    module = "beam_tracking_ros.nodes.process.main"
    processes = [Process(name, [sys.executable, "-m", module, name], arguments) for name in names]
    if rviz:
        clock = ["-p", "use_sim_time:=true"] * settings.use_sim_time
        processes.append(Process("rviz2", _rviz_command(settings), clock + shared, bool(settings.bag)))
    return processes


def _check_inputs(settings: Parameters) -> None:
    model = load_model(settings.model, settings.device)
    site = settings.full_site()  # reads the codebook file
    if settings.store:  # the nodes may start from a cached model, so this one need not fit
        Edge(settings.store, settings.public_key, settings.channel, settings.cache or None)  # reads the key
    else:
        model.codebook_at(site)
    check_recording(settings)
    if settings.memory_file:
        SiteMemories.read(Path(settings.memory_file).expanduser())
    if settings.bag:
        _check_bag(settings, model)
    elif settings.bridge:
        Endpoints.parse(settings.bridge, settings.bridge_listen)


def _check_bag(settings: Parameters, model: Model) -> None:
    from beam_tracking_ros.recordings.reader import Bag

    if settings.links:
        raise InputError("`bag` replays one link: play a bag of several with `ros2 bag play`")
    path = settings.bag_path
    with Bag(path, settings.topics) as bag:
        first = [reading for reading, _ in islice(bag.readings((topics.SITE, topics.POWERS)), FIRST_MESSAGES)]
    site = settings.full_site().over(next((each for each in first if isinstance(each, Site)), Site()))
    site = site.over(Site(codebook=model.card.site.codebook))
    sizes = [len(as_listed(each.powers, site.codebook)) for each in first if isinstance(each, Report)]
    try:
        if model.codebook_at(site, mode(sizes) if sizes else None) is None:
            raise InputError("it has no radio/powers and states no codebook: set site.codebook")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _rviz_command(settings: Parameters) -> list[str]:
    if (rviz := shutil.which("rviz2")) is None:
        raise InputError("rviz2 is not on the PATH: source a ROS installation that has it")
    here = Path(__file__).resolve()
    # In a checkout it lies at the top; once installed, in the prefix's share folder.
    folders = [here.parents[3], *(parent / "share" / "beam_tracking_ros" for parent in here.parents)]
    config = next(path for folder in folders if (path := folder / "rviz" / RVIZ_CONFIG).is_file())
    return [rviz, "-d", str(config), "-f", settings.site_frame]
