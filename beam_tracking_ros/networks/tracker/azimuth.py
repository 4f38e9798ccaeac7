"""Our few-shot encoder. Camera, LIDAR, radar and position meet on columns of azimuth.

Every layer treats all columns alike, so what it learns of a vehicle at one place holds at every place, and at
other sites. It knows nothing of beams: it says where the vehicle is, and `relate` compares that with where
each beam points.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors, known_or_zero
from beam_tracking_ros.sensing.maps import sector

COLUMNS = sector.COLUMNS // 2
COLUMN_ANGLE = 2 * sector.HALF_ANGLE / COLUMNS
PATCH = (4, 2)  # rows and columns of a view that make one cell
CELL, TOKEN, WIDTH = 8, 16, 32  # features of a cell, of a sensor's column, and of a fused column
POSITION_ERRORS = (0.5, 1.0, 2.0, 4.0, 8.0)  # m; the position is offered blurred by each
# A fix may be this many s old. So the vehicle is somewhere on the *track*: its way ahead for that long.
LONGEST_LAG = 2.0
TRACK_WIDTH, NEAR_SIDE = 1.75, 0.9  # m: half a lane; from a vehicle's side, which sensors see, to its antenna
OFF_TRACK = 0.25  # what lies beside the track is dimmed to this, not erased: the fix may be wrong
UNSEEN = 0.003  # the probability that the best beam is anywhere at all
SAME_VEHICLE = 0.06  # in sines


class Located(NamedTuple):
    """Each is (n, columns): every column's opinion on where the vehicle's antenna is."""

    log_probabilities: Tensor
    sines: Tensor
    widths: Tensor  # of the doubt, in sines


def _convolution(inputs: int, outputs: int, dilation: int = 1) -> nn.Conv1d:
    return nn.Conv1d(inputs, outputs, 5, padding=2 * dilation, dilation=dilation)


class ViewColumns(nn.Module):
    """(n, TOKEN, COLUMNS) from a view: each column keeps its strongest cells, whichever row they are in."""

    rows: Tensor

    def __init__(self, channels: int, rows: int) -> None:
        super().__init__()
        self.cells = nn.Conv2d(channels, CELL, PATCH, PATCH)
        # Some features favour far rows and some near ones, which tells the range after pooling.
        self.row_gains = nn.Parameter(torch.linspace(-1, 1, CELL)[:, None, None])
        self.register_buffer("rows", torch.linspace(-1, 1, rows // PATCH[0])[:, None], persistent=False)
        self.strongest = nn.MaxPool2d((rows // PATCH[0], 1))
        self.norm = nn.BatchNorm1d(CELL)
        self.columns = _convolution(CELL, TOKEN)
        nn.init.zeros_(self.cells.get_parameter("bias"))

    def forward(self, view: Tensor) -> Tensor:
        cells = self.cells(view) * (1 + self.row_gains * self.rows)
        return self.norm(self.strongest(cells)[:, :, 0])


class AzimuthEncoder(nn.Module):
    """Takes any of the views "camera", "birds_eye" and "radar"; "far_end" (n, 2), NaN if unknown, and its
    "velocity" (n, 2); and "pointing" (n, beams). Gives "evidence", "encoded" and "sighting".
    """

    azimuths: Tensor
    lens: Tensor
    errors: Tensor
    cells: Tensor
    pointing: Tensor

    def __init__(self, views: dict[str, tuple[int, ...]], pointing: np.ndarray, field_of_view: float) -> None:
        super().__init__()
        azimuths = torch.tensor(sector.column_azimuths(COLUMNS), dtype=torch.float32)
        self.register_buffer("azimuths", azimuths, persistent=False)
        self.register_buffer("errors", torch.tensor(POSITION_ERRORS)[:, None], persistent=False)
        self.register_buffer("cells", polar_cells(sector.ROWS, sector.COLUMNS), persistent=False)
        self.register_buffer("lens", _lens(azimuths, field_of_view))
        self.register_buffer("pointing", torch.tensor(pointing))  # where the beams usually point
        self.views = nn.ModuleDict({name: ViewColumns(*shape[:2]) for name, shape in views.items()})
        self.position = nn.Conv1d(len(POSITION_ERRORS) + 1, TOKEN, 1)
        count = len(views) + 1
        self.attention = nn.Conv1d(count * TOKEN, count, 1)
        self.mix = nn.Conv1d(count * TOKEN, WIDTH, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(_convolution(WIDTH, WIDTH, dilation), nn.BatchNorm1d(WIDTH), nn.ReLU())
            for dilation in (1, 2, 3)
        )
        self.head = nn.Conv1d(WIDTH, 4, 1)
        with torch.no_grad():
            self.head.weight *= 0.1

    def forward(self, inputs: Tensors) -> Tensors:
        located = self.locate(inputs)
        encoded = torch.stack([inputs[f"has_{name}"] for name in self.views]).amax(0)
        seen = sighting(located)
        return {
            "evidence": relate(located, inputs["pointing"]),
            "encoded": encoded,
            "sighting": seen * encoded[:, None],
        }

    def locate(self, inputs: Tensors) -> Located:
        known = (~inputs["far_end"][:, :1, None].isnan()).float()
        start, way = track_of(inputs)
        kept = 1 - (1 - OFF_TRACK) * known * (1 - on_track(self.cells, start, way))
        tokens = [
            self._tokens(name, inputs[name], kept[:, None]) * inputs[f"has_{name}"][:, None, None]
            for name in self.views
        ]
        stacked = torch.stack([*tokens, self._position_tokens(start, way) * known], 1)
        # Attention across the sensors: in each column, all of them decide how much each one is heard.
        heard = self.attention(stacked.flatten(1, 2)).softmax(1)[:, :, None] * stacked.size(1)
        columns = self.mix((stacked * heard).flatten(1, 2))
        for block in self.blocks:
            columns = columns + block(columns)
        logits, shifts, dips, widths = self.head(columns).float().unbind(1)
        # An array above the road sees a smaller sine than the azimuth's, the more so the nearer the vehicle.
        sines = (self.azimuths + COLUMN_ANGLE * shifts).sin() * (1 - 0.02 * dips)
        return Located(logits.log_softmax(1), sines, 0.003 + 0.02 * widths.clamp(max=4).exp())

    def _tokens(self, name: str, view: Tensor, kept: Tensor) -> Tensor:
        """`kept` (n, 1, rows, columns) weighs the cells of a map."""
        network, levels = self.views[name], view.float() / 128
        assert isinstance(network, ViewColumns)
        if name == "radar":  # the velocity map's columns are no azimuths: each row's mean speed stands for it
            by_angle, by_speed = levels.split(1, 1)
            weights = by_speed.square()
            speeds = (
                weights @ self.azimuths.repeat_interleave(2)[:, None] / (weights.sum(3, keepdim=True) + 1)
            )
            levels = torch.cat([by_angle.square(), 4 * speeds * by_angle], 1)
        columns = network(levels if name == "camera" else levels * kept)
        return network.columns(columns @ self.lens if name == "camera" else columns).relu()

    def _position_tokens(self, start: Tensor, way: Tensor) -> Tensor:
        fix, gap = beside_track(self.azimuths, start, way)
        misses = torch.cat([fix, gap.expand(-1, len(POSITION_ERRORS) - 1, -1)], 1)  # the first trusts the fix
        blurs = (-0.5 * (misses / self.errors).square().clamp(max=40)).exp()
        return self.position(torch.cat([blurs, (fix / 4).tanh() * blurs[:, 2:3]], 1)).relu()


def track_of(inputs: Tensors) -> tuple[Tensor, Tensor]:
    """The track's start, and the way from there to its end: (n, 2) m each, and 0 where unknown."""
    return known_or_zero(inputs["far_end"]), LONGEST_LAG * known_or_zero(inputs["velocity"])


