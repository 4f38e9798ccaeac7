"""The entry point of `beamtrack`."""

import importlib
import logging
import pkgutil
import signal
import sys

import typer

from beam_tracking_ros.cli import commands
from beam_tracking_ros.common.errors import InputError

app = typer.Typer(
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
