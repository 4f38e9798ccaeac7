"""The manual's links lead somewhere, its options exist, and its quick commands run as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from recordings.made_up import write_bag, xyz_cloud

from beam_tracking_ros.cli.main import app
from beam_tracking_ros.learning.settings import TrainingSettings

ROOT = Path(__file__).resolve().parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(), re.M | re.S)


def commands(page, start):
    return [line for _, text in blocks(page) for line in re.findall(rf"^ *({start}.*)", text, re.M)]


def run(command, folder):
    """`beamtrack` is this interpreter's: colcon installs it outside the PATH."""
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "BASH_FUNC_beamtrack%%": '() { python -m beam_tracking_ros.cli.main "$@"; }',
    }
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, f"{command[-1]}\n{result.stderr}"
    return result.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_options_exist(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
    for _, text in blocks(page):
        for line in re.findall(r"^ *beamtrack ([^#\n]*)", text.replace("\\\n", ""), re.M):
            command, words = typer.main.get_command(app), line.split()
            while hasattr(command, "commands"):
                command = command.commands[words.pop(0)]
            known = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
            assert {word for word in words if word.startswith("--")} <= known, line


def test_the_readme_lists_every_page_and_the_docs_every_training_setting():
    readme, manual = (ROOT / "README.md").read_text(), "".join(page.read_text() for page in PAGES)
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
    assert [name for name in TrainingSettings.model_fields if name not in manual] == []


def test_launch_lines_use_declared_arguments():
    declared = (ROOT / "launch/tracker.launch.py").read_text()
    lines = [line for page in PAGES for line in commands(page, "ros2 launch")]
    assert lines
    for line in lines:
        assert (ROOT / "launch" / line.split()[3]).is_file(), line
        assert all(f'"{name}": "' in declared for name in re.findall(r"(\w+):=", line)), line


@pytest.mark.parametrize(
    ("page", "starts", "inputs"),
    [
        ("vehicle", ["inspect", "setup"], ["day1"]),
        ("fleet", ["fleet keygen", "fleet upload car1", "fleet status"], ["car1", "car2"]),
        ("ros", ["run --bag demo"], []),
    ],
)
def test_quick_commands_run_as_written(page, starts, inputs, street_bag, tmp_path):
    for name in inputs:
        shutil.copytree(street_bag, tmp_path / name)
    for start in starts:
        run(["bash", "-ec", commands(ROOT / f"docs/{page}.md", f"beamtrack {start}")[0]], tmp_path)


def test_the_conversions_run_as_written(real_data, tmp_path):
    downloads = {"deepsense": "deepsense/Scenario5", "raymobtime": "raymobtime/s009"}
    for line in [line for page in PAGES for line in commands(page, "beamtrack convert")]:
        _, _, dataset, folder, _ = line.split()
        (tmp_path / folder).symlink_to(real_data / downloads[dataset])
        run(["bash", "-ec", line], tmp_path)


def test_the_recordings_page_reads_a_bag_as_written(tmp_path):
    bag = write_bag(tmp_path / "bag", [("/os1/points", xyz_cloud(), 0)])
    next(bag.glob("*.mcap")).rename(tmp_path / "drive.mcap")
    (code,) = [text for language, text in blocks(ROOT / "docs/recordings.md") if language == "python"]
    assert run([sys.executable, "-c", code], tmp_path).endswith("(1, 3)\n")


def test_the_pages_on_training_and_evaluating_run_as_written(tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for language, text in [*blocks(ROOT / "docs/training.md"), *blocks(ROOT / "docs/evaluating.md")]:
        if language in ("sh", "python"):
            run(["bash", "-ec", text] if language == "sh" else [sys.executable, "-c", text], tmp_path)
    written = {each.name for each in tmp_path.iterdir()}
    assert {"mine.beam", "report.html", "beams.csv", "recent.html", "mine.html"} <= written
