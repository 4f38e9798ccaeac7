"""The manual's links lead somewhere, its options exist, and its quick commands run as written."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from beam_tracking_ros.cli.main import app
from beam_tracking_ros.learning.settings import TrainingSettings

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_options_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    for _, text in blocks(page):
        for line in re.findall(r"^beamtrack ([^#\n]*)", text.replace("\\\n", ""), re.M):
            command, words = typer.main.get_command(app), line.split()
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= known, line


def test_the_readme_lists_every_page_and_the_docs_every_training_setting():
    readme, manual = (ROOT / "README.md").read_text(), "".join(page.read_text() for page in PAGES)
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    assert [name for name in TrainingSettings.model_fields if name not in manual] == []


def test_the_training_page_runs_as_written(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for language, text in blocks(ROOT / "docs/training.md"):
        if language in ("sh", "python"):
            command = ["bash", "-ec", text] if language == "sh" else [sys.executable, "-c", text]
            result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
    assert {"report.html", "beams.csv", "recent.html", "mine.html"} <= {
        each.name for each in tmp_path.iterdir()
    }
