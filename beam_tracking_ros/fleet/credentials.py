"""Keeps credentials out of everything that is shown or stored."""

import os
import re

from beam_tracking_ros.common.errors import InputError

_PASSWORD_OR_QUERY = re.compile(r"://([^/@]*:.*@|.*\?)", re.DOTALL)  # an S3 secret may hold slashes
_SECRET_NAME = re.compile(r"SECRET|TOKEN|PASSWORD|CREDENTIAL|_KEY(_ID)?$|CONNECTION_STRING")
_SHORTEST_SECRET = 4  # hiding a value such as "1" would garble every message


def check_store_url(url: str) -> str:
    """A URL is seen in process lists, launch logs and parameter dumps, so it may not hold a secret."""
    if _PASSWORD_OR_QUERY.search(url):
        raise InputError(
            "the store's URL holds a password or a query: leave it out, and give credentials in the "
            "environment, such as AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        )
    return url


def scrubbed(text: str) -> str:
    """`text` without the environment's secrets, and without the users and queries of its URLs."""
    secrets = [value for name, value in os.environ.items() if _SECRET_NAME.search(name.upper())]
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return re.sub(r"(://[^\s?]*)\?[^\s'\"]*", r"\1", re.sub(r"://\S*@", "://***@", text))
