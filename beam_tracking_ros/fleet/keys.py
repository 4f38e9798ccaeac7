"""Ed25519 keys, in the PEM files that OpenSSL also reads and writes."""

import base64
from pathlib import Path
from typing import Any

from beam_tracking_ros.common.errors import InputError, require
from beam_tracking_ros.common.outputs import whole_output

_KEY_BYTES = 4096


def _primitives(module: str) -> Any:
    return require(f"cryptography.hazmat.primitives.{module}", "fleet")


def _load(path: Path, kind: str, wanted: str) -> Any:
    formats = _primitives("serialization")
    unsupported = require("cryptography.exceptions", "fleet").UnsupportedAlgorithm
    try:
        with path.expanduser().open("rb") as file:
            text = file.read(_KEY_BYTES)
        if kind == "Public":
            key = formats.load_pem_public_key(text)
        else:
            key = formats.load_pem_private_key(text, password=None)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}: give {wanted}") from None
    except (ValueError, TypeError, unsupported):
        key = None
    if not isinstance(key, getattr(_primitives("asymmetric.ed25519"), f"Ed25519{kind}Key")):
        raise InputError(f"{path} is not an unencrypted Ed25519 {kind.lower()} key: give {wanted}")
    return key


class PublicKey:
    def __init__(self, key: Any) -> None:
        self._key = key
        self.raw: bytes = key.public_bytes_raw()

    @classmethod
    def read(cls, path: str | Path) -> "PublicKey":
        return cls(_load(Path(path), "Public", "the KEY.pub that `beamtrack fleet keygen KEY` wrote"))

    def verifies(self, message: bytes, signature: str) -> bool:
        invalid = require("cryptography.exceptions", "fleet").InvalidSignature
        try:
            self._key.verify(base64.b64decode(signature), message)
        except (invalid, ValueError):
            return False
        return True


class PrivateKey:
    def __init__(self, path: str | Path) -> None:
        self._key = _load(Path(path), "Private", "the KEY that `beamtrack fleet keygen KEY` wrote")
        self.public = PublicKey(self._key.public_key())

    def sign(self, message: bytes) -> str:
        return base64.b64encode(self._key.sign(message)).decode()


def generate_keys(path: Path) -> Path:
    """Write a private key to `path`, and give the path of its public key."""
    public_path = path.parent / f"{path.name}.pub"
    for each in (path, public_path):
        if each.exists():
            raise InputError(f"{each} exists, and vehicles may depend on it: choose another name")
    formats = _primitives("serialization")
    key, pem = _primitives("asymmetric.ed25519").Ed25519PrivateKey.generate(), formats.Encoding.PEM
    with whole_output(public_path) as public, whole_output(path) as private:
        private.touch(0o600)
        private.write_bytes(key.private_bytes(pem, formats.PrivateFormat.PKCS8, formats.NoEncryption()))
        public.write_bytes(key.public_key().public_bytes(pem, formats.PublicFormat.SubjectPublicKeyInfo))
    return public_path