def beside_track(azimuths: Tensor, start: Tensor, way: Tensor) -> tuple[Tensor, Tensor]:
    """(n, 1, azimuths) m to the left of each line of sight: the track's start, and its nearest point."""
    left = torch.stack([-azimuths.sin(), azimuths.cos()])
    first, last = (start @ left)[:, None], ((start + way) @ left)[:, None]
    return first, torch.minimum(first, last).relu() - (-torch.maximum(first, last)).relu()


def on_track(cells: Tensor, start: Tensor, way: Tensor) -> Tensor:
    """(n, rows, columns): 1 where a cell shows a vehicle on the track, falling to 0 beside it.

    `cells` (2, rows, columns) hold x and y.
    """
    start = start * (1 - NEAR_SIDE / (start.square().sum(1, keepdim=True) + 1).sqrt())
    (x, y), (dx, dy) = (cells - start[..., None, None]).unbind(1), way[..., None, None].unbind(1)
    along = ((x * dx + y * dy) / (dx * dx + dy * dy + 1e-3)).clamp(0, 1)
    beside = ((x - along * dx).square() + (y - along * dy).square()) / TRACK_WIDTH**2
    return 1 / (1 + beside.square())


def polar_cells(rows: int, columns: int) -> Tensor:
    """(2, rows, columns): x and y of the cells of a map of range and azimuth."""
    ranges = sector.REACH * (1 - (torch.arange(rows)[:, None] + 0.5) / rows)
    azimuths = torch.tensor(sector.column_azimuths(columns), dtype=torch.float32)
    return torch.stack([ranges * azimuths.cos(), ranges * azimuths.sin()])


