"""The few-shot paper's networks (its table 1): the multimodal encoder and the relation network."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from beam_tracking_ros.networks.layers import Tensors
from beam_tracking_ros.tracking.model.relation import WINDOW

TOKEN_SIDE = 8  # at 256 pixels a side; attention over all 5 x 32 x 32 cells of each sensor would need 4 GB
HEADS = 4


def _convolution(inputs: int, outputs: int, kernel: tuple[int, int, int]) -> nn.Sequential:
    """Equation 8. It halves height and width, and keeps the frames."""
    padding = (kernel[0] // 2, kernel[1] // 2, kernel[2] // 2)
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, kernel, (1, 2, 2), padding), nn.BatchNorm3d(outputs), nn.ReLU()
    )


class EachSensor(nn.ModuleList):
    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [layer(each) for layer, each in zip(self, maps, strict=True)]


class CrossModal(nn.Module):
    """Equations 9 and 10: attention over the pooled cells of all sensors and frames, added to the maps."""

    def __init__(self, sensors: int, channels: int, side: int, token_side: int) -> None:
        super().__init__()
        self.token_side = min(token_side, side)
        self.pooling = side // self.token_side
        self.places = nn.Parameter(0.5 * torch.randn(sensors * WINDOW * self.token_side**2, channels))
        self.norm = nn.LayerNorm(channels)
        self.project, self.merge = nn.Linear(channels, 3 * channels), nn.Linear(channels, channels)
        self.feed = nn.Sequential(
            nn.LayerNorm(channels),
            nn.Linear(channels, 2 * channels),
            nn.ReLU(),
            nn.Linear(2 * channels, channels),
        )

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        scale = (1, self.pooling, self.pooling)
        pooled = torch.cat([nn.functional.avg_pool3d(each, scale) for each in maps], 2)
        tokens = pooled.flatten(2).transpose(1, 2) + self.places
        heads = self.project(self.norm(tokens)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads.unbind(0))
        tokens = tokens + self.merge(attended.transpose(1, 2).flatten(2))
        tokens = tokens + self.feed(tokens)
        fused = tokens.transpose(1, 2).reshape(pooled.shape).split(WINDOW, 2)
        return [
            each + nn.functional.interpolate(update, scale_factor=tuple(map(float, scale)))
            for each, update in zip(maps, fused, strict=True)
        ]


class WindowEncoder(nn.Module):
    """ "feature" (n, 8 * width) from "window" (n, 5, channels, side, side) uint8. The paper's width is 64.

    `channels` are each sensor's. Transformers follow the last convolution modules, and spare ones the last.
    """

    def __init__(
        self, channels: Sequence[int], side: int, width: int, convolutions: int, transformers: int
    ) -> None:
        super().__init__()
        self.channels, token_side = list(channels), max(TOKEN_SIDE * side // 256, 2)
        stages: list[nn.Module] = [EachSensor(_convolution(each, width, (1, 7, 7)) for each in channels)]
        side, before = side // 2, width
        for module in range(convolutions):
            after, side = width * min(2**module, 4), (side + 1) // 2
            stages.append(EachSensor(_convolution(before, after, (3, 3, 3)) for _ in channels))
            left = convolutions - 1 - module
            count = int(left < transformers) + (max(transformers - convolutions, 0) if left == 0 else 0)
            stages += [CrossModal(len(channels), after, side, token_side) for _ in range(count)]
            before = after
        # The table's last Transformer stage also halves the maps and doubles their channels.
        stages.append(EachSensor(_convolution(before, 8 * width, (1, 3, 3)) for _ in channels))
        self.stages = nn.Sequential(*stages)

    def forward(self, inputs: Tensors) -> Tensors:
        maps = self.stages(list((inputs["window"].float() / 128).transpose(1, 2).split(self.channels, 1)))
        pooled = torch.stack([each.mean((3, 4)) for each in maps]).mean(0)  # (n, features, frames)
        return {"feature": pooled.sum(2)}


class RelationNetwork(nn.Module):
    """The "logit" of the relation score of "query" and "support" features; the score is its sigmoid."""

    def __init__(self, features: int) -> None:
        super().__init__()
        sizes = [2 * features, features, features // 2, features // 4, max(features // 16, 16)]
        layers = [layer for pair in itertools.pairwise(sizes) for layer in (nn.Linear(*pair), nn.ReLU())]
        self.layers = nn.Sequential(*layers, nn.Linear(sizes[-1], 1))
        for layer in [*layers[::2], self.layers[-1]]:  # torch's default shrinks the signal in each layer
            nn.init.kaiming_normal_(layer.get_parameter("weight"))

    def forward(self, inputs: Tensors) -> Tensors:
        pairs = torch.cat([inputs["query"], inputs["support"]], -1)
        return {"logit": self.layers(pairs / WINDOW)[..., 0]}

    def of_all(self, queries: Tensor, supports: Tensor) -> Tensor:
        """(queries, supports) logits."""
        query, support = torch.broadcast_tensors(queries[:, None], supports[None])
        return self({"query": query, "support": support})["logit"]
