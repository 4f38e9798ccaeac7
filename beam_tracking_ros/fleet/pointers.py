"""A pointer: the signed statement that a channel serves one version."""

import json
import re
from datetime import datetime, timezone
from typing import Any, Literal

from pydantic import Field

from beam_tracking_ros.common.errors import InputError
from beam_tracking_ros.common.limits import MAX_MODEL_BYTES
from beam_tracking_ros.common.settings import Settings, validated
from beam_tracking_ros.fleet.keys import PrivateKey, PublicKey
from beam_tracking_ros.fleet.store import DIGEST, STORE_FORMAT, check_format, parsed

VERSION_DIGITS = 12
POINTER_NAME = re.compile(rf"\d{{20}}-[0-9a-f]{{{VERSION_DIGITS}}}\.json")
POINTER_BYTES = 65_536
_PURPOSE = b"beamtrack channel pointer\n"  # so that nothing else signed with the key passes for one


class Pointer(Settings):
    format: int = STORE_FORMAT
    channel: str
    # A plain count would start again in a store restored from a backup, and vehicles would refuse it.
    sequence: int = Field(ge=0, description="microseconds since 1970, and above the pointer before it")
    action: Literal["publish", "rollback"]
    sha256: str = Field(pattern=f"^{DIGEST}$", description="of the model file")
    size: int = Field(gt=0, le=MAX_MODEL_BYTES)

    @property
    def version(self) -> str:
        return self.sha256[:VERSION_DIGITS]

    @property
    def name(self) -> str:
        """Names sort as pointers follow one another."""
        return f"{self.sequence:020d}-{self.version}.json"

    @property
    def path(self) -> str:
        return f"models/{self.sha256}.beam"

    @property
    def time(self) -> str:
        return datetime.fromtimestamp(self.sequence // 10**6, timezone.utc).strftime("%Y-%m-%d %H:%M:%S UTC")

    def signed(self, key: PrivateKey) -> bytes:
        values = self.model_dump()
        return json.dumps({"pointer": values, "signature": key.sign(_message(values))}, indent=2).encode()

    @classmethod
    def from_signed(cls, content: bytes, key: PublicKey | None, name: str) -> "Pointer":
        """`name` is what errors call it. Without `key` nothing is verified: that is only for display."""
        envelope = parsed(content, name)
        values, signature = envelope.get("pointer"), envelope.get("signature")
        if not isinstance(values, dict):
            raise InputError(f"{name} is damaged: it holds no pointer")
        if key is not None and not (signature and isinstance(signature, str)):
            raise InputError(f"{name} is unsigned")
        if key is not None and not key.verifies(_message(values), str(signature)):
            raise InputError(f"{name} is wrongly signed: with another key, or changed since")
        check_format(values, name)
        return validated(cls, values, f"{name} is damaged")


def _message(values: dict[str, Any]) -> bytes:
    return _PURPOSE + json.dumps(values, sort_keys=True, separators=(",", ":")).encode()
