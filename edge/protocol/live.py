"""The requests about this moment: the status, the stream, and pictures of its samples."""

from msgspec import Struct

from edge.engine.results import Alarm, AlarmLevel, Condition, Event, Outage, Result, Window
from edge.inputs.health import Health
from edge.protocol.base import LiveRequest, Request, Seconds
from edge.protocol.baseline import BaselineStatus
from edge.protocol.delivery import ActionStatus, FleetStatus
from edge.protocol.history import HistoryStatus
from edge.protocol.lessons import CardHealth


class StatusReport(Struct, frozen=True, kw_only=True):
    """How a device is. The fields with defaults are filled by a running service and its parts."""

    model: str | None
    classes: list[str]
    method: str | None
    window_s: float | None
    lessons: int
    lessons_unusable: int
    model_name: str | None
    model_date: str | None
    previous: list[str]
    previous_names: list[str | None]
    card: CardHealth
    rolled_back: str | None
    knowledge: str | None = None  # equal on devices that were taught the same
    sensors: list[Health]
    running: bool = False
    condition: Condition | None = None
    latest: Window | None = None
    under_way: list[Event | Alarm | Outage] = []
    fleet: FleetStatus | None = None
    history: HistoryStatus | None = None
    baseline: BaselineStatus | None = None
    actions: list[ActionStatus] = []
    outbox_problem: str | None = None


class Status(Request[StatusReport], frozen=True):
    """Report on the model, the lessons, the sensors and the service's parts."""


class Watch(LiveRequest[Result], frozen=True):
    """Follow the results, after the starts of what is under way."""


class TakePart(Struct, frozen=True):
    """The newest samples of a take; see ``pack_signals``."""

    seconds: float  # recorded so far
    samples: bytes
    warnings: list[str]


class RecordTake(LiveRequest[TakePart], frozen=True):
    """Record the coming seconds."""

    seconds: Seconds


class Trace(Struct, frozen=True):
    """One channel's values, to draw."""

    channel: str
    unit: str
    values: list[float]


class Picture(Struct, frozen=True, omit_defaults=True):
    """One sensor's samples, to draw: its traces, its newest frame, or its frames to replay."""

    name: str
    seconds: float | None = None
    times: list[float] | None = None
    traces: list[Trace] | None = None
    unit: str | None = None
    shape: tuple[int, int] | None = None
    pixels: list[float] | None = None
    frame_times: list[float] | None = None
    frames: list[list[float]] | None = None


class LiveView(Struct, frozen=True, kw_only=True):
    """What a device sees at this moment. Times are in seconds of the stream."""

    run: str  # stream time starts anew with each
    time: float | None
    now: float | None
    kept_from: float | None
    lesson_s: float | None
    shortest_s: float  # of a lesson
    watches: bool  # it watches a machine, and so leads with its condition
    condition: Condition
    temperature_unit: str
    normal: tuple[str, ...]
    faults: list[str]  # the classes that alarm
    latest: Window | None
    events: list[Event]
    alarm: Alarm | None
    alarm_seen: bool = False
    unknown: tuple[float, float] | None
    sensors: list[Picture]
    taught: dict[str, str] = {}  # the label of each ticket's moment whose lesson stands


class Live(LiveRequest[LiveView], frozen=True):
    """Fetch the newest samples, window and events, to draw."""


class Band(Struct, frozen=True):
    """The power in one band, in decibels."""

    low_hz: float
    high_hz: float
    now: float
    normal: float
    score: float  # the difference, where 1 is the alarm's limit


class Spectrum(Struct, frozen=True):
    """One channel's bands."""

    name: str
    bands: list[Band]


class Region(Struct, frozen=True):
    """How much warmer than normal a ninth of a picture is, against the rest of it."""

    name: str
    change: float
    unit: str
    score: float


class Comparison(Struct, frozen=True):
    """Some samples against normal."""

    spectra: list[Spectrum] = []
    regions: list[Region] = []


class Compare(LiveRequest[Comparison], frozen=True):
    """Compare a clip's ``samples`` with normal, or else the stream's last seconds."""

    samples: bytes | None = None


class Acknowledged(Struct, frozen=True):
    """Whether the open alarm now counts as seen."""

    seen: bool


class Acknowledge(LiveRequest[Acknowledged], frozen=True):
    """Mark the open alarm as seen, unless it has risen from the ``level`` that the owner saw."""

    level: AlarmLevel | None = None


class Held(Struct, frozen=True):
    """The part of the stream that is held, and a picture of its end."""

    span: tuple[float, float]
    sensors: list[Picture]


class Hold(LiveRequest[Held], frozen=True):
    """Keep the recent samples for a lesson that is still to be named."""

    ticket: str
    until: float | None = None  # in stream time: wait for the samples up to then


class Cancelled(Struct, frozen=True):
    """The ticket that was cancelled."""

    cancelled: str


class Cancel(LiveRequest[Cancelled], frozen=True):
    """Let go of a ticket's samples, and stop its lesson or, with ``undo``, take it back."""

    ticket: str
    undo: bool = False


class Links(Struct, frozen=True):
    """The page's addresses, each with its token."""

    links: list[str]


class PageLinks(LiveRequest[Links], frozen=True):
    """Fetch the links of the service's own page."""

    renew: bool = False  # replace the token
