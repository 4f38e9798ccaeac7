#!/usr/bin/env python3
"""Exports the filters of model files again from their stored weights, in place. Nothing is trained.

Run it after a change to the filter's code that keeps its weights and its function.
"""

import argparse
from pathlib import Path

from beam_tracking_ros.learning.tracker.filter_graphs import exported_again
from beam_tracking_ros.tracking.model.file import ModelFile
from beam_tracking_ros.tracking.model.model import SHIPPED

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("models", nargs="*", type=Path, help="default: the shipped ones")
for path in parser.parse_args().models or sorted(SHIPPED.glob("*.beam")):
    exported_again(ModelFile.read(path, str(path))).write(path, overwrite=True)
