"""What the engine gives. Each result is printed as one line, with its fields as the keys."""

from collections.abc import Iterable
from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct

Phase = Literal["start", "rise", "end"]  # only an alarm rises
AlarmLevel = Literal["warning", "danger"]
EndReason = Literal["label", "gap", "fault", "stop"]


class _Result(Struct, frozen=True, tag=str.lower, tag_field="type"):
    def as_dict(self) -> dict[str, Any]:
        """The keys and values of this result's JSON line."""
        line: dict[str, Any] = msgspec.to_builtins(self)
        return line


class Window(_Result, frozen=True):
    """The model's answer for one window. Times are in seconds of the stream."""

    type: ClassVar[Literal["window"]] = "window"
    time: float  # when the window ends
    label: str
    confidence: float
    unknown: bool
    scores: dict[str, float]
    novelty: float
    faults: list[str]
    anomaly: float | None = None  # 1 at the limit; None if the model has no such score
    rms: float | None = None  # of the acceleration about its mean, in the model's unit
    max_temperature: float | None = None  # of the hottest pixel, in the model's unit
    velocity: float | None = None  # RMS of all axes, in mm/s; None without a unit
    crest: float | None = None  # the acceleration's peak over its RMS
    slow_anomaly: float | None = None  # of the averaged levels; 1 at its limit


class Event(_Result, frozen=True):
    """The start or the end of a run of windows that agree."""

    type: ClassVar[Literal["event"]] = "event"
    phase: Phase
    time: float  # when that was decided
    label: str
    start: float
    end: float | None
    confidence: float
    reason: EndReason | None = None  # why it ended
    count: int | None = None  # at its end, the repetitions in it; None if it has no rhythm


class Alarm(_Result, frozen=True):
    """The machine has left what is normal, has got worse, or is seen to be well again."""

    type: ClassVar[Literal["alarm"]] = "alarm"
    phase: Phase
    time: float
    start: float
    end: float | None
    peak: float  # the highest score so far
    change: str  # what differs most from normal, in words
    label: str | None = None  # the fault's name, if it was taught
    rms: float | None = None
    max_temperature: float | None = None
    reason: EndReason | Literal["normal"] | None = None
    level: AlarmLevel = "warning"  # the highest so far
    velocity: float | None = None


class Outage(_Result, frozen=True):
    """A sensor that the model reads has stopped or turned faulty, or works again."""

    type: ClassVar[Literal["outage"]] = "outage"
    phase: Phase
    time: float
    sensor: str
    start: float
    end: float | None
    cause: str  # "silent", "mismatch", "gaps", "moved", "timing", or a kind of fault
    reason: Literal["normal", "stop"] | None = None  # why it ended


class Unknown(_Result, frozen=True):
    """The start or the end of a stretch of windows that are unlike anything learned."""

    type: ClassVar[Literal["unknown"]] = "unknown"
    phase: Phase
    time: float
    label: str  # the nearest class
    start: float
    end: float | None


class Knock(_Result, frozen=True):
    """A single hard knock, which is over before it could be an alarm."""

    type: ClassVar[Literal["knock"]] = "knock"
    time: float
    start: float
    end: float
    peak: float
    change: str


class Notice(_Result, frozen=True):
    """Something to tell whoever is watching."""

    type: ClassVar[Literal["notice"]] = "notice"
    message: str
    heading: str = "Warning"


Span = Event | Alarm | Outage | Unknown
Result = Window | Event | Alarm | Outage | Notice  # the lines that users see
Output = Result | Unknown | Knock
State = Literal["learning", "stopped", "well", "warning", "danger", "not watching"]


class Condition(Struct, frozen=True):
    """How the machine is now. It is well or stopped only while everything is watched."""

    state: State
    unwatched: dict[str, str]  # the cause, by sensor; or by limit, if nothing measures it
    running_s: float  # since the engine began
    starts: int
    velocity: float | None = None
    max_temperature: float | None = None


def shown(outputs: Iterable[Output]) -> list[Result]:
    """Leave out the unknown stretches and the knocks, which only the history and the page use."""
    return [output for output in outputs if not isinstance(output, Unknown | Knock)]
