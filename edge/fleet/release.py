"""A release: the host's signed word that a group should run a model.

It travels as JSON, ``{"release": TEXT, "signature": HEX}``. The signature covers TEXT byte for
byte, and nothing in TEXT is read before that is checked. The model travels apart, so that a
device downloads it only once: see ``pieces``.
"""

import hashlib
from typing import Annotated

import msgspec
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from msgspec import Meta, Struct

from firmware_bridge.errors import ModelRefusedError, UsageError

VERSION = 1
MAX_SIGNED_BYTES = 4096
_PURPOSE = b"fieldelm release\n"  # so that nothing else signed with the key can pass for one


class Pieces(Struct, frozen=True):
    """How the model was cut. A later format changes ``version``, and keeps these fields."""

    version: int
    slot: int  # of topics: releases take turns, so that an upload never spoils the one in force
    count: Annotated[int, Meta(gt=0)]
    piece_bytes: Annotated[int, Meta(gt=0)]  # of all but the last
    index_sha256: str


class Release(Struct, frozen=True):
    """What the host signs."""

    group: str
    counter: Annotated[int, Meta(gt=0)]  # a Pi has no reliable clock
    model: str
    sha256: str  # of the model file
    force: bool = False
    version: int = VERSION
    pieces: Pieces | None = None  # the first release of fieldelm signed none


class _Signed(Struct):
    release: str
    signature: str


def digest(content: bytes) -> str:
    """Give the SHA-256 of some bytes, in hexadecimal digits."""
    return hashlib.sha256(content).hexdigest()


def parse_key(text: str) -> Ed25519PublicKey:
    """Read a public key from its 64 hexadecimal digits."""
    try:
        return Ed25519PublicKey.from_public_bytes(bytes.fromhex(text))
    except ValueError as error:
        raise UsageError(
            "--fleet-key takes the host's public key, 64 hexadecimal digits. "
            "'fieldelm status --fleet URL' prints it there."
        ) from error


def sign(release: Release, key: Ed25519PrivateKey) -> bytes:
    """Make the message that carries a release."""
    text = msgspec.json.encode(release)
    return msgspec.json.encode(_Signed(text.decode(), key.sign(_PURPOSE + text).hex()))


def verify(message: bytes, key: Ed25519PublicKey) -> Release:
    """Give the release in a message, and refuse one that ``key`` did not sign."""
    try:
        signed = msgspec.json.decode(message[:MAX_SIGNED_BYTES], type=_Signed)
        key.verify(bytes.fromhex(signed.signature), _PURPOSE + signed.release.encode())
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise ModelRefusedError(
            "The release is not signed. Publish with 'fieldelm push --fleet'."
        ) from error
    except InvalidSignature as error:
        raise ModelRefusedError(
            "The release's signature does not match the key that this device trusts. Push from "
            "the computer that flashed it, or flash it again from this one."
        ) from error
    return _parse(signed.release)


def _parse(text: str) -> Release:
    try:
        if (release := msgspec.json.decode(text, type=Release)).version == VERSION:
            return release
    except msgspec.DecodeError:
        pass
    raise ModelRefusedError("The release is from a newer fieldelm. Upgrade with 'fieldelm flash'.")
