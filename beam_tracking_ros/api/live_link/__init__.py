"""`LiveLink`: the whole tracker without ROS."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from beam_tracking_ros.common.errors import InputError, check_limit
from beam_tracking_ros.common.limits import MAX_POINTS
from beam_tracking_ros.nodes.ros.parameters import parameters_from
from beam_tracking_ros.radio.numbering import as_listed, as_reported, report_of
from beam_tracking_ros.sensing import readings
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.fusion import Fusion
from beam_tracking_ros.sensing.objects.boxes import checked_boxes
from beam_tracking_ros.sensing.readings import SECOND, Report
from beam_tracking_ros.tracking.candidates.spotter import Sighting
from beam_tracking_ros.tracking.filter.memories import SiteMemories
from beam_tracking_ros.tracking.forecast import Forecast
from beam_tracking_ros.tracking.inputs.observation import Observation
from beam_tracking_ros.tracking.link import Link
from beam_tracking_ros.tracking.model.installation import searched_sensors
from beam_tracking_ros.tracking.model.model import load_model
from beam_tracking_ros.tracking.monitor import LinkStatus

if TYPE_CHECKING:  # most links start without these, and so sooner
    from beam_tracking_ros.api.live_link.own_source import OwnSource
    from beam_tracking_ros.evaluation.custom import CustomModel

_NODES_ONLY = ("bag", "links", "record", "record_labelled", "store", "collect_supports")


class Decision(NamedTuple):
    beam: int  # serve this one
    probes: tuple[int, ...]  # and measure these
    state: str
    power: float  # dB expected of `beam`; NaN before the first power is reported
    forecast: Forecast  # each beam's probability, now and at later horizons

    # Properties, so that a decision still unpacks into five values.
    @property
    def array(self) -> int:
        """The number of the array that has `beam`, from 0."""
        return self.forecast.array

    @property
    def array_name(self) -> str | None:
        return self.forecast.codebook.arrays_stated[self.array].name


class LiveLink:
    """Keywords are the nodes' parameters. Times are seconds on any one clock.

    Call its methods in the order in which things arrive. Bad input raises InputError and changes nothing.
    """

    def __init__(self, **parameters: Any) -> None:
        if idle := [name for name in _NODES_ONLY if parameters.get(name)]:
            raise InputError(f"`{idle[0]}` works only in the nodes: see `beamtrack run`")
        settings = parameters_from(parameters)
        self._model = model = load_model(settings.model, settings.device)
        self._fusion = Fusion(settings.full_site(), model.card.site)
        self._file = Path(settings.memory_file).expanduser() if settings.memory_file else None
        self._link = Link(model, settings.policy, SiteMemories.read(self._file) if self._file else None)
        self._link.site = self._fusion.site
        self._codebook = model.codebook_at(self._fusion.site)
        self._frame: Frame | None = None  # the newest, until the link has seen it
        self._searched = searched_sensors(model.card)
        self._own: OwnSource | None = None

    def report(self, t: float, powers: Mapping[int, float] | ArrayLike) -> None:
        """What was measured at `t`: {id: dB}, or an array as on radio/powers, with NaN for no reading."""
        if not isinstance(powers, Mapping):
            values = _array(powers, "powers", 1)
            if len(values):
                report = Report(_stamp(t), np.where(np.isfinite(values), values, np.float32("nan")))
                self._link.report(report := self._fusion.understood(report))
                if self._own:
                    self._own.report(report)
                if self._codebook is None or self._codebook.size != len(report.powers):
                    self._codebook = self._model.codebook_at(self._fusion.site, len(report.powers))
                return
            powers = {}
        self.report(t, report_of(list(powers), _array(list(powers.values()), "powers", 1), self._codebook))

    def fix(self, t: float, latitude: float, longitude: float, altitude: float | None = None) -> None:
        """The vehicle's position in degrees, and metres above the WGS 84 ellipsoid."""
        place = _array([latitude, longitude, altitude], "a fix", 1, np.float64).tolist()
        if abs(place[0]) > 90:
            raise InputError(f"{latitude} is no latitude: give degrees, and the latitude first")
        self._push(readings.Fix(_stamp(t), *place))

    def heading(self, t: float, yaw: float) -> None:
        """Where the vehicle's nose points, in radians anticlockwise from east."""
        angle = _array(yaw, "a heading", 0, np.float64).item()
        if abs(angle) > math.tau + 1e-6:
            raise InputError(f"the heading {yaw} is over a full turn: give radians")
        self._push(readings.Heading(_stamp(t), angle))

    def cloud(self, t: float, points: ArrayLike, frame: str = "lidar") -> None:
        """A LIDAR scan (n, 3) in metres, in a `frame` that `site.mounts` places."""
        self._push(readings.Cloud(_stamp(t), frame, _points(points)))

    def picture(self, t: float, image: np.ndarray | bytes, frame: str = "camera") -> None:
        """(rows, columns, 3) uint8 in BGR order, or the bytes of a JPEG or PNG."""
        if not isinstance(image, bytes) and (
            np.shape(image)[2:] != (3,) or np.asarray(image).dtype != np.uint8
        ):
            raise InputError("a picture must be (rows, columns, 3) uint8, or the bytes of a JPEG or PNG")
        self._push(readings.Picture(_stamp(t), frame, image if isinstance(image, bytes) else np.array(image)))

    def detections(self, t: float, boxes: ArrayLike, frame: str = "camera") -> None:
        """A detector's boxes (n, 4) in the picture of time `t`, in any order; there may be none.

        Each is centre x, centre y, width and height, as shares of the picture.
        """
        array = _array(boxes, "boxes", None)
        if array.shape != (0,) and array.shape[1:] != (4,):
            raise InputError(f"boxes must have the shape (n, 4), not {array.shape}")
        advice = "give shares of its width and height, not pixels"
        for candidates in self._fusion.follow(_stamp(t), checked_boxes(array.reshape(-1, 4), advice), frame):
            self._link.see(candidates)

    def camera_info(self, width: int, focal_length: float, axis: float | None = None) -> None:
        """The pictures' width, and a CameraInfo's K[0] and K[2], in pixels. They only give a head start."""
        values = _array([width, focal_length, (width - 1) / 2 if axis is None else axis], "camera info", 1)
        if not (np.isfinite(values).all() and values.min() > 0):
            raise InputError("the width, the focal length and the axis must be positive numbers of pixels")
        lens = (values[1:] + np.array([0, 0.5])) / values[0]
        self._fusion.push(readings.PictureSize(int(values[0]), 1, *lens.tolist()), 0)  # no box is in pixels

    def prior(self, t: float, probabilities: Mapping[int, float] | ArrayLike) -> None:
        """What your own model expects at `t`: {id: probability}, or an array as in `report`."""
        if isinstance(probabilities, Mapping):
            weights = _array(list(probabilities.values()), "a prior", 1)
            probabilities = report_of(list(probabilities), weights, self._codebook)
        prior = readings.OwnPrior.of(_stamp(t), _array(probabilities, "a prior", 1))
        self._link.see(readings.OwnPrior(prior.stamp, as_listed(prior.probabilities, self._codebook)))

    def add_model(self, model: "CustomModel") -> None:
        """From now on each slot runs this model of `api.own_model`, and takes its forecast as a `prior`."""
        from beam_tracking_ros.api.live_link.own_source import OwnSource

        self._own = OwnSource(model, self._link.policy)

    def own_prior(self, t: float) -> np.ndarray:
        """What that model expects in the slot at `t`, as `prior` and the topic `beam_prior` take it."""
        if self._own is None or self._codebook is None:
            raise InputError("call add_model first, and set site.codebook or report one value for each beam")
        self._observe()
        return as_reported(self._own.probabilities(_stamp(t), self._codebook.size), self._codebook)

    def radar_cube(self, t: float, iq: ArrayLike, frame: str = "radar") -> None:
        """Complex samples (antennas * chirps, samples), as `site.chirp` describes them."""
        self._push(readings.RadarCube(_stamp(t), frame, _array(iq, "a radar cube", 2, np.complex64)))

    def radar_points(
        self,
        t: float,
        points: ArrayLike,
        speeds: Sequence[float] | None = None,
        strengths: Sequence[float] | None = None,
        frame: str = "radar",
    ) -> None:
        """Detections (n, 3) in metres, with their speeds away from the radar in m/s and strengths in dB."""
        places = _points(points)
        extras = [
            np.full(len(places), np.nan, "f4") if each is None else _array(each, "radar values", 1)
            for each in (speeds, strengths)
        ]
        if any(len(each) != len(places) for each in extras):
            raise InputError(f"give one speed and one strength for each of the {len(places)} radar points")
        self._push(readings.RadarPoints(_stamp(t), frame, places, *extras))

    def decide(self, t: float) -> Decision:
        """Begin a slot. The same `t` again revises its beam with the reports that have come since."""
        stamp = _stamp(t)
        self._observe()
        if self._own and self._codebook:
            self.prior(t, self.own_prior(t))
        forecast = self._link.decide(stamp).by_id()
        probes = tuple(forecast.probed.tolist())
        return Decision(forecast.beam, probes, forecast.state.value, forecast.power, forecast)

    def candidates(self) -> list[Sighting]:
        """What the sensors saw at the last decision, and which of it each takes for the link."""
        return self._link.sightings()

    def status(self, t: float) -> LinkStatus:
        """The state at `t`, with the report's age, the radio's clock offset and the unused reports."""
        return self._link.status(_stamp(t))

    def save(self) -> None:
        """Write what was learnt of the site to `memory_file`. Leaving a `with` block does so too."""
        if self._file is None:
            raise InputError("there is nowhere to save the site memory: pass memory_file")
        self._link.memories.write(self._file)

    def __enter__(self) -> "LiveLink":
        return self

    def __exit__(self, *_: object) -> None:
        if self._file is not None:
            self.save()

    def _observe(self) -> None:
        self._frame = next(reversed(self._fusion.flush()), self._frame)  # a decision waits for no sensor
        if self._frame is None:
            return
        frame, self._frame, card = self._frame, None, self._model.card
        for candidates in self._fusion.search(frame, self._searched):
            self._link.see(candidates)
        self._link.observe(Observation.of(frame, card.frame_views))
        if self._own:
            self._own.observe(Observation.of(frame, self._own.views))

    def _push(self, reading: readings.Stamped) -> None:
        frames = [each for each in self._fusion.push(reading, reading.stamp) if isinstance(each, Frame)]
        self._frame = frames[-1] if frames else self._frame


def _stamp(t: float) -> int:
    """In whole microseconds, all that a float keeps of a date. A stamp of zero would mean 'unknown'."""
    if not isinstance(t, int | float | np.number) or not math.isfinite(t) or abs(t) > 4e9:
        raise InputError(f"the time {t!r} is not a number of seconds")
    return round(float(t) * 1e6) * (SECOND // 1_000_000) or 1


def _array(values: Any, what: str, dimensions: int | None, kind: type = np.float32) -> np.ndarray:
    """A copy, since a driver may use its buffer again."""
    try:
        with np.errstate(over="ignore"):  # too large a number becomes infinite, and is left out as such
            array: np.ndarray = np.array(values, kind)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be numbers ({error})") from None
    if dimensions not in (None, array.ndim):
        raise InputError(f"{what} must have {dimensions} dimensions, not the shape {array.shape}")
    return array


def _points(points: ArrayLike) -> np.ndarray:
    array = _array(points, "points", 2)
    check_limit("points", len(array), MAX_POINTS)
    if array.shape[1] < 3:
        raise InputError(f"points need x, y and z, but have the shape {array.shape}")
    return array[:, :3]
