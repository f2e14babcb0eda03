"""Answers the requests about a state folder's lessons, models and backup."""

import secrets
from collections.abc import Iterator
from functools import partial
from typing import Any

import msgspec

from edge.device.device import Device, SensorCheck
from edge.device.view import View
from edge.inputs.health import Health
from edge.model.lesson import MAX_TAUGHT_BYTES, Lesson, unpack_signals
from edge.protocol import lessons
from edge.protocol.base import Router
from edge.protocol.lessons import DeviceFacts, Given, Swapped, Taught, Teach
from edge.protocol.live import Status, StatusReport

IDS = "device_ids"  # its own, and those of the devices that were restored onto it
CARRIED = "clips", "fleet_release"  # the facts that a backup holds
# Any other setting may hold a password or a token, as a URL or a program's arguments do.
OPEN = "version", "sensors", "listen", "name", "group", "fleet_key", "history_mb", "tuning"


def add_handlers(router: Router, device: Device) -> None:
    """Have a router send these requests to a device."""
    router.add(Status, lambda _: stored_status(device.view))
    router.add(lessons.Lessons, lambda _: _lessons(device.view))
    router.add(Given, partial(_teach, device))
    router.add(lessons.FromLesson, lambda x: device.relabel(x.source.id, x.label, x.new))
    router.add(lessons.RenameClass, lambda asked: device.rename(asked.old, asked.new))
    router.add(lessons.Undo, lambda asked: device.undo(asked.id))
    router.add(lessons.Push, partial(push, device))
    router.add(lessons.Merge, lambda asked: device.merge(asked.model))
    router.add(lessons.Settle, lambda _: device.settle())
    router.add(lessons.Rollback, lambda asked: device.rollback(asked.active, asked.to))
    router.add(lessons.Pull, partial(_pull, device))
    router.add(lessons.Restore, partial(_restore, device))


def push(device: Device, request: lessons.Push, check: SensorCheck | None = None) -> Swapped:
    """Swap the model, if ``check`` finds that the running sensors fit it."""
    return device.push(request.model, check, request.force, request.name, request.date)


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
        knowledge=view.knowledge,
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
    view, lesson_id = device.view, given.lesson_id
    if any(x.id == lesson_id and x.label != request.label for x in view.lessons):
        return device.relabel(str(lesson_id), request.label, request.new)
    if lesson_id in view.records.undone or any(x.id == lesson_id for x in view.replaced()):
        lesson_id = None
    signals = unpack_signals(given.samples, MAX_TAUGHT_BYTES)
    lesson = Lesson.of(request.label, signals, lesson_id, packed=given.samples)
    del signals
    return device.teach(lesson, request.new)


def _lessons(view: View) -> lessons.LessonList:
    return lessons.LessonList(view.listed(), view.changes(), view.replaced(), view.knowledge)


def _pull(device: Device, request: lessons.Pull) -> Iterator[lessons.PullPart]:
    view, model, stored = device.pull()
    held = [x.id for x in view.models] + [x.id for x in view.entries]
    facts = _facts_of(device, request.secrets)
    yield lessons.PulledModel(model, view.records, held, facts, view.card.warning)
    for lesson in stored:
        yield lessons.PulledLesson(msgspec.msgpack.encode(lesson))


def _facts_of(device: Device, with_secrets: bool) -> DeviceFacts:
    """Give what a new card needs to stand in for a device, beside its lessons and history."""
    ids = device.lasting(IDS, lambda: secrets.token_hex(8))
    settings: dict[str, Any] = msgspec.json.decode(device.fact("settings") or "{}")
    if token := device.fact("page_token"):
        settings["page_token"] = token
    actions = settings.pop("actions", {})
    plain = {key: x for key, x in settings.items() if _is_open(key, x)}
    secret = {key: x for key, x in settings.items() if key not in plain}
    left_out = [*secret, *(f"actions.{name}" for name, x in actions.items() if "pin" not in x)]
    for name, action in actions.items():
        (plain if "pin" in action else secret).setdefault("actions", {})[name] = action
    return DeviceFacts(
        ids=ids.split() if device.fact(IDS) else [],  # a read-only card may have none
        facts={name: value for name in CARRIED if (value := device.fact(name))},
        settings=plain,
        secret_names=left_out,
        secrets=secret if with_secrets else None,
    )


def _is_open(key: str, value: Any) -> bool:
    return key in OPEN or (key == "mqtt" and not {"@", "?"} & set(value))


def _restore(device: Device, request: lessons.Restore) -> Swapped:
    """Let a device stand in for the one that was backed up. Its own facts stay."""
    if ids := dict.fromkeys([*(device.fact(IDS) or "").split(), *request.device.ids]):
        device.set_fact(IDS, " ".join(ids))
    for name in request.device.facts.keys() & CARRIED:
        device.set_fact(name, device.fact(name) or request.device.facts[name])
    return device.settle()
