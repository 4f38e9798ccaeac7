"""The tracking paper's three networks: ResNet selection, Salehi's, and ResNet+LSTM tracking."""

from functools import partial

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Residual, Tensors, known_or_zero
from beam_tracking_ros.networks.tracker.encoder import PlaceFeatures
from beam_tracking_ros.tracking.model.card import HORIZONS


class PixelNorm(nn.Module):
    """Batch normalisation with one scale for each pixel, shared by the channels, as the paper has it."""

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        self.norm = nn.BatchNorm1d(rows * columns, eps=1e-3)
        self.shape = (rows, columns)

    def forward(self, maps: Tensor) -> Tensor:
        if self.training:
            return self.norm(maps.reshape(-1, self.norm.num_features)).reshape(maps.shape)
        # The same sum without the reshapes, which would slow the exported graph.
        assert self.norm.running_var is not None and self.norm.running_mean is not None
        scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
        shift = self.norm.bias - self.norm.running_mean * scale
        return maps * scale.reshape(self.shape) + shift.reshape(self.shape)


def resnet_selection(shape: tuple[int, ...], beams: int) -> nn.Sequential:
    rows, columns, channels = shape
    layers: list[nn.Module] = [nn.Conv2d(channels, 16, 5, padding=2), nn.ReLU()]
    layers += [PixelNorm(rows, columns), nn.MaxPool2d(2)]
    for width in (32, 64, 128):
        rows, columns = rows // 2, columns // 2
        norm = partial(PixelNorm, rows, columns)
        layers += [nn.Dropout(0.1), Residual(width // 2, width, norm), norm(), nn.MaxPool2d(2)]
    layers += [nn.Flatten(), nn.Linear(128 * (rows // 2) * (columns // 2), 128), nn.ReLU()]
    return nn.Sequential(*layers, nn.BatchNorm1d(128), nn.Dropout(0.1), nn.Linear(128, beams))


def salehi(shape: tuple[int, ...], beams: int) -> nn.Sequential:
    rows, columns, channels = shape
    layers: list[nn.Module] = [nn.Conv2d(channels, 32, 3, padding=1), nn.ReLU()]
    for _ in range(4):
        rows, columns = rows // 2, columns // 2
        layers += [nn.MaxPool2d(2), Residual(32, 32, partial(PixelNorm, rows, columns))]
    layers += [nn.Flatten(), nn.Linear(32 * rows * columns, 128), nn.ReLU(), nn.Dropout(0.25)]
    return nn.Sequential(*layers, nn.Linear(128, 64), nn.ReLU(), nn.Dropout(0.25), nn.Linear(64, beams))


class MatrixEncoder(nn.Module):
    """A selection network on one whole matrix (n, x, y, z), with height as the channel axis.

    The paper has no `place`. With it, the first dense layer also gets the position as our encoder does.
    """

    def __init__(self, view: str, body: nn.Sequential, place: PlaceFeatures | None = None) -> None:
        super().__init__()
        self.view, self.body, self.place = view, body, place
        dense = next(layer for layer in body if isinstance(layer, nn.Linear))
        self._dense = list(body).index(dense)
        if place is not None:
            self.placed = nn.Linear(place.SIZE, dense.out_features, bias=False)

    def forward(self, inputs: Tensors) -> Tensors:
        hidden = inputs[self.view].float().permute(0, 3, 1, 2)
        for index, layer in enumerate(self.body):
            hidden = layer(hidden)
            if self.place is not None and index == self._dense:
                place = inputs["place"]
                sine = known_or_zero(place[:, 1:2] / (place[:, :3].norm(dim=1, keepdim=True) + 1e-3))
                hidden = hidden + self.placed(self.place(place, sine, (~place[:, :1].isnan()).float()))
        return {"evidence": hidden, "encoded": inputs[f"has_{self.view}"] * 1}


class SelectionCore(nn.Module):
    """No memory and no forecast: every horizon gets the selection network's answer."""

    memory_size = 1

    def forward(self, inputs: Tensors) -> Tensors:
        logits = inputs["evidence"][:, None].expand(-1, HORIZONS, -1)
        return {"logits": logits, "next_memory": inputs["memory"] * 0}


class HistoryCore(nn.Module):
    """Two LSTMs over the last `window` beams, one-hot, and then the selection network's softmax."""

    def __init__(self, beams: int, window: int) -> None:
        super().__init__()
        self.beams, self.window, self.memory_size = beams, window, 1 + window * beams
        self.first, self.second = nn.LSTM(beams, 256, batch_first=True), nn.LSTM(256, 64, batch_first=True)
        self.out = nn.Linear(64, beams)
        for lstm in (self.first, self.second):  # the paper's LSTMs have one bias where torch's have two
            nn.init.zeros_(lstm.get_parameter("bias_hh_l0")).requires_grad_(False)

    def logits(self, history: Tensor, evidence: Tensor) -> Tensor:
        """`history` (n, window, beams) is oldest first, and zero where no beam is known."""
        sequence = torch.cat([history, evidence.softmax(1)[:, None]], 1)
        return self.out(self.second(self.first(sequence)[0])[0][:, -1])

    def forward(self, inputs: Tensors) -> Tensors:
        started, history = inputs["memory"].split([1, self.window * self.beams], 1)
        missing = inputs["measured"].isnan()
        best = torch.where(missing, -1e4, inputs["measured"]).argmax(1, keepdim=True)
        seen = (~missing).float().amax(1, keepdim=True)
        newest = (torch.arange(self.beams, device=best.device) == best).float()
        history = torch.where(seen > 0, torch.cat([history[:, self.beams :], newest], 1), history)
        logits = self.logits(history.reshape(-1, self.window, self.beams), inputs["evidence"])
        memory = torch.cat([torch.maximum(started, seen), history], 1)
        return {"logits": logits[:, None].expand(-1, HORIZONS, -1), "next_memory": memory}
