"""The topics of a fleet, and what a device says about itself on them.

Only checked names go into a topic; a label never does. Fields may be added, with defaults.
"""

import re
from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from edge.engine.results import AlarmLevel
from edge.protocol.delivery import Outcome
from firmware_bridge.errors import UsageError

DEFAULT_GROUP = "default"
ONLINE, OFFLINE = b"online", b"offline"
MAX_NAME_LENGTH = 64

DeviceLeaf = Literal["availability", "status", "readings", "event", "alarm", "outage"]
State = Literal["normal", "classifying", "alarm", "sensor_fault", "waiting"]


@dataclass(frozen=True)
class Topics:
    """The names of the topics under one prefix."""

    prefix: str = "fieldelm"

    def device(self, name: str, leaf: DeviceLeaf) -> str:
        """Name a topic on which a device reports."""
        return f"{self.prefix}/devices/{name}/{leaf}"

    def group(self, name: str, leaf: Literal["release"]) -> str:
        """Name a topic that all of a group's devices read."""
        return f"{self.prefix}/groups/{name}/{leaf}"

    def piece(self, group: str, slot: int, leaf: int | Literal["index", "uploaded"]) -> str:
        """Name the topic of a piece of a group's model."""
        return f"{self.prefix}/groups/{group}/pieces/{slot}-{leaf}"

    @property
    def roll_call(self) -> str:
        """The topic on which any message makes every device publish its status again."""
        return f"{self.prefix}/roll-call"

    def node(self, name: str) -> str:
        """Give a device's id in Home Assistant."""
        return f"{as_name(self.prefix)}_{name}"


class SensorStatus(Struct, frozen=True):
    """How one sensor is doing."""

    name: str
    state: str
    problem: str | None


class AlarmStatus(Struct, frozen=True):
    """The alarm under way."""

    change: str
    label: str | None
    level: AlarmLevel = "warning"


class DeviceStatus(Struct, frozen=True):
    """What a device retains about itself. Brokers still hold those of earlier releases."""

    version: int
    instance: str  # tells apart two devices that were given one name
    group: str
    model: str | None
    classes: list[str]
    lessons: int
    label: str | None  # of the event under way
    sensors: list[SensorStatus]
    problem: str | None  # the first thing that needs a person
    events_dropped: int
    release: Outcome | None
    # The newest release taken, as signed: proof, for a host that lost count, of where to go on
    newest_signed: str | None
    piece_format: int = 0  # the newest that it reads; with none, it needs a model whole
    state: State | None = None
    alarm: AlarmStatus | None = None
    condition: str | None = None  # well, warning, danger, not watching and so on
    knowledge: str | None = None  # equal on devices that were taught the same


class Readings(Struct, frozen=True):
    """The highest values of some windows, of which a faulty sensor gives none, and a total."""

    anomaly: float | None = None
    rms: float | None = None
    max_temperature: float | None = None
    velocity: float | None = None
    running_hours: float | None = None


def checked_name(text: str, option: str) -> str:
    """Check a device's or a group's name. Home Assistant allows no other characters in its ids."""
    if text != as_name(text) or not text:
        raise UsageError(
            f"{option} {text[:80]!r} cannot be part of a topic. Use 1 to {MAX_NAME_LENGTH} of "
            "the letters a to z and A to Z, digits, - and _."
        )
    return text


def as_name(text: str) -> str:
    """Replace what a name may not hold."""
    return re.sub(r"[^A-Za-z0-9_-]", "-", text)[:MAX_NAME_LENGTH]
