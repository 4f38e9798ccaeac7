"""Every node's parameters. The nodes share one set of names, so that one YAML file serves the whole graph."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator, model_validator

from beam_tracking_ros.common.defaults import BRIDGE_PORT, DEFAULT_MODEL
from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.settings import Settings, validated
from beam_tracking_ros.common.yaml_files import read_yaml
from beam_tracking_ros.nodes.ros.fleet_parameters import OutboxParameters, UpdateParameters
from beam_tracking_ros.radio.measuring import radio_named
from beam_tracking_ros.recordings import topics as names
from beam_tracking_ros.sensing.navigation.poses import SITE_FRAME, VEHICLE_FRAME
from beam_tracking_ros.sensing.site import Mount, Site
from beam_tracking_ros.tracking.policy import Policy

DEMO_DRIVE = Path(__file__).parents[1] / "demo_drive"
NODE_NAMES = ("fusion", "tracker", "markers", "player", "radio", "lidar", "gnss", "camera", "radar", "bridge")
PATHS = ("model", "codebook_file", "bag", "public_key")  # in a parameter file, these may be relative to it
# Every ROS node has these, so `ros2 param dump` lists them among ours.
ROS_PARAMETERS = ("start_type_description_service", "qos_overrides.")
PACKED = "packed_"  # and a number: a ROS parameter that holds others, as a JSON object


class SharedParameters(Settings):
    params: str = Field("", description="a YAML file of these parameters; those given directly win")
    model: str = Field(
        DEFAULT_MODEL,
        description="a model file or a shipped model's name; none is general without sensors and site memory",
    )
    site_frame: str = Field(SITE_FRAME, min_length=1, description="east-north-up at the base station")
    vehicle_frame: str = Field(VEHICLE_FRAME, min_length=1, description="the vehicle's frame")
    array_frame: str = Field("beam_array", min_length=1, description="the tracked array's; x is broadside")
    max_delay: float = Field(
        0.1, gt=0, description="s that a frame may queue before it is skipped for a newer one"
    )
    topics: dict[str, str] = Field(
        {}, description="the live topic, or the bag's, for an input; an empty name leaves the input out"
    )

    @field_validator("topics")
    @classmethod
    def _known_inputs(cls, topics: dict[str, str]) -> dict[str, str]:
        if unknown := set(topics) - set(names.INPUT_TOPICS):
            raise ValueError(f"'{min(unknown)}' is not an input; they are {', '.join(names.INPUT_TOPICS)}")
        return topics


class FusionParameters(OutboxParameters):
    site: Site = Field(Site(), description="what is known of the site and the rig")
    codebook_file: str = Field("", description="a file of beams with their angles or patterns")
    sync: Literal["latest", "approximate", "exact"] = Field(
        "latest", description="latest: each sensor's newest value. approximate, exact: message_filters"
    )
    sync_topics: tuple[str, ...] = Field(
        (names.LIDAR, names.GNSS), min_length=2, description="the inputs that message_filters matches"
    )
    sync_slop: float = Field(0.05, gt=0, description="s between the stamps of an approximate match")
    use_tf: bool = Field(False, description="look up the poses of unknown sensor frames with tf2")
    links: str = Field("", description="a pattern such as cars/*: track one link in each such namespace")
    link_timeout: float = Field(5.0, gt=0, description="s of silence after which such a link is forgotten")
    max_links: int = Field(256, ge=1, description="the most links that one process takes on")
    record: str = Field("", description="a new bag for the inputs, beam and beam_forecast")
    overwrite: bool = Field(False, description="let `record` replace an existing bag")

    @field_validator("site")
    @classmethod
    def _in_radians(cls, site: Site) -> Site:
        site.check_radians()
        return site

    @field_validator("sync_topics")
    @classmethod
    def _sensors(cls, topics: tuple[str, ...]) -> tuple[str, ...]:
        sensors = [
            topic
            for topic in names.INPUT_TOPICS
            if topic not in (*names.CONTEXT_TOPICS, *names.UNFRAMED_TOPICS, names.POWERS)
        ]
        if not set(topics) <= set(sensors) or len(set(topics)) < len(topics):
            raise ValueError(f"choose different inputs from {', '.join(sensors)}")
        return topics


class TrackerParameters(Policy, UpdateParameters):
    memory_file: str = Field("", description="keeps what was learnt of the site across restarts")
    device: Literal["cpu", "cuda"] = Field("cpu", description="cuda needs onnxruntime-gpu")
    collect_supports: bool = Field(False, description="adapt to the site from the sweeps that arrive")
    supports_file: str = Field("", description="where they are kept; default: MODEL.supports")
    shots: int = Field(5, ge=1, le=64, description="supports kept for each beam")
    adapt_period: float = Field(
        10.0, gt=0, description="s from one adapting, or saving of memory_file, to the next, at least"
    )


class ReplayParameters(Settings):
    bag: str = Field("", description="the recording to replay, or demo for the demo drive")
    rate: float = Field(1.0, ge=0, le=1000, description="times real time; 0 replays in lockstep")
    radio: str = Field("ideal", description="how the radio node measures and reports: ideal, typical or slow")
    loop: bool = Field(False, description="start again at the end")
    passes: int = Field(1, ge=1, description="how often to play the bag when `loop` is off")
    paused: bool = Field(False, description="wait for the service player/resume")
    delay: float = Field(0.5, ge=0, description="s before the first message, for other tools to connect")
    clock: Literal["own", "publish", "follow"] = Field(
        "own", description="publish: also send the bag's time on /clock. follow: play by /clock"
    )

    @field_validator("radio")
    @classmethod
    def _known_radio(cls, name: str) -> str:
        radio_named(name)
        return name.strip().lower()


class BridgeParameters(Settings):
    bridge: str = Field("", description="HOST:PORT of a radio that speaks UDP; only it is heard and answered")
    bridge_listen: str = Field(
        str(BRIDGE_PORT), description="HOST:PORT that this radio sends to; a PORT alone is on loopback"
    )

    @field_validator("bridge", "bridge_listen", mode="before")
    @classmethod
    def _port_alone(cls, address: Any) -> Any:
        """YAML reads it as a number."""
        return str(address) if isinstance(address, int) else address


class Parameters(SharedParameters, FusionParameters, TrackerParameters, ReplayParameters, BridgeParameters):
    use_sim_time: bool = Field(False, description="take the time from /clock")

    @model_validator(mode="after")
    def _check(self) -> "Parameters":
        if self.rate == 0 and (self.sync != "latest" or self.links or self.clock == "follow"):
            raise ValueError("rate 0 replays one link in lockstep: leave out sync, links and clock follow")
        if self.links and self.sync != "latest":
            raise ValueError("message_filters serves one link: leave out sync or links")
        if self.bridge and self.links:
            raise ValueError("a bridge serves one link: leave out links, and start a bridge_node in each")
        if self.codebook_file and self.site.codebook is not None:
            raise ValueError("give codebook_file or site.codebook, not both")
        return self

    @property
    def policy(self) -> Policy:
        return Policy(**{name: getattr(self, name) for name in Policy.model_fields})

    @property
    def bag_path(self) -> Path:
        path = Path(self.bag).expanduser()
        return DEMO_DRIVE if self.bag == "demo" and not (path / "metadata.yaml").exists() else path

    def full_site(self) -> Site:
        """`site`, with the codebook file read in, and with the renamed frames and topics for bags to keep."""
        roots = {self.site_frame: Mount(parent="site"), self.vehicle_frame: Mount(parent="vehicle")}
        renamed = {name: mount for name, mount in roots.items() if name not in (SITE_FRAME, VEHICLE_FRAME)}
        site = self.site.over(Site(mounts=renamed)) if renamed else self.site
        if self.topics and self.record:
            site = Site(driver_topics=self.topics).over(site)
        if not self.codebook_file:
            return site
        from beam_tracking_ros.recordings.codebook_files import read_codebook

        return Site(codebook=read_codebook(Path(self.codebook_file).expanduser())).over(site)


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Nested values under ROS's dotted names. An empty value is unset, but an empty topic is left out."""
    for key, value in values.items():
        name = f"{prefix}{key}".replace("mounts./", "mounts.")  # a frame id's leading slash means nothing
        if isinstance(value, Mapping):
            yield from flattened(value, f"{name}.")
        elif value is not None:
            yield name, value
        elif name.split(".")[-2:-1] == ["topics"]:
            yield name, ""


