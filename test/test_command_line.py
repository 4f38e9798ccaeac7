"""What a person sees of the command line itself."""

import logging
from pathlib import Path
from xml.etree import ElementTree

import typer
from typer.testing import CliRunner

from beam_tracking_ros.cli.main import app
from beam_tracking_ros.common.progress import progress_bar


def printed(*arguments):
    result = CliRunner().invoke(app, arguments, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_the_version_is_the_packages():
    package = ElementTree.parse(Path(__file__).parents[1] / "package.xml")
    assert printed("--version") == f"beamtrack {package.findtext('version')}\n"


def test_commands_come_in_the_order_of_the_work():
    page = printed("--help")
    places = [page.index(f"│ {name} ") for name in ("demo", "run", "convert", "evaluate", "train", "fleet")]
    assert places == sorted(places)


def test_every_option_is_explained_and_no_flag_seems_to_take_a_value():
    def check(command, *path):
        assert "bool" not in printed(*path, "--help").lower(), path
        assert [option.name for option in command.params if not option.help] == [], path
        for name, inner in getattr(command, "commands", {}).items():
            check(inner, *path, name)

    check(typer.main.get_command(app))


def test_progress_is_logged_where_there_is_no_terminal(caplog, monkeypatch):
    monkeypatch.delenv("FORCE_COLOR", raising=False)
    caplog.set_level(logging.INFO)
    step = 0
    with progress_bar() as bar:
        bar.get_time = lambda: 3.0 * step  # s
        for step in bar.track(range(1, 11), description="Converting"):  # noqa: B007
            pass
    assert caplog.messages == ["Converting: 40% after 0:00:12", "Converting: 80% after 0:00:24"]