def _lens(azimuths: Tensor, field_of_view: float) -> Tensor:
    """(picture columns, azimuths): interpolates a pinhole camera that faces broadside."""
    places = COLUMNS / 2 * (1 - azimuths.tan() / math.tan(field_of_view / 2)) - 0.5
    return (1 - (torch.arange(COLUMNS)[:, None] - places).abs()).clamp(min=0)


def relate(located: Located, pointing: Tensor) -> Tensor:
    """(n, beams) log probabilities: a frame's relation to each beam's prototype, `pointing` (n, beams)."""
    misses = (located.sines[:, :, None] - pointing[:, None]) / located.widths[:, :, None]
    kernels = 1 / (1 + misses.square() / 7)
    kernels = kernels.square().square()  # Student-t with 7 degrees of freedom
    weights = located.log_probabilities.exp() / (kernels.sum(2) + 1e-12)
    return ((weights[:, None] @ kernels)[:, 0] + UNSEEN / pointing.size(1)).log()


def sighting(located: Located) -> Tensor:
    """(n, 2): the likeliest vehicle's direction sine, and the probability that it is the right one."""
    peak = located.sines.gather(1, located.log_probabilities.argmax(1, keepdim=True))
    weights = located.log_probabilities.exp() * ((located.sines - peak).abs() < SAME_VEHICLE)
    certainty = weights.sum(1)
    return torch.stack([(weights * located.sines).sum(1) / certainty, certainty], 1)


class JointEncoder(nn.Module):
    """The default tracker's encoder on a rig that also has a camera or a radar.

    The frame encoder knows its site's reflections and blockers; the azimuth encoder, any site's vehicles.
    """

    share: Tensor

    def __init__(self, frame: nn.Module, azimuth: AzimuthEncoder) -> None:
        super().__init__()
        self.frame, self.azimuth = frame, azimuth
        self.register_buffer("share", torch.tensor(0.5))  # the frame encoder's, set on held-out drives

    def forward(self, inputs: Tensors) -> Tensors:
        own, seen = self.frame(inputs), self.azimuth(inputs)
        # Away from the site that it learnt, the frame encoder is given no place, and only fills in.
        at_home = (~inputs["place"][:, :1].isnan()).float()
        share = torch.where(seen["encoded"][:, None] > 0, self.share * at_home, 1.0)
        probabilities = share * own["evidence"].softmax(1) + (1 - share) * seen["evidence"].exp()
        return seen | {
            "evidence": (probabilities + 1e-9).log(),
            "encoded": torch.maximum(own["encoded"], seen["encoded"]),
        }
