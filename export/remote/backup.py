"""A backup: the folder that ``pull`` writes, and that ``restore`` gives to a device.

A pull never takes from a backup what the device has lost, and never mixes two devices in one.
"""

import itertools
import json
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec import Struct, structs

from edge.files import replacing, write_atomically
from edge.model.archive import name_and_date, open_model, write_model
from edge.model.carrying import PULLED_MODEL
from edge.model.file import ModelFile
from edge.model.lesson import Lesson
from edge.model.records import NO_RECORDS, Records
from edge.protocol.base import Target
from edge.protocol.history import CopyHistory, HistoryFile, RestoreHistory
from edge.protocol.lessons import (
    DeviceFacts,
    Pull,
    PulledLesson,
    PulledModel,
    Push,
    Restore,
    Swapped,
)
from edge.protocol.live import Status
from edge.recordings import Recording, write_recording
from edge.recordings.recording import stands_for
from edge.recordings.sidecar import parse_sidecar
from firmware_bridge.errors import FieldelmError, ModelRefusedError

VERSION = 1
FACTS, CONFIG, HISTORY, LESSON_GROUP = "device.json", "pulled-config.toml", "history", "lesson"


class _Facts(Struct, frozen=True):
    version: int = VERSION
    ids: list[str] = []
    facts: dict[str, str] = {}
    left_out: list[str] = []  # the secret settings that the backup lacks


class SavedPull(Struct, frozen=True):
    """What a pull fetched."""

    model: str | None
    lessons: int
    out: str
    history: list[str]  # its files
    settings: bool  # whether the device had any
    left_out: list[str]  # the settings that may hold secrets
    warnings: list[str]


class _Labelled(Struct, frozen=True):
    id: str
    label: str


def fetch(target: Target, secrets: bool = False) -> tuple[PulledModel, Iterator[Lesson]]:
    """Begin a pull. Gives its first part, and then the lessons as they come."""
    parts = target.replies(Pull(secrets))
    start = next(parts)
    assert isinstance(start, PulledModel)
    packed = (part.lesson for part in parts if isinstance(part, PulledLesson))
    return start, (msgspec.msgpack.decode(lesson, type=Lesson) for lesson in packed)


def fetch_model(target: Target) -> ModelFile | None:
    """Give a device's active model with all its lessons, if it has one that loads."""
    start, lessons = fetch(target)
    if start.model is None:
        return None
    return open_model(start.model)[0].with_lessons(list(lessons), start.records)


def pull(target: Target, folder: Path, clips: bool = False, secrets: bool = False) -> SavedPull:
    """Bring the backup in a folder up to date with a device."""
    start, lessons = fetch(target, secrets)
    warnings, path = [start.warning] if start.warning else [], folder / PULLED_MODEL
    try:
        earlier = [_Labelled(lesson.id, lesson.label) for lesson in _lessons_in(path)]
        old = _model_in(path)
    except ModelRefusedError as error:
        raise FieldelmError(
            f"{path} cannot be read, and was left as it is. Pull into another folder."
        ) from error
    _check_same_device(folder, start, old, earlier)
    (recordings := folder / "lessons").mkdir(parents=True, exist_ok=True)
    old_records = old.records if old else NO_RECORDS
    records, saved = start.records.merged(old_records), dict[str, _Labelled]()

    def all_lessons() -> Iterator[Lesson]:
        for lesson in itertools.chain(lessons, _lessons_in(path)):
            if lesson.id not in saved and lesson.id not in records.undone:
                saved[lesson.id] = _Labelled(lesson.id, lesson.label)
                yield lesson

    file = open_model(start.model)[0] if start.model else old
    unfiled = [] if file else list(all_lessons())
    if file:
        with replacing(path) as stream:
            write_model(stream, replace(file, records=records), all_lessons())
    labels = records.labels(list(saved.values()))
    corrected = _set_aside(folder, labels, old_records.labels(earlier), records, warnings)
    for lesson in unfiled or _lessons_in(path):
        if lesson.id in labels and lesson.id not in corrected:
            write_recording(recordings, as_recording(lesson, labels[lesson.id]), lesson.id)
    if records != start.records or saved.keys() - set(start.held):
        warnings.append(
            f"The device lacks lessons, or changes to them, that {folder} has. They stay in the "
            f"backup. To give them back: fieldelm restore {folder}"
        )
    left_out = _save_facts(folder, start.device)
    history = _save_history(target, folder / HISTORY, clips, warnings)
    if unfiled:
        raise FieldelmError(
            f"The device has no model that loads. Its lessons ({len(labels)}) were saved in "
            f"{recordings}: give that folder to 'fieldelm train' with your data."
        )
    model, has_settings = file.id if file else None, bool(start.device.settings)
    return SavedPull(model, len(labels), str(folder), history, has_settings, left_out, warnings)


