"""beamtrack bridge."""

import logging
from contextlib import closing, suppress
from typing import Annotated

import typer

from beam_tracking_ros.cli import options
from beam_tracking_ros.common.defaults import BRIDGE_PORT

logger = logging.getLogger(__name__)
app = typer.Typer()


@app.command()
def bridge(
    radio: Annotated[
        str,
        typer.Argument(metavar="RADIO", help="HOST:PORT that the radio sends from. Only it is answered."),
    ],
    listen: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help=f"Where the radio sends to. Default: loopback, {BRIDGE_PORT}."
        ),
    ] = None,
    model: options.LiveModel = None,
    feedback: options.LiveFeedback = None,
    params: options.LiveParams = None,
    settings: options.LiveSettings = None,
) -> None:
    """Track for a radio that speaks UDP, without ROS. With ROS, use `run --bridge`."""
    from beam_tracking_ros.api.live_link import LiveLink
    from beam_tracking_ros.bridge.addresses import Endpoints
    from beam_tracking_ros.bridge.port import RadioPort
    from beam_tracking_ros.bridge.serving import serve
    from beam_tracking_ros.nodes.ros.parameters import parameters_from

    parameters = options.parameters(settings, model=model, feedback=feedback, params=params)
    ends = Endpoints.parse(radio, listen or parameters_from(parameters).bridge_listen)
    with LiveLink(**parameters) as link, closing(RadioPort(ends)) as port:
        logger.info("%s", port)
        try:
            with suppress(KeyboardInterrupt):  # the usual way to end it
                serve(port, link)
        finally:
            print(", ".join(f"{count:,} {name}" for name, count in port.counts.items()))
