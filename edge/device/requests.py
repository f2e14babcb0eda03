"""Answers the requests about a state folder's lessons and models."""

from collections.abc import Iterator
from functools import partial

import msgspec

from edge.device.device import Device, SensorCheck, View
from edge.engine.health import Health
from edge.model.lesson import MAX_TAUGHT_BYTES, Lesson, unpack_signals
from edge.protocol.base import Router
from edge.protocol.lessons import (
    Given,
    LessonList,
    Lessons,
    ListedLesson,
    Pull,
    PulledLesson,
    PulledModel,
    PullEnd,
    PullPart,
    Push,
    Rollback,
    Swapped,
    Taught,
    Teach,
    Undo,
    Undone,
)
from edge.protocol.live import Status, StatusReport


def add_handlers(router: Router, device: Device) -> None:
    """Have a router send these requests to a device."""
    router.add(Status, lambda _: stored_status(device.view))
    router.add(Lessons, lambda _: LessonList(_listed(device.view)))
    router.add(Given, partial(_teach, device))
    router.add(Undo, partial(_undo, device))
    router.add(Push, partial(push, device))
    router.add(Rollback, lambda asked: _swapped(device.rollback(asked.active, asked.to)))
    router.add(Pull, lambda _: _pull(device))


def push(device: Device, request: Push, check: SensorCheck | None = None) -> Swapped:
    """Swap the model, if ``check`` finds that the running sensors fit it."""
    return _swapped(*device.push(request.model, check, request.force, request.name, request.date))


def stored_status(view: View) -> StatusReport:
    """Give the status as far as the state folder knows it."""
    manifest = view.model.manifest if view.model else None
    sensors = manifest.contract.sensors if manifest else ()
    return StatusReport(
        model=view.model_id,
        classes=view.classes,
        method=manifest.method if manifest else None,
        window_s=manifest.contract.window.seconds if manifest else None,
        lessons=len(view.lessons),
        lessons_unusable=len(view.unusable),
        model_name=view.models[0].name if view.model else None,
        model_date=view.models[0].date if view.model else None,
        previous=[stored.id for stored in view.models[1:]],
        previous_names=[stored.name for stored in view.models[1:]],
        card=view.card,
        rolled_back=view.rolled_back,
        sensors=[Health(spec.name, "offline") for spec in sensors],
    )


def _teach(device: Device, request: Teach) -> Taught:
    given = request.source
    assert isinstance(given, Given)
    lesson_id = None if given.lesson_id in device.undone else given.lesson_id
    signals = unpack_signals(given.samples, MAX_TAUGHT_BYTES)
    lesson = Lesson.of(request.label, signals, lesson_id, packed=given.samples)
    del signals
    return device.teach(lesson, request.new, request.replaces)


def _undo(device: Device, request: Undo) -> Undone:
    entry, view = device.undo(request.id), device.view
    return Undone(entry.id, entry.label, _listed(view), view.model_id, view.classes)


def _listed(view: View) -> list[ListedLesson]:
    return [
        ListedLesson(x.id, x.label, x.seconds, x.created, view.unusable.get(x.id))
        for x in view.lessons
    ]


def _swapped(view: View, gained: int = 0) -> Swapped:
    unusable = [lesson for lesson in _listed(view) if lesson.unusable]
    return Swapped(view.model_id, view.classes, len(view.lessons) - len(unusable), unusable, gained)


def _pull(device: Device) -> Iterator[PullPart]:
    model, lessons = device.pull()
    yield PulledModel(model)
    for lesson in lessons:
        yield PulledLesson(msgspec.msgpack.encode(lesson))
    yield PullEnd(list(device.undone), device.view.card.warning)