def restore(target: Target, folder: Path, force: bool = False) -> Swapped:
    """Give a device a backup's model, lessons and history. It loses none of its own."""
    paths, facts = files_to_restore(folder), _read_facts(folder)
    pushed = None
    if (path := folder / PULLED_MODEL) in paths:
        with path.open("rb") as model:
            pushed = target.call(Push(model, force, *name_and_date(path)))
    swapped = target.call(Restore(DeviceFacts(facts.ids, facts.facts, {}, [], None)))
    for name in get_args(HistoryFile):
        if (path := folder / HISTORY / name) in paths:
            with path.open("rb") as content:
                target.call(RestoreHistory(name, content))
    return pushed or swapped


def outlets_lacking(target: Target, folder: Path) -> list[str]:
    """Name a backup's actions and broker, as far as a device is not running them."""
    (settings, left_out), status = settings_in(folder), target.call(Status())
    names = [*(f"actions.{name}" for name in settings.get("actions", ())), *settings, *left_out]
    running = {f"actions.{action.name}" for action in status.actions}
    return [x for x in outlets_among(names) if not (status.fleet if x == "mqtt" else x in running)]


def outlets_among(names: Iterable[str]) -> list[str]:
    """Keep the names of the settings through which an alarm gets out."""
    return [name for name in names if name == "mqtt" or name.startswith("actions.")]


def files_to_restore(folder: Path) -> list[Path]:
    """List the files of a backup that ``restore`` reads; raises if the folder is no backup."""
    if not (folder / PULLED_MODEL).is_file() and any(folder.glob("lessons/*/*.json")):
        raise FieldelmError(
            f"{folder} has lessons but no {PULLED_MODEL}. Train a model with {folder / 'lessons'}, "
            "and push that."
        )
    history = [folder / HISTORY / name for name in get_args(HistoryFile)]
    if paths := [x for x in (folder / PULLED_MODEL, folder / FACTS, *history) if x.is_file()]:
        return paths
    raise FieldelmError(
        f"{folder} has no {PULLED_MODEL}. Give the folder that 'fieldelm pull' wrote."
    )


def settings_in(folder: Path) -> tuple[dict[str, Any], list[str]]:
    """Give a backup's settings, and the names of those that were left out as secret."""
    path = folder / CONFIG
    try:
        settings = tomllib.loads(path.read_text("utf-8-sig")) if path.exists() else {}
    except ValueError as error:
        raise FieldelmError(f"{path} is invalid: {error}. Mend or delete it.") from error
    return settings, _read_facts(folder).left_out


def _model_in(path: Path) -> ModelFile | None:
    with suppress(FileNotFoundError), path.open("rb") as stream:
        return open_model(stream)[0]
    return None


def _lessons_in(path: Path) -> Iterator[Lesson]:
    """One at a time. The file is closed after the last, as Windows cannot replace an open one."""
    if path.exists():
        with path.open("rb") as stream:
            yield from open_model(stream)[1]()


def _read_facts(folder: Path) -> _Facts:
    path = folder / FACTS
    try:
        facts = msgspec.json.decode(path.read_bytes(), type=_Facts) if path.exists() else _Facts()
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise FieldelmError(f"{path} is damaged ({error}). Delete it, and try again.") from error
    if facts.version > VERSION:
        raise FieldelmError(f"{folder} was written by a newer fieldelm. Upgrade fieldelm.")
    return facts


def _check_same_device(
    folder: Path, start: PulledModel, old: ModelFile | None, lessons: list[_Labelled]
) -> None:
    """A backup from before devices had ids is known by a model or a lesson."""
    if (ids := _read_facts(folder).ids) and start.device.ids:
        is_same = bool(set(ids) & set(start.device.ids))
    else:
        known = start.records.undone.union(start.held)
        is_same = not old or old.id in known or any(x.id in known for x in lessons)
    if not is_same:
        raise FieldelmError(
            f"{folder} is the backup of another device, and was left as it is. Pull into another "
            f"folder. If this device takes that one's place, first run: fieldelm restore {folder}",
            "other_device",
        )


