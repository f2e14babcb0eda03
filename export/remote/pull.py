"""Saves what a device sent as a model file and a folder of recordings."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from edge.files import replacing
from edge.model.archive import open_model, write_model
from edge.model.lesson import Lesson
from edge.protocol.lessons import PulledLesson, PulledModel, PullEnd, PullPart
from edge.recordings import Recording, write_recording
from firmware_bridge.errors import FieldelmError

LESSON_GROUP = "lesson"


class SavedPull(NamedTuple):
    """What a pull fetched."""

    model: str
    lessons: int
    warning: str | None


def save_pull(parts: Iterator[PullPart], folder: Path) -> SavedPull:
    """Save a pull as it comes."""
    first, ending, count = next(parts), PullEnd([], None), 0
    model = first.model if isinstance(first, PulledModel) else None

    def lessons() -> Iterator[Lesson]:
        nonlocal count, ending
        for part in parts:
            if isinstance(part, PullEnd):
                ending = part
            elif isinstance(part, PulledLesson):
                lesson = msgspec.msgpack.decode(part.lesson, type=Lesson)
                write_recording(folder / "lessons", _as_recording(lesson), take=lesson.id)
                count += 1
                yield lesson

    (folder / "lessons").mkdir(parents=True, exist_ok=True)
    if model is None:
        raise FieldelmError(
            f"The device has no model that loads. Its lessons ({sum(1 for _ in lessons())}) were "
            f"saved in {folder / 'lessons'}: give that folder to 'fieldelm train' with your data."
        )
    file = open_model(model)[0]
    with replacing(folder / "model.felm") as stream:
        write_model(stream, file, lessons())
    _set_aside(set(ending.undone), folder)
    return SavedPull(file.id, count, ending.warning)


def _as_recording(lesson: Lesson) -> Recording:
    return Recording(
        lesson.signals,
        name=f"lesson {lesson.id}",
        label=lesson.label,
        group=LESSON_GROUP,
        lesson_id=lesson.id,
        lesson_created=lesson.created,
    )


def _set_aside(undone: set[str], folder: Path) -> None:
    """An earlier pull's lessons that were undone since must not reach the next training."""
    for path in list(folder.glob(f"lessons/*/{LESSON_GROUP}__*")):
        if path.name.removeprefix(f"{LESSON_GROUP}__").partition(".")[0] in undone:
            hidden = folder / ".undone" / path.parent.name
            hidden.mkdir(parents=True, exist_ok=True)
            path.replace(hidden / path.name)
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