def _nested(values: Mapping[str, Any], source: str) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *groups, leaf = name.split(".")
        branch = tree
        for group in groups:
            branch = branch.setdefault(group, {})
            if not isinstance(branch, dict):
                raise InputError(f"{source}: '{group}' is given both a value and parts: keep one")
        branch[leaf] = value
    return tree


def _read_file(path: Path) -> dict[str, Any]:
    """A ROS parameter file, or the bare parameters. Sections for other packages' nodes are left alone."""
    document = read_yaml(path) or {}
    if not isinstance(document, dict):
        raise InputError(f"{path}: expected parameter names and their values")
    values: dict[str, Any] = {}
    entries = dict(flattened(document))
    for key, value in entries.items():
        node, section, name = key.rpartition("ros__parameters.")
        last = node.rstrip(".").replace(".", "/").rpartition("/")[2]
        if section and last not in ("", "*", "**", *NODE_NAMES):
            continue
        if name.startswith(ROS_PARAMETERS):
            continue
        if values.setdefault(name, value) != value:
            raise InputError(f"{path}: '{name}' has two values, but the nodes share their parameters")
    if entries and not values:
        raise InputError(f"{path}: no section is for these nodes: put the parameters under /**")
    for name in PATHS:
        if isinstance(values.get(name), str) and values[name] and (path.parent / values[name]).exists():
            values[name] = str(path.parent / values[name])
    return values


