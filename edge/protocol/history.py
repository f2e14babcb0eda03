"""The requests about what a device remembers: its log and its clips."""

from typing import Annotated, Literal, cast

from msgspec import Meta, Struct

from edge.engine.results import AlarmLevel
from edge.protocol.base import Request
from edge.protocol.lessons import Content, FromClip

EntryType = Literal["event", "alarm", "unknown", "outage", "knock", "minute"]
Reason = Literal["unknown", "unsure", "alarm", "event", "knock"]
HistoryFile = Literal["log.sqlite", "clips.sqlite", "ledger.json"]
_Date = Annotated[float, Meta(ge=-1e15, le=1e15)]  # in seconds from 1970
SERVICE = "service"  # an outage's ``sensor``, when the service itself was off or paused


class _Entry(Struct, frozen=True, kw_only=True, tag_field="type"):
    label: str | None
    start: str | None  # in ISO 8601; None if the clock was never set
    end: str | None
    ongoing: bool
    run: int  # of the service
    run_s: float  # its start, in seconds of that run
    seconds: float

    @property
    def type(self) -> EntryType:
        """Which kind of entry it is."""
        return cast(EntryType, self.__struct_config__.tag)


class EventEntry(_Entry, frozen=True, kw_only=True, tag="event"):
    """An event in the log."""

    confidence: float
    count: int | None = None  # of repetitions


class AlarmEntry(_Entry, frozen=True, kw_only=True, tag="alarm"):
    """An alarm in the log."""

    peak: float
    change: str
    level: AlarmLevel = "warning"


class KnockEntry(_Entry, frozen=True, kw_only=True, tag="knock"):
    """A single hard knock, which is no alarm."""

    peak: float
    change: str


class UnknownEntry(_Entry, frozen=True, kw_only=True, tag="unknown"):
    """A stretch of windows that were unlike anything learned."""

    nearest: str


class OutageEntry(_Entry, frozen=True, kw_only=True, tag="outage"):
    """A time in which a sensor was not watched."""

    sensor: str
    cause: str


class MinuteEntry(_Entry, frozen=True, kw_only=True, tag="minute"):
    """What the windows of up to a minute said."""

    classes: dict[str, float]  # seconds in each
    unknown_s: float
    fault_s: float
    alarm_s: float = 0.0  # these are among the seconds above
    anomaly: float | None  # the highest
    usual_anomaly: float | None = None  # the median
    rms: float | None
    velocity: float | None = None  # the median
    max_temperature: float | None


Entry = EventEntry | AlarmEntry | UnknownEntry | OutageEntry | KnockEntry | MinuteEntry


class TrendStep(Struct):
    """The minutes of one step of a period, summed."""

    step: int  # counted from the period's start
    classes: dict[str, float] = {}  # seconds in each
    unknown_s: float = 0.0
    fault_s: float = 0.0
    anomaly: float | None = None  # each of these five is the highest of any minute
    usual_anomaly: float | None = None
    rms: float | None = None
    velocity: float | None = None
    max_temperature: float | None = None
    alarm: bool = False
    danger: bool = False
    outage: bool = False


class Entries(Struct, frozen=True):
    """Some of the log, newest first. Only the last such reply fills the fields after that."""

    entries: list[Entry]
    more: bool = False  # the limit left some out
    trend: list[TrendStep] | None = None
    first: str | None = None  # the date at which the log begins
    problem: str | None = None  # why history is not being kept
    loss: str | None = None  # what damage cost it lately


class History(Request[Entries], frozen=True):
    """Find entries of the log."""

    since: _Date | None = None
    until: _Date | None = None
    types: tuple[EntryType, ...] = ()
    label: str | None = None
    limit: Annotated[int, Meta(ge=0, le=10**15)] | None = None
    step_s: Annotated[float, Meta(ge=1, le=1e9)] | None = None  # also sum the period in such steps
    now: Annotated[float, Meta(ge=0, le=1e11)] | None = None  # by the asker, to date an undated run
    skip: Annotated[int, Meta(ge=0, le=10**9)] = 0  # so many of the newest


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
    """Stop asking about a clip and its like or, for a few minutes after that, ask again."""

    id: str
    undo: bool = False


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


class HistoryPiece(Struct, frozen=True):
    """The next bytes of one of the history's files."""

    name: HistoryFile
    content: bytes


class CopyHistory(Request[HistoryPiece], frozen=True):
    """Fetch the log and the running hours for a backup, and the clips if that is asked."""

    clips: bool = False


class RestoreHistory(Request[HistoryFile], frozen=True):
    """Merge one file of a backup into the history. Nothing that the device has is lost."""

    file_field = "content"

    name: HistoryFile
    content: Content


class HistoryStatus(Struct, frozen=True):
    """The history's part of the status."""

    clips: bool  # whether they are kept
    problem: str | None
    loss: str | None


ROUTES = History, Review, GetClip, Dismiss, Erase, KeepClips, CopyHistory, RestoreHistory, FromClip
