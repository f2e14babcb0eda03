"""What a device says about itself on the broker. Fields may be added, with defaults."""

from typing import Literal

from msgspec import Struct


class Outcome(Struct, frozen=True):
    """What became of a message on the group's release topic."""

    digest: str  # of that message
    state: Literal["pending", "applied", "refused"]
    counter: int | None = None  # unknown unless it was properly signed
    model: str | None = None
    error: str | None = None
    lessons_carried: int | None = None
    lessons_unusable: int | None = None


class SensorReport(Struct, frozen=True):
    name: str
    state: str
    problem: str | None


class Report(Struct, frozen=True):
    version: int
    instance: str  # tells apart two devices that were given one name
    group: str
    model: str | None
    classes: list[str]
    lessons: int
    label: str | None  # of the event under way
    sensors: list[SensorReport]
    problem: str | None  # the first thing that needs a person
    events_dropped: int
    release: Outcome | None
    # The newest release taken, as signed: proof, for a host that lost count, of where to go on
    newest_signed: str | None
