"""A GIF of one drive: cloud, vehicle and beams from above, beside the beams and probes over time."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon
from PIL import Image

from beam_tracking_ros.common.outputs import SIGNATURE
from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.plots import number_rows
from beam_tracking_ros.radio.codebook import Codebook
from beam_tracking_ros.sensing.array_poses import array_poses, beam_direction
from beam_tracking_ros.sensing.frame import Frame
from beam_tracking_ros.sensing.maps.coordinates import RECEIVER_SIZE
from beam_tracking_ros.sensing.maps.voxels import GROUND_CLEARANCE
from beam_tracking_ros.sensing.navigation.poses import placed_points
from beam_tracking_ros.sensing.readings import SECOND, Cloud
from beam_tracking_ros.tracking.filter.order import rank_order
from beam_tracking_ros.tracking.losses import losses_of

MOST_PICTURES, MOST_POINTS = 150, 12_000
SHORTEST_PICTURE, LONGEST_PICTURE = 60, 200  # ms
SHOWN_LOSS = 20.0  # dB under the best beam at which the power map turns black
BACKGROUND, INK, CLOUD = "#14161c", "#e8e8e8", "#7c8596"
TALL, CAR_HEIGHT = "#ff8a5c", 2.0  # m above the road; what is taller can block the link
MEAN_SECONDS = 0.5  # over which the line of the probes is averaged
MIRROR_REACH, MIRROR_DEPTH = 2.0, 0.4  # m along and across a flat surface, within which its returns lie
MIRROR_SHARE, MIRROR_RETURNS = 0.8, 3  # of the returns within that reach, on the surface; and the fewest
VEHICLE, PROBED, SERVED, BEST = "#3d9bff", "#ffc233", "#35e06a", "#ff5ad9"


class Shown(NamedTuple):
    """What the tracker did in one slot."""

    served: int
    probes: np.ndarray  # beam indices


def bounce(origin: complex, direction: complex, far_end: complex, cloud: np.ndarray) -> complex | None:
    """Where a ray that misses `far_end` meets a surface that mirrors it there.

    A surface does so if its normal halves the angle between the two legs. Points are east + i north, in m,
    and `direction` is a unit vector.
    """
    if abs(((far_end - origin) / direction).imag) < RECEIVER_SIZE[0] / 2:
        return None
    along = (cloud - origin) / direction
    met = along.real[(np.abs(along.imag) < MIRROR_DEPTH) & (along.real > MIRROR_REACH)]
    for hit in origin + direction * np.unique(met.round(1)):
        normal = np.exp(1j * np.angle(np.exp(1j * np.angle(far_end - hit)) - direction))
        near = cloud[np.abs(cloud - hit) < MIRROR_REACH]
        flat = np.abs(((near - hit) / normal).real) < MIRROR_DEPTH
        is_wide = flat.sum() >= MIRROR_RETURNS and np.ptp(((near[flat] - hit) / normal).imag) > MIRROR_REACH
        if is_wide and flat.mean() >= MIRROR_SHARE:
            return complex(hit)
    return None


@dataclass
class Animation:
    drive: Drive
    choices: Sequence[Shown]  # one a slot
    codebook: Codebook
    array_yaw: float | None  # None: beams are not drawn in the scene
    title: str
    subtitle: str = ""

    def write(self, out: Path, frames: Iterable[Frame]) -> None:
        """`frames` are the bag's, of all its drives."""
        every = math.ceil(len(self.drive) / MOST_PICTURES)
        clouds = self._clouds(frames, every)
        self._lay_out(list(clouds.values()))
        canvas = FigureCanvasAgg(self._figure)
        canvas.draw()
        still = canvas.copy_from_bbox(self._figure.bbox)
        pictures = []
        for index in range(0, len(self.drive), every):
            canvas.restore_region(still)
            self._show(index, clouds.get(self.drive.frame_of[index], np.zeros((0, 3))))
            for artist in self._moving:
                self._figure.draw_artist(artist)
            pictures.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
        # One palette for all, so that the GIF stores only what changes.
        palette = pictures[-1].quantize(128, Image.Quantize.MAXCOVERAGE)
        first, *rest = (each.quantize(palette=palette, dither=Image.Dither.NONE) for each in pictures)
        duration = np.clip(1000 * self._times[-1] / len(pictures), SHORTEST_PICTURE, LONGEST_PICTURE)
        first.save(
            out, "GIF", save_all=True, append_images=rest, duration=int(duration), loop=0, comment=SIGNATURE
        )

    def _clouds(self, frames: Iterable[Frame], every: int) -> dict[int, np.ndarray]:
        """(n, 3) east, north and height of the returns above the road, by frame. The height may be NaN."""
        clouds, shown = {}, set(self.drive.frame_of[::every].tolist())
        for frame in frames:
            if frame.drive != self.drive.number:
                continue
            cloud, pose = frame.reading(Cloud), frame.poses.get("lidar")
            if frame.index in shown and cloud is not None and pose is not None:
                points = placed_points(cloud.points, pose, MOST_POINTS)
                points = points - (0, 0, math.nan if frame.site.ground_z is None else frame.site.ground_z)
                clouds[frame.index] = points[~(points[:, 2] <= GROUND_CLEARANCE)]
            if frame.index == self.drive.frame_of[-1]:
                break
        return clouds

    def _lay_out(self, clouds: list[np.ndarray]) -> None:
        self._figure = figure = Figure((9.6, 5.4), dpi=100, facecolor=BACKGROUND)
        scene, chart = figure.add_axes((0.06, 0.18, 0.44, 0.64)), figure.add_axes((0.57, 0.37, 0.41, 0.45))
        counts = figure.add_axes((0.57, 0.18, 0.41, 0.16), sharex=chart)
        by_angle = "beam, in order of angle" if self.codebook.beam_angles is not None else "beam"
        for axes, across, up in (
            (scene, "east (m)", "north (m)"),
            (chart, "", by_angle),
            (counts, "time (s)", "probes"),
        ):
            axes.set_facecolor(BACKGROUND)
            axes.set_xlabel(across, color=INK)
            axes.set_ylabel(up, color=INK)
            axes.tick_params(colors=INK, labelsize=8)
            axes.spines[:].set_color(CLOUD)
        figure.text(0.06, 0.95, self.title, color=INK, size=12, weight="bold")
        figure.text(0.06, 0.905, self.subtitle, color=INK, size=9.5)
        figure.text(0.98, 0.835, "lighter is more power", color=INK, size=9, ha="right")
        self._caption = figure.text(0.06, 0.835, "", color=INK, size=10, family="monospace")
        self._lay_out_scene(scene, clouds)
        self._lay_out_chart(chart)
        self._lay_out_counts(counts)
        names = {CLOUD: "LIDAR", TALL: f"over {CAR_HEIGHT:g} m: truck, wall"}
        returns = [Line2D([], [], linestyle=":", color=colour, label=name) for colour, name in names.items()]
        keys = [self._mast, self._car, *returns * bool(clouds), *self._rays.values(), self._reflection]
        style = {"frameon": False, "labelcolor": INK, "fontsize": 9, "columnspacing": 1.2}
        figure.legend(handles=keys, loc="lower center", ncol=len(keys), **style)
        self._moving = [
            self._cloud,
            self._tall,
            self._count_dots,
            self._count_line,
            self._trail,
            *self._rays.values(),
            self._reflection,
            self._car,
        ]
        self._moving += [self._probe_dots, self._served_line, self._cursor, self._caption]
        for artist in self._moving:
            artist.set_animated(True)

    def _lay_out_scene(self, scene: Axes, clouds: list[np.ndarray]) -> None:
        track = self.drive.motion[:, :2]
        shown = [np.zeros((1, 2)), track[np.isfinite(track[:, 0])]]
        shown += [np.percentile(cloud[:, :2], [15, 85], axis=0) for cloud in clouds[:1] if len(cloud)]
        low, high = np.concatenate(shown).min(axis=0), np.concatenate(shown).max(axis=0)
        box = scene.get_window_extent().size
        half = 0.55 * np.max((high - low + 6) / box) * box  # metres are as long across as up
        scene.set_xlim((low[0] + high[0]) / 2 + np.array([-half[0], half[0]]))
        scene.set_ylim((low[1] + high[1]) / 2 + np.array([-half[1], half[1]]))
        (self._mast,) = scene.plot(0, 0, "^", color=INK, markersize=9, label="base station")
        (self._cloud,) = scene.plot([], [], ".", color=CLOUD, markersize=2, markeredgewidth=0)
        (self._tall,) = scene.plot([], [], ".", color=TALL, markersize=2.5, markeredgewidth=0)
        (self._trail,) = scene.plot([], [], color=VEHICLE, linewidth=1)
        self._car = Polygon(np.zeros((4, 2)), color=VEHICLE, label="vehicle")
        scene.add_patch(self._car)
        self._rays = {
            colour: LineCollection([], colors=colour, linewidths=width, label=name)
            for name, colour, width in (("probed", PROBED, 0.7), ("best", BEST, 1.2), ("served", SERVED, 2.5))
        }
        (self._reflection,) = scene.plot([], [], "--", color=SERVED, linewidth=1.5, label="reflection")
        for rays in self._rays.values():
            scene.add_collection(rays, autolim=False)

    def _lay_out_chart(self, chart: Axes) -> None:
        drive, ranks = self.drive, self.codebook.ranks
        self._times = (drive.stamps - drive.stamps[0]) / SECOND
        unknown = np.full((len(drive), len(ranks)), np.nan)
        self._losses = losses_of(drive.truth) if drive.powers.size else unknown
        order = rank_order(self.codebook)
        by_rank = self._losses[:, order].reshape(len(drive), self.codebook.beams, -1)
        reach = min(SHOWN_LOSS, np.fmax(np.fmax.reduce(self._losses, axis=None), 1))
        shade = -np.nan_to_num(np.fmin.reduce(by_rank, axis=2), nan=reach).T
        chart.pcolormesh(
            self._times, np.arange(self.codebook.beams), shade, cmap="gray", vmin=-reach, vmax=0.4 * reach
        )
        number_rows(chart, self.codebook.beam_ids[order[:: self.codebook.receive_beams]])
        (self._probe_dots,) = chart.plot([], [], ".", color=PROBED, markersize=3)
        (self._served_line,) = chart.plot([], [], "_", color=SERVED, markersize=3, markeredgewidth=1.5)
        self._cursor = chart.axvline(0, color=INK, linewidth=0.6)
        chart.tick_params(labelbottom=False)
        self._counts = counts = np.array([len(choice.probes) for choice in self.choices])
        self._probes_until = np.cumsum(counts)
        self._probed = np.repeat(self._times, counts), ranks[np.concatenate([c.probes for c in self.choices])]
        self._served = ranks[[choice.served for choice in self.choices]]

    def _lay_out_counts(self, counts: Axes) -> None:
        """Each slot's probes, and their recent mean. That leaves out the sweep that opens the drive."""
        slots = np.arange(len(self._times))
        before = np.searchsorted(self._times, self._times - MEAN_SECONDS)
        recent = (self._probes_until - self._probes_until[before]) / np.maximum(slots - before, 1)
        self._mean_counts = np.where(slots > before, recent, self._counts)
        counts.set_yscale("symlog", linthresh=1, linscale=0.2)
        counts.set_ylim(0, 1.5 * self.codebook.size)
        ticks = 4 ** np.arange(int(math.log(self.codebook.size, 4) + 1e-9) + 1)
        counts.set_yticks(ticks, map(str, ticks))
        counts.minorticks_off()
        counts.grid(axis="y", color=CLOUD, linewidth=0.3)
        (self._count_dots,) = counts.plot([], [], ".", color=PROBED, markersize=2)
        (self._count_line,) = counts.plot([], [], color=INK, linewidth=1)

    def _show(self, index: int, returns: np.ndarray) -> None:
        cloud, is_tall, shown = returns[:, :2], returns[:, 2] > CAR_HEIGHT, slice(index + 1)
        motion, (served, probes) = self.drive.motion[index], self.choices[index]
        self._cloud.set_data(*cloud[~is_tall].T)
        self._tall.set_data(*cloud[is_tall].T)
        self._count_dots.set_data(self._times[shown], self._counts[shown])
        self._count_line.set_data(self._times[shown], self._mean_counts[shown])
        self._trail.set_data(*self.drive.motion[: index + 1, :2].T)
        corners = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) / 2
        outline = corners.real * RECEIVER_SIZE[0] + 1j * corners.imag * RECEIVER_SIZE[1]
        outline = outline * np.exp(1j * np.nan_to_num(motion[5])) + complex(*motion[:2])
        self._car.set_xy(np.column_stack([outline.real, outline.imag]))
        self._reflection.set_data([], [])
        best = np.flatnonzero(self._losses[index] == 0)[:1]
        for colour, beams, share in (
            (PROBED, probes, 0.6),
            (SERVED, np.array([served]), 1.0),
            (BEST, best, 1.15),
        ):
            segments = self._segments(motion, beams, share)
            # Only a beam that carries power has found a way to the vehicle.
            carries = colour != PROBED and segments and self._losses[index, beams[0]] < SHOWN_LOSS
            if carries and (path := self._reflected(segments[0], motion, cloud)) is not None:
                segments = [path[:2]]
                if colour == SERVED:
                    self._reflection.set_data(*path[1:].T)
            self._rays[colour].set_segments(segments)
        self._probe_dots.set_data(*(each[: self._probes_until[index]] for each in self._probed))
        self._served_line.set_data(self._times[: index + 1], self._served[: index + 1])
        self._cursor.set_xdata([self._times[index]] * 2)
        loss = self._losses[index, served]
        self._caption.set_text(
            f"beam {self.codebook.beam_ids[served]:3d}  probes {len(probes):2d}/{self.codebook.size}"
            + (f"  loss {loss:4.1f} dB" if self.drive.swept[index] and np.isfinite(loss) else "")
            + "  reflected" * bool(np.size(self._reflection.get_xdata()))
        )

    def _reflected(self, ray: np.ndarray, motion: np.ndarray, cloud: np.ndarray) -> np.ndarray | None:
        """(3, 2) the array, the surface and the far end, if the `ray` (2, 2) gets there by a reflection."""
        origin, end = ray @ (1, 1j)
        far_end = 0j if self.drive.site.array_on_vehicle else complex(*motion[:2])
        hit = bounce(origin, np.exp(1j * np.angle(end - origin)), far_end, cloud @ (1, 1j))
        return None if hit is None else np.array([(at.real, at.imag) for at in (origin, hit, far_end)])

    def _segments(self, motion: np.ndarray, beams: Iterable[int], share: float) -> list[np.ndarray]:
        codebook, on_vehicle = self.codebook, bool(self.drive.site.array_on_vehicle)
        is_placed = np.isfinite(motion[5 if on_vehicle else 0] + motion[0])
        if codebook.beam_angles is None or self.array_yaw is None or not is_placed:
            return []
        poses = array_poses(
            codebook, self.array_yaw, (motion[:3].tolist(), motion[5]) if on_vehicle else None
        )
        segments = []
        for beam in beams:
            origin, broadside = poses[codebook.array_of[beam]]
            link = (0 if on_vehicle else motion[:3]) - origin
            ray = share * np.linalg.norm(link) * beam_direction(codebook, beam, broadside, link)
            segments.append(np.array([origin, origin + ray])[:, :2])
        return segments
