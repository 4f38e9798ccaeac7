"""The entry point of `beamtrack`."""

import importlib
import logging
import os
import pkgutil
import signal
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from beam_tracking_ros.cli import commands
from beam_tracking_ros.common.errors import InputError

WORK_ORDER = (
    *("demo", "run", "bridge"),  # track
    *("convert", "simulate", "inspect", "setup"),  # get recordings
    *("evaluate", "predict", "animate"),  # see how well it does
    *("train", "adapt", "fleet", "pretrain", "experiment"),  # improve it
)


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(self.commands, key=WORK_ORDER.index)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _hide_types_of_flags(self, ctx)
        return super().parse_args(ctx, args)


def _hide_types_of_flags(command: Any, ctx: Any) -> None:
    """Typer shows <bool> beside each, as though it took a value."""
    for option in command.get_params(ctx):
        if getattr(option, "is_flag", False):
            option.metavar = ""
    for inner in getattr(command, "commands", {}).values():
        _hide_types_of_flags(inner, ctx)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"beamtrack {version('beam_tracking_ros')}")
        raise typer.Exit


def _common_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


app = typer.Typer(
    cls=_Commands,
    callback=_common_options,
    help="Predict the millimetre-wave beam of a moving vehicle from sensors and past measurements.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("beam_tracking_ros").setLevel(logging.INFO)
    # Idle threads would spin, and on a busy machine take the core that the working one needs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's matrices are small
    # Unwinding removes drafts; the default action would leave them behind.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="beamtrack")
    except (InputError, OSError) as error:
        from beam_tracking_ros.common.outputs import NO_ROOM, no_room_advice

        cause = no_room_advice(error) if isinstance(error, OSError) and error.errno in NO_ROOM else error
        print(f"error: {cause}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
