"""What the LSTM sets anew for each report."""

from itertools import accumulate, chain
from typing import Any, NamedTuple

from torch import Tensor

from beam_tracking_ros.networks.tracker.filter.state import HINTS


class Gates(NamedTuple):
    """Shares from 0 to 1, but for `bend` and `width`, which are not squashed."""

    correct_rate: Any  # by the surprise
    correct_acceleration: Any
    towards: Any  # each hinted rate
    follow: Any  # its change
    bend: Any  # weights of what suggests an acceleration
    keep_rate: Any
    keep_acceleration: Any
    refine: Any  # the centre, by the fitted lobe
    follow_level: Any
    raise_level: Any
    width: Any  # guesses of the lobe and the radio
    depth_and_noise: Any
    revise: Any  # width, depth and noise by those guesses

    @classmethod
    def of(cls, outputs: Tensor) -> "Gates":
        """From a layer's (n, 1, GATES)."""
        shares = (outputs + outputs.new_tensor([*chain(*_BIASES)])).sigmoid()
        gates = cls(*shares.split([len(each) for each in _BIASES], 2))
        return gates._replace(bend=outputs[..., _COLUMNS.bend], width=outputs[..., _COLUMNS.width])


_BIASES = Gates(
    correct_rate=[-1.5],
    correct_acceleration=[-1.5],
    towards=[-3] * HINTS,
    follow=[-2] * HINTS,
    bend=[0] * (HINTS + 2),
    keep_rate=[4],
    keep_acceleration=[-1],
    refine=[-1],
    follow_level=[0],
    raise_level=[0],
    width=[0],
    depth_and_noise=[-0.7, -1.4],
    revise=[-1] * 3,
)
_ENDS = [0, *accumulate(map(len, _BIASES))]
_COLUMNS, GATES = Gates(*map(slice, _ENDS, _ENDS[1:])), _ENDS[-1]
