"""How long each trained network takes for a frame whose view is ready."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from beam_tracking_ros.drives.drives import Drive
from beam_tracking_ros.evaluation.comparison import BEST
from beam_tracking_ros.evaluation.replay import ModelSystem, play
from beam_tracking_ros.tracking.model.model import Model

FRAMES = 400


def whole_slot_ms(model: Model, drives: Sequence[Drive]) -> float:
    """Ours: the encoder, the radio map, the filter and the choice of the beam, in the closed loop."""
    slots = play(ModelSystem(model), drives, BEST)
    return _median_ms(lambda: next(slots), min(FRAMES, sum(map(len, drives))))


def graphs_ms(model: Model, drives: Sequence[Drive]) -> float:
    """The paper's: its graphs alone, since a link would run our filter beside them."""
    drive, core = drives[0], model.graphs["core"]
    place = model.extractor(drive.site, drive.codebook).place(drive.motion[:1])
    inputs = {"place": place, **model.stack_views([drive.views(0)])}
    predictor = model.frame_predictor(drive.site, drive.codebook)
    assert predictor is not None
    past = {"memory": predictor.start(1), "measured": drive.powers[:1]}
    return _median_ms(lambda: core(past | model.graphs["encoder"](inputs)), FRAMES)


def _median_ms(work: Callable[[], object], count: int) -> float:
    """Processor time, which other jobs on the machine disturb less than they do the clock."""
    seconds = []
    for _ in range(count):
        started = time.process_time()
        work()
        seconds.append(time.process_time() - started)
    return 1000 * float(np.median(seconds))
