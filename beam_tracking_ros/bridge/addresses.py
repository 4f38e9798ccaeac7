"""The two ends of a bridge, from what the user typed."""

import socket
from ipaddress import ip_address
from typing import NamedTuple

from beam_tracking_ros.common.errors import InputError


class Endpoints(NamedTuple):
    family: socket.AddressFamily
    own: tuple  # socket addresses, which begin with host and port
    radio: tuple

    @classmethod
    def parse(cls, radio: str, listen: str) -> "Endpoints":
        """Each is [HOST:]PORT, and loopback without a host."""
        family, far = _resolve(radio)
        _, own = _resolve(listen, family)
        far_host, own_host = ip_address(far[0]), ip_address(own[0])
        if far_host.is_unspecified or far_host.is_multicast:
            raise InputError(f"'{radio}' is not one radio: give the address that it sends from")
        if own_host.is_loopback and not far_host.is_loopback:
            raise InputError(
                f"the radio at {radio} cannot reach loopback: give this machine's address on the radio's "
                f"network, with --listen HOST:{own[1]} or the parameter bridge_listen"
            )
        if own == far:
            raise InputError(f"{radio} is where the bridge listens: give the radio's own port")
        return cls(family, own, far)


def as_text(address: tuple) -> str:
    host, port = address[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _resolve(text: str, family: int = socket.AF_UNSPEC) -> tuple[socket.AddressFamily, tuple]:
    host, _, port = text.strip().rpartition(":")
    if not (port.isdecimal() and len(port) <= 5 and 0 < int(port) < 2**16):
        raise InputError(f"'{text}' is not an address: write HOST:PORT, or only the PORT for loopback")
    try:
        found = socket.getaddrinfo(host.strip("[]") or None, int(port), family, socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"'{text}': {error}; give both ends as IPv4 addresses, or both as IPv6") from None
    family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)  # as most radios speak it
    return family, address