def _set_aside(
    folder: Path,
    labels: dict[str, str],
    before: dict[str, str],
    records: Records,
    warnings: list[str],
) -> set[str]:
    """Hide the recordings that are out of date. Gives the lessons that were corrected by hand."""
    corrected = set()
    for path in list(folder.glob(f"lessons/*/{LESSON_GROUP}__*.json")):
        key, home = path.stem.removeprefix(f"{LESSON_GROUP}__"), path.parent
        label, stated = labels.get(key), None
        with suppress(FieldelmError, UnicodeDecodeError):  # a damaged one is written again
            stated = parse_sidecar(path.read_text("utf-8-sig")).label
        if label and stated == label and stands_for(home.name, label):
            continue
        shown = stated if stands_for(home.name, label or "") else home.name
        if stated and label and label == before.get(key) and shown != label:
            corrected.add(key)
            warnings.append(
                f"Lesson {key[:8]} is {shown!r} here, and still {label!r} on the device. To "
                f"correct it there, run 'fieldelm teach LABEL --lesson {key[:8]}'."
            )
        elif label or key in before or key in records.undone:
            (hidden := folder / ".undone" / home.name).mkdir(parents=True, exist_ok=True)
            for part in list(home.glob(f"{path.stem}.*")):
                part.replace(hidden / part.name)
            if not any(home.iterdir()):
                home.rmdir()
    return corrected


def as_recording(lesson: Lesson, label: str) -> Recording:
    """Give a lesson as training takes it, under the label that it has today."""
    name, made = f"lesson {lesson.id}", lesson.created
    return Recording(
        lesson.signals, name, label, LESSON_GROUP, lesson_id=lesson.id, lesson_created=made
    )


def _save_facts(folder: Path, device: DeviceFacts) -> list[str]:
    """The secrets of an earlier pull stay. Gives those that the backup lacks."""
    old, (earlier, _) = _read_facts(folder), settings_in(folder)
    source = earlier if device.secrets is None else device.secrets
    settings, left_out = dict(device.settings), []
    for name in device.secret_names:
        key, _, action = name.partition(".")
        if action and action in source.get(key, {}):
            settings[key] = settings.get(key, {}) | {action: source[key][action]}
        elif not action and key in source:
            settings[key] = source[key]
        else:
            left_out.append(name)
    if not (settings or left_out):
        left_out = old.left_out
    elif settings != earlier:
        if earlier:
            shutil.copy(folder / CONFIG, folder / f"previous-{CONFIG}")
        lines = (f"{key} = {_as_toml(value)}\n" for key, value in settings.items())
        write_atomically(folder / CONFIG, "".join(lines).encode(), mode=0o600)
    facts = structs.replace(old, ids=device.ids or old.ids, facts=device.facts, left_out=left_out)
    write_atomically(folder / FACTS, msgspec.json.format(msgspec.json.encode(facts)))
    return left_out


def _as_toml(value: object) -> str:
    if isinstance(value, dict):
        pairs = (f"{_as_toml(key)} = {_as_toml(x)}" for key, x in value.items() if x is not None)
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_toml, value))}]"
    return json.dumps(value, ensure_ascii=False)


def _save_history(target: Target, folder: Path, clips: bool, warnings: list[str]) -> list[str]:
    """The largest copy of a file that has shrunk is kept too: its device may have lost entries."""
    folder.mkdir(mode=0o700, exist_ok=True)
    names = list[str]()
    try:
        for name, pieces in itertools.groupby(target.replies(CopyHistory(clips)), lambda x: x.name):
            path, largest = folder / name, folder / f"largest-{name}"
            with replacing(path, 0o600) as stream:
                stream.writelines(piece.content for piece in pieces)
                if path.suffix == ".sqlite" and _size(path) > max(stream.tell(), _size(largest)):
                    path.replace(largest)
            names.append(name)
    except FieldelmError as error:
        if error.kind != "history":
            raise
        warnings.append(f"The history was not saved. {error}")
    return sorted(names)


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0
