"""The requests and reports about reaching the owner: actions, the broker and the doctor."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from edge.engine.results import Condition, Window
from edge.protocol.base import LONGEST_TAKE_S, LiveRequest, Request

CALM_STATES = ("well", "stopped", "learning")


def is_watching(condition: Condition, latest: Window | None) -> bool:
    """Say whether every sensor is being judged. An open alarm alone does not show that."""
    return not condition.unwatched and (condition.state in CALM_STATES or latest is not None)


class ActionStatus(Struct, frozen=True, kw_only=True):
    """How one action is doing."""

    name: str
    on: list[str]
    labels: list[str]
    does: str
    fired: int
    failed: int
    dropped: int
    waiting: int
    busy_s: float | None
    held: bool | None
    problem: str | None
    refused: bool  # that problem will not pass by itself


class TryAction(LiveRequest[ActionStatus], frozen=True):
    """Put a made-up start and end through one action."""

    name: str
    label: str | None = None
    seconds: Annotated[float, Meta(gt=0, le=600)] = 2.0


class Outcome(Struct, frozen=True):
    """What became of a message on the group's release topic."""

    digest: str  # of that message
    state: Literal["pending", "applied", "refused"]
    counter: int | None = None  # unknown unless it was properly signed
    model: str | None = None
    error: str | None = None
    lessons_carried: int | None = None
    lessons_unusable: int | None = None
    fetched_percent: int | None = None  # while it is pending


class FleetStatus(Struct, frozen=True, kw_only=True):
    """A device's own view of its broker."""

    broker: str
    name: str
    group: str
    connected: bool
    problem: str | None
    release: Outcome | None
    waiting: int


class Finding(Struct, frozen=True):
    """The result of one of the doctor's checks."""

    check: str
    status: Literal["ok", "warning", "failed"]
    message: str  # what was found and, unless all is well, the fix
    commands: tuple[str, ...] = ()  # shell lines that carry out the fix


class Diagnosis(Struct, frozen=True):
    """What the doctor found, and the ports' raw bytes if they were asked for."""

    findings: list[Finding]
    capture: bytes | None


class Doctor(Request[Diagnosis], frozen=True):
    """Run every check. It never goes to the service: the doctor must work when that does not."""

    sensors: tuple[str, ...] = ()  # as --sensor takes them
    capture: bool = False
    seconds: Annotated[float, Meta(ge=0, le=LONGEST_TAKE_S)] = 0.0  # to listen, at least