def _plain(value: Any) -> Any:
    """Python's paths, ranges, arrays and models, as a parameter file would hold them."""
    if isinstance(value, Mapping):
        return {name: _plain(each) for name, each in value.items()}
    if isinstance(value, list | tuple | range):
        return list(map(_plain, value))
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json", exclude_unset=True)
    if hasattr(value, "tolist"):
        return value.tolist()
    return str(value) if isinstance(value, Path) else value


def as_ros_arguments(given: Mapping[str, Any]) -> list[str]:
    """What gives a node in another process the same parameters.

    Each travels as JSON text, since `-p` refuses names such as `arrays.0` and `mounts.front-lidar`, and
    values such as a list of groups.
    """
    texts = (json.dumps({name: value}) for name, value in flattened(_plain(given)))
    return [word for at, text in enumerate(texts) for word in ("-p", f"{PACKED}{at}:={json.dumps(text)}")]


def _unpacked(values: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of `as_ros_arguments`. A parameter that is also given directly keeps that value."""
    direct = {name: value for name, value in values.items() if not name.startswith(PACKED)}
    packed: dict[str, Any] = {}
    for name in values.keys() - direct.keys():
        try:
            packed |= flattened(json.loads(values[name]))
        except (ValueError, TypeError, AttributeError):
            raise InputError(f"parameters: {name} is not a JSON object: set each by its own name") from None
    return packed | direct


def parameters_from(given: Mapping[str, Any]) -> Parameters:
    """From dotted or nested names, over those in the file that `params` names."""
    values = _unpacked(dict(flattened(_plain(given))))
    if file := values.get("params"):
        filed = _read_file(Path(str(file)).expanduser())
        values = filed | values
        try:
            return validated(Parameters, _nested(values, "parameters"), "parameters")
        except InputError:
            validated(Parameters, _nested(filed, file), file)  # name the file if the fault is in it
            raise
    return validated(Parameters, _nested(values, "parameters"), "parameters")
