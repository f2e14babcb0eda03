"""Answers requests on a state folder. The service adds those that need the live stream."""

from collections.abc import Iterator
from dataclasses import asdict

from msgspec import structs, to_builtins

from edge.device.device import Device, SensorCheck, View, no_model
from edge.engine.health import Health
from edge.model.archive import pack_model, unpack_model
from edge.model.lesson import MAX_TAUGHT_BYTES, Lesson, unpack_signals
from edge.service.protocol import (
    Lessons,
    Pull,
    Push,
    Reply,
    Request,
    Rollback,
    Status,
    Teach,
    Undo,
    is_about_history,
    not_running,
)


def answer(device: Device, request: Request) -> Iterator[Reply]:
    match request:
        case Status():
            yield stored_status(device.view)
        case Lessons():
            yield {"lessons": lesson_list(device.view)}
        case Teach(samples=bytes(samples)):
            lesson_id = None if request.lesson_id in device.undone else request.lesson_id
            signals = unpack_signals(samples, MAX_TAUGHT_BYTES)
            lesson = Lesson.of(request.label, signals, lesson_id, packed=samples)
            del signals
            yield device.teach(lesson, request.new, request.replaces)
        case Undo():
            entry = device.undo(request.id)
            remaining = {"lessons": lesson_list(device.view)}
            yield ({"id": entry.id, "label": entry.label} | remaining | model_summary(device.view))
        case Push():
            yield push(device, request)
        case Rollback():
            yield carried(device.rollback(request.active, request.to))
        case Pull():
            yield from _pull(device, request.in_parts)
        case _ if is_about_history(request):
            from edge.history import requests

            yield from requests.answer(device, request)
        case _:
            raise not_running(device.folder)


def push(device: Device, request: Push, check: SensorCheck | None = None) -> Reply:
    view, gained = device.push(request.model, check, request.force, request.name, request.date)
    return carried(view) | {"lessons_gained": gained}


def model_summary(view: View) -> Reply:
    return {
        "model": view.model.manifest.id if view.model else None,
        "classes": list(view.model.classes) if view.model else [],
    }


def stored_status(view: View) -> Reply:
    manifest = view.model.manifest if view.model else None
    sensors = manifest.contract.sensors if manifest else ()
    return model_summary(view) | {
        "method": manifest.method if manifest else None,
        "window_s": manifest.contract.window.seconds if manifest else None,
        "lessons": len(view.lessons),
        "lessons_unusable": len(view.unusable),
        "model_name": view.models[0].name if view.model else None,
        "model_date": view.models[0].date if view.model else None,
        "previous": [stored.id for stored in view.models[1:]],
        "previous_names": [stored.name for stored in view.models[1:]],
        "card": to_builtins(view.card),
        "rolled_back": view.rolled_back,
        "running": False,
        "latest": None,
        "under_way": [],
        "fleet": None,
        "history": None,
        "actions": [],
        "sensors": [asdict(Health(spec.name, "offline")) for spec in sensors],
    }


def lesson_list(view: View) -> list[Reply]:
    return [
        {
            "id": entry.id,
            "label": entry.label,
            "seconds": entry.seconds,
            "created": entry.created,
            "unusable": view.unusable.get(entry.id),
        }
        for entry in view.lessons
    ]


def carried(view: View) -> Reply:
    """The reply to a push or a rollback."""
    return model_summary(view) | {
        "lessons_carried": len(view.lessons) - len(view.unusable),
        "lessons_unusable": [lesson for lesson in lesson_list(view) if lesson["unusable"]],
    }


def _pull(device: Device, in_parts: bool) -> Iterator[Reply]:
    """The model, then each lesson, then the ids that were undone; or all in one model file."""
    model, lessons = device.pull()
    if in_parts:
        yield {"model": model}
        for lesson in lessons:
            yield {"lesson": structs.asdict(lesson)}
        yield {"undone": device.undone, "warning": device.view.card.warning}
    elif model is None:
        raise no_model()
    else:
        file = unpack_model(model).with_lessons(list(lessons))
        yield {"file": pack_model(file), "undone": device.undone}
