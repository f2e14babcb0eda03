"""The requests that change or fetch what a device knows: its lessons and its models."""

from typing import IO, TYPE_CHECKING, Any, Literal

from msgspec import Struct

from edge.model.records import Records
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


class FromLesson(_Source, frozen=True):
    """The lesson whose id starts so. It gets the new label in place of its own."""

    id: str


Source = Last | Next | Between | Given | FromClip | FromLesson
Undoable = Literal["lesson", "set", "rename", "relabel"]


def source_of(
    last: float | None = None,
    next: float | None = None,
    span: tuple[float, float] | None = None,
    clip: str | None = None,
    lesson: str | None = None,
) -> Source:
    """Give the source that a user named. With ``clip``, ``span`` is in seconds of the clip."""
    if sum(given is not None for given in (last, next, clip or span, lesson)) > 1:
        raise UsageError("Give only one of last, next, lesson, and span or clip.")
    for name, seconds in (("last", last), ("next", next)):
        if seconds is not None and not (
            isinstance(seconds, int | float) and 0 < seconds <= LONGEST_TAKE_S
        ):
            raise UsageError(f"{name} must be seconds, from over 0 to {LONGEST_TAKE_S:,.0f}.")
    if lesson is not None:
        return FromLesson(lesson)
    if clip is not None:
        return FromClip(clip, span)
    if span:
        return Between(*span)
    return Last(last) if next is None else Next(next)


class Tally(Struct, frozen=True):
    """How a lesson's own windows are read."""

    label: str  # the commonest answer; empty if there was no class
    right: int


class Recall(Struct, frozen=True):
    """The share of a class's known windows that read as it, before and after a lesson."""

    label: str
    windows: int
    before: float
    after: float
    harmed: bool


class Taught(Struct, frozen=True, kw_only=True):
    """A new lesson, and what it changed."""

    id: str  # to undo it by
    label: str
    seconds: float
    windows: int
    new_class: bool
    changed: bool
    before: Tally
    after: Tally  # shows only whether the lesson took: it is no score
    was_unknown: bool
    alarmed: bool  # its samples were over the alarm's limit
    alarms: bool  # and they are now
    resembled: list[str]  # the other classes that most of its samples were known as: a warning
    new_conditions: bool  # its class was not known like this, so ``others`` may not hold here
    classes: list[str]
    own: Recall | None  # of its class's earlier windows
    others: list[Recall]
    replaced: str | None = None  # a lesson's id
    relabelled: str | None = None  # a lesson's id, and then ``id`` is the relabel's
    clip: str | None = None


class Teach(Request[Taught], frozen=True):
    """Teach that some samples are ``label``."""

    label: str
    source: Source = Last()
    new: bool = False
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
    members: int = 0  # if it is a set of lessons


class ListedChange(Struct, frozen=True):
    """A rename, or the relabel of one ``lesson``."""

    id: str
    created: str
    old: str | None  # of a rename
    new: str
    lesson: str | None = None


class LessonList(Struct, frozen=True):
    """A device's lessons, oldest first, and the changes that were made to them."""

    lessons: list[ListedLesson]
    changes: list[ListedChange]
    replaced: list[ListedLesson]  # each counts again if its replacement is undone
    knowledge: str  # equal on devices that were taught the same


class Lessons(Request[LessonList], frozen=True):
    """List the lessons."""


class Undone(Struct, frozen=True):
    """What was undone, and what remains."""

    id: str
    label: str
    lessons: list[ListedLesson]
    model: str | None
    classes: list[str]
    kind: Undoable
    restored: list[ListedLesson]  # what it had replaced


class Undo(Request[Undone], frozen=True):
    """Take back the lesson, set, rename or relabel whose id starts so."""

    id: str


class Renamed(Struct, frozen=True):
    """A rename that was made."""

    id: str  # to undo it by
    old: str
    new: str
    merged: bool  # the new name was a class already
    made_normal: bool  # its lessons were a fault's, and no longer alarm
    classes: list[str]


class RenameClass(Request[Renamed], frozen=True):
    """Give a class a new name, or merge it into the class that has that name."""

    old: str
    new: str


class Swapped(Struct, frozen=True):
    """The model that is active after a push or a rollback."""

    model: str | None
    classes: list[str]
    lessons_carried: int
    lessons_unusable: list[ListedLesson]
    lessons_gained: int  # from the pushed file
    lessons_removed: int  # as the file says that they were undone or replaced
    renamed: dict[str, str]  # today's name of each trained class that has another
    knowledge: str


class Push(Request[Swapped], frozen=True):
    """Make a model file the active model."""

    file_field = "model"

    model: Content
    force: bool = False  # even if it does not fit the device, or failed on it before
    name: str | None = None
    date: str | None = None


class Merge(Request[Swapped], frozen=True):
    """Take the lessons and records that a model file carries, and not its model."""

    file_field = "model"

    model: Content


class Settle(Request[Swapped], frozen=True):
    """Wait for any change that is under way, and say which model is active then."""


class Rollback(Request[Swapped], frozen=True):
    """Go back one model. ``active`` and ``to`` are those that the asker expects, if given."""

    active: str | None = None
    to: str | None = None


class DeviceFacts(Struct, frozen=True):
    """What a backup holds of a device, beside its lessons and history."""

    ids: list[str]  # by which it is told from other devices
    facts: dict[str, str]
    settings: dict[str, Any]  # by the keys of the configuration file
    secret_names: list[str]  # of the settings that are not among those
    secrets: dict[str, Any] | None  # those settings, if they were asked for


class PulledModel(Struct, frozen=True, tag=True):
    """The first part of a pull."""

    model: bytes | None
    records: Records
    held: list[str]  # the ids of its models and lessons
    device: DeviceFacts
    warning: str | None


class PulledLesson(Struct, frozen=True, tag=True):
    """One ``Lesson`` of a pull, as MessagePack."""

    lesson: bytes


PullPart = PulledModel | PulledLesson


class Pull(Request[PullPart], frozen=True):
    """Fetch the active model, and then each lesson as it was given."""

    secrets: bool = False


class Restore(Request[Swapped], frozen=True):
    """Take on the facts of a device that was backed up."""

    device: DeviceFacts


class CardHealth(Struct, frozen=True):
    """The health of the storage, as the status has it."""

    read_only: bool
    repairs: int
    lost: list[dict[str, str]]  # each lesson's id and label
    warning: str | None
