"""A newcomer can find a file, and a name means one thing."""

import re
from collections import Counter
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "beam_tracking_ros"
SOURCES = sorted(PACKAGE.rglob("*.py"))


def test_no_folder_has_more_than_twelve_source_files():
    assert [folder for folder, count in Counter(file.parent for file in SOURCES).items() if count > 12] == []


def test_no_two_public_classes_share_a_name():
    names = Counter(
        name for file in SOURCES for name in re.findall(r"^class ([A-Z]\w*)", file.read_text(), re.M)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_there_is_no_import_cycle():
    grimp = pytest.importorskip("grimp", reason="it comes with import-linter, in the 'dev' extra")
    graph = grimp.build_graph(PACKAGE.name, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) > 100
