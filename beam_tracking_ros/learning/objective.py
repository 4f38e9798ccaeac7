"""What the default tracker is trained to lower."""

import numpy as np
import torch
from torch import Tensor

from beam_tracking_ros.tracking.losses import LABEL_SOFTNESS

COUNTED_LOSS = 10.0  # dB; larger losses count as this much, or a few outages would drown the rest


def loss_weight(table: np.ndarray) -> float:
    """Makes the expected loss weigh about the same for broad, overlapping beams and for narrow ones."""
    return 1 / (0.15 + float(np.median(np.partition(table, 1, axis=1)[:, 1])))


def beam_objective(logits: Tensor, losses: Tensor, weight: float) -> Tensor:
    """Per row: cross-entropy to softened labels, plus `weight` times the expected loss in dB."""
    logs = logits.float().log_softmax(-1)
    with torch.no_grad():
        labels = (losses.clamp(max=30 * LABEL_SOFTNESS) / -LABEL_SOFTNESS).softmax(-1)
        costs = weight * losses.clamp(max=COUNTED_LOSS)
    return (logs.exp() * costs - labels * logs).sum(-1)
