"""The requests about what a device remembers: its log and its clips."""

from typing import ClassVar, Literal

from msgspec import Struct

from edge.protocol.base import Request
from edge.protocol.lessons import FromClip

EntryType = Literal["event", "alarm", "unknown", "outage", "minute"]
Reason = Literal["unknown", "unsure", "alarm", "event"]


class _Entry(Struct, frozen=True, kw_only=True, tag_field="type"):
    label: str | None
    start: str | None  # in ISO 8601; None if the clock was never set
    end: str | None
    ongoing: bool
    run: int  # of the service
    run_s: float  # its start, in seconds of that run
    seconds: float


class EventEntry(_Entry, frozen=True, kw_only=True, tag="event"):
    """An event in the log."""

    type: ClassVar[EntryType] = "event"
    confidence: float


class AlarmEntry(_Entry, frozen=True, kw_only=True, tag="alarm"):
    """An alarm in the log."""

    type: ClassVar[EntryType] = "alarm"
    peak: float
    change: str


class UnknownEntry(_Entry, frozen=True, kw_only=True, tag="unknown"):
    """A stretch of windows that were unlike anything learned."""

    type: ClassVar[EntryType] = "unknown"
    nearest: str


class OutageEntry(_Entry, frozen=True, kw_only=True, tag="outage"):
    """A time in which a sensor was not watched."""

    type: ClassVar[EntryType] = "outage"
    sensor: str
    cause: str


class MinuteEntry(_Entry, frozen=True, kw_only=True, tag="minute"):
    """What the windows of up to a minute said."""

    type: ClassVar[EntryType] = "minute"
    classes: dict[str, float]  # seconds in each
    unknown_s: float
    fault_s: float
    anomaly: float | None
    rms: float | None
    max_temperature: float | None


Entry = EventEntry | AlarmEntry | UnknownEntry | OutageEntry | MinuteEntry


class TrendStep(Struct):
    """The minutes of one step of a period, summed."""

    step: int  # counted from the period's start
    classes: dict[str, float] = {}  # seconds in each
    unknown_s: float = 0.0
    fault_s: float = 0.0
    anomaly: float | None = None  # each of these three is the highest of any minute
    rms: float | None = None
    max_temperature: float | None = None
    alarm: bool = False
    outage: bool = False


class Entries(Struct, frozen=True):
    """Some of the log, newest first. Only the last such reply fills the fields after that."""

    entries: list[Entry]
    more: bool = False  # the limit left some out
    trend: list[TrendStep] | None = None
    problem: str | None = None  # why history is not being kept


class History(Request[Entries], frozen=True):
    """Find entries of the log."""

    since: float | None = None  # in seconds from 1970
    until: float | None = None
    types: tuple[EntryType, ...] = ()
    label: str | None = None
    limit: int | None = None
    step_s: float | None = None  # also sum the period into steps of this length
    now: float | None = None  # the asker's clock, to date the run of a device that has none


class ClipFacts(Struct, frozen=True):
    """What is known of a clip."""

    id: str
    reason: Reason
    seconds: float
    start: str | None
    count: int  # of the moments that it stands for
    change: str | None  # its alarm's words


class Question(ClipFacts, frozen=True):
    """A clip, and what the active model makes of it."""

    label: str | None  # its event's, or else the nearest class
    reads: str | None  # None if it is unknown
    usable: bool


class OpenQuestions(Struct, frozen=True):
    """The clips that have no answer yet, most useful first."""

    clips: list[Question]
    total: int
    keeping: bool
    problem: str | None = None


class Review(Request[OpenQuestions], frozen=True):
    """List the clips that the device would like to have labelled."""

    limit: int | None = None


class ClipSamples(Struct, frozen=True):
    """A clip with its samples; see ``pack_signals``."""

    facts: ClipFacts
    samples: bytes


class GetClip(Request[ClipSamples], frozen=True):
    """Fetch the clip whose id starts so."""

    id: str


class Dismissed(Struct, frozen=True):
    """The id of the clip that was dismissed."""

    dismissed: str


class Dismiss(Request[Dismissed], frozen=True):
    """Stop asking about a clip and its like."""

    id: str


class Erased(Struct, frozen=True):
    """The parts that were erased."""

    erased: list[Literal["clips", "log"]]


class Erase(Request[Erased], frozen=True):
    """Delete the clips and, with ``log``, the history too."""

    log: bool = False


class Keeping(Struct, frozen=True):
    """Whether clips are kept from now on."""

    keeping: bool


class KeepClips(Request[Keeping], frozen=True):
    """Start or stop keeping clips."""

    on: bool


class HistoryStatus(Struct, frozen=True):
    """The history's part of the status."""

    clips: bool  # whether they are kept
    problem: str | None


ROUTES = History, Review, GetClip, Dismiss, Erase, KeepClips, FromClip
