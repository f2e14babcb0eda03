"""This computer's signing key, and the count of what it has signed."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from edge.files import write_atomically
from firmware_bridge.errors import FieldelmError

KEY_NAME, COUNTER_NAME = "fleet-key.pem", "fleet-counter"


def public_key() -> str:
    """Give the key that a device pins, as 64 hexadecimal digits."""
    return private_key().public_key().public_bytes_raw().hex()


def private_key() -> Ed25519PrivateKey:
    """Give this computer's key, which is made on first use."""
    with _own_file(KEY_NAME) as path:
        if not path.exists():
            write_atomically(path, _new_key(), mode=0o600)
        try:
            key = serialization.load_pem_private_key(path.read_bytes(), password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm) as error:
            raise _unusable(path) from error
    if not isinstance(key, Ed25519PrivateKey):
        raise _unusable(path)
    return key


def next_counter(above: int) -> int:
    """Give a number that this computer has never given out. It is saved before it is used."""
    with _own_file(COUNTER_NAME) as path:
        try:
            counter = max(above, int(path.read_bytes()) if path.exists() else 0) + 1
        except ValueError as error:
            raise FieldelmError(
                f"{path} is damaged. Write the number of the last release in it, or a higher one."
            ) from error
        write_atomically(path, b"%d\n" % counter)
    return counter


@contextmanager
def _own_file(name: str) -> Iterator[Path]:
    folder = platformdirs.user_config_path("fieldelm", ensure_exists=True)
    with filelock.FileLock(folder / "lock"):
        yield folder / name


def _new_key() -> bytes:
    return Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )


def _unusable(path: Path) -> FieldelmError:
    return FieldelmError(
        f"{path} is not an unencrypted Ed25519 key. Restore it from a backup, or delete it and "
        "flash each device again, so that it trusts the new one."
    )
