"""The topics of a fleet. Only checked names go into one; a label never does."""

import re
from dataclasses import dataclass
from typing import Literal

from firmware_bridge.errors import UsageError

DEFAULT_GROUP = "default"
ONLINE, OFFLINE = b"online", b"offline"
MAX_NAME_LENGTH = 64


@dataclass(frozen=True)
class Topics:
    prefix: str = "fieldelm"

    def device(self, name: str, leaf: Literal["availability", "status", "event"]) -> str:
        return f"{self.prefix}/devices/{name}/{leaf}"

    def group(self, name: str, leaf: Literal["release", "model"]) -> str:
        return f"{self.prefix}/groups/{name}/{leaf}"

    def node(self, name: str) -> str:
        """A device's id in Home Assistant."""
        return f"{as_name(self.prefix)}_{name}"


def checked_name(text: str, option: str) -> str:
    """A device's or a group's name. Home Assistant allows no other characters in its ids."""
    if text != as_name(text) or not text:
        raise UsageError(
            f"{option} {text[:80]!r} cannot be part of a topic. Use 1 to {MAX_NAME_LENGTH} of "
            "the letters a to z and A to Z, digits, - and _."
        )
    return text


def as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", text)[:MAX_NAME_LENGTH]
