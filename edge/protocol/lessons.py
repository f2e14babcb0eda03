"""The requests that change or fetch what a device knows: its lessons and its models."""

from typing import IO, TYPE_CHECKING

from msgspec import Struct

from edge.protocol.base import LONGEST_TAKE_S, Request, Seconds
from firmware_bridge.errors import UsageError

if TYPE_CHECKING:
    Content = bytes | IO[bytes]
else:
    Content = bytes  # see ``Request.file_field``


class _Source(Struct, frozen=True, tag=str.lower, tag_field="from"):
    pass


class Last(_Source, frozen=True):
    """The stream's last seconds, by default as many as a usual lesson has."""

    seconds: Seconds | None = None


class Next(_Source, frozen=True):
    """The stream's coming seconds."""

    seconds: Seconds


class Between(_Source, frozen=True):
    """A part of the stream, such as an event's start and end."""

    start: float
    end: float


class Given(_Source, frozen=True):
    """Samples that come with the request; see ``pack_signals``."""

    samples: bytes
    lesson_id: str | None = None  # if they are a pulled lesson


class FromClip(_Source, frozen=True):
    """A clip, or the ``part`` of it between two of its seconds."""

    id: str
    part: tuple[float, float] | None = None


Source = Last | Next | Between | Given | FromClip


def source_of(
    last: float | None = None,
    next: float | None = None,
    span: tuple[float, float] | None = None,
    clip: str | None = None,
) -> Source:
    """Give the source that a user named. With ``clip``, ``span`` is in seconds of the clip."""
    if sum(given is not None for given in (last, next, clip or span)) > 1:
        raise UsageError("Give only one of last, next, and span or clip.")
    for name, seconds in (("last", last), ("next", next)):
        if seconds is not None and not (
            isinstance(seconds, int | float) and 0 < seconds <= LONGEST_TAKE_S
        ):
            raise UsageError(f"{name} must be seconds, from over 0 to {LONGEST_TAKE_S:,.0f}.")
    if clip is not None:
        return FromClip(clip, span)
    if span:
        return Between(*span)
    return Last(last) if next is None else Next(next)


class Tally(Struct, frozen=True):
    """How a lesson's own windows are read."""

    label: str  # the commonest answer
    right: int


class Recall(Struct, frozen=True):
    """The share of another class's known windows that read as it, before and after a lesson."""

    label: str
    windows: int
    before: float
    after: float


class Taught(Struct, frozen=True, kw_only=True):
    """A new lesson, and what it changed."""

    id: str
    label: str
    seconds: float
    windows: int
    new_class: bool
    changed: bool
    before: Tally
    after: Tally
    classes: list[str]
    others: list[Recall]
    replaced: str | None
    clip: str | None = None


class Teach(Request[Taught], frozen=True):
    """Teach that some samples are ``label``."""

    label: str
    source: Source = Last()
    new: bool = False
    replaces: str | None = None  # a lesson's id
    ticket: str | None = None  # names the moment; see edge.service.teaching

    @property
    def route(self) -> type:
        return type(self.source)

    @property
    def needs_service(self) -> bool:
        return isinstance(self.source, Last | Next | Between)


class ListedLesson(Struct, frozen=True):
    """A lesson, without its samples."""

    id: str
    label: str
    seconds: float
    created: str
    unusable: str | None  # why the active model cannot learn it


class LessonList(Struct, frozen=True):
    """A device's lessons, oldest first."""

    lessons: list[ListedLesson]


class Lessons(Request[LessonList], frozen=True):
    """List the lessons."""


class Undone(Struct, frozen=True):
    """The lesson that was undone, and what remains."""

    id: str
    label: str
    lessons: list[ListedLesson]
    model: str | None
    classes: list[str]


class Undo(Request[Undone], frozen=True):
    """Remove the lesson whose id starts so."""

    id: str


class Swapped(Struct, frozen=True):
    """The model that is active after a push or a rollback."""

    model: str | None
    classes: list[str]
    lessons_carried: int
    lessons_unusable: list[ListedLesson]
    lessons_gained: int = 0  # from the pushed file


class Push(Request[Swapped], frozen=True):
    """Make a model file the active model."""

    file_field = "model"

    model: Content
    force: bool = False  # even if it does not fit the device, or failed on it before
    name: str | None = None
    date: str | None = None


class Rollback(Request[Swapped], frozen=True):
    """Go back one model. ``active`` and ``to`` are those that the asker expects, if given."""

    active: str | None = None
    to: str | None = None


class PulledModel(Struct, frozen=True, tag=True):
    """The first part of a pull."""

    model: bytes | None


class PulledLesson(Struct, frozen=True, tag=True):
    """One ``Lesson`` of a pull, as MessagePack."""

    lesson: bytes


class PullEnd(Struct, frozen=True, tag=True):
    """The last part of a pull."""

    undone: list[str]
    warning: str | None


PullPart = PulledModel | PulledLesson | PullEnd


class Pull(Request[PullPart], frozen=True):
    """Fetch the active model, and then each lesson."""


class CardHealth(Struct, frozen=True):
    """The health of the storage, as the status has it."""

    read_only: bool
    repairs: int
    lost: list[dict[str, str]]  # each lesson's id and label
    warning: str | None
