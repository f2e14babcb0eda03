"""Reads and writes the ``.felm`` zip. What it reads is untrusted, and is never unpacked to disk."""

import io
import math
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import msgspec
from msgspec.structs import replace

from edge.contract import MAX_WINDOW_VALUES
from edge.files import replacing
from edge.model.file import LESSONS, MAX_KNOWN_INPUTS, ModelFile, damaged, digest
from edge.model.lesson import MAX_LESSONS, Lesson, check_room, checked_label
from edge.model.manifest import FORMAT_VERSION, PREPROCESSING_VERSION, Manifest
from edge.model.records import MAX_RENAMES, NO_RECORDS, Records
from edge.model.records import VERSION as RECORDS_VERSION
from firmware_bridge.errors import FieldelmError, ModelRefusedError

MANIFEST, RECORDS = "manifest.json", f"{LESSONS}records.json"
MAX_FILE_BYTES = 256_000_000  # packed or unpacked
MAX_MANIFEST_BYTES = 16_000_000
MAX_INFLATION = 100  # for a member over a megabyte
_MEMBER_NAME = re.compile(r"([a-z]+/)?[A-Za-z0-9_-]+\.[a-z]+")
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


class NewerModelError(ModelRefusedError):
    """A later release of fieldelm wrote the file."""


def read_model_bytes(path: str | os.PathLike[str]) -> bytes:
    """Read a model file as it is, unless it is too large."""
    with Path(path).open("rb") as stream:
        check_size(os.fstat(stream.fileno()).st_size)
        return stream.read(os.fstat(stream.fileno()).st_size)


def name_and_date(path: Path) -> tuple[str, str]:
    """How a device will speak of this file. The file holds no date, so that its bytes repeat."""
    made = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return path.name.encode(errors="replace").decode(), made.isoformat(timespec="seconds")


def read_model_file(path: str | os.PathLike[str]) -> ModelFile:
    """Read and check a model file."""
    return unpack_model(read_model_bytes(path))


def write_model_file(path: str | os.PathLike[str], file: ModelFile) -> None:
    """Write a model file, whole or not at all."""
    with replacing(Path(path)) as stream:
        write_model(stream, file, file.lessons)


def pack_model(file: ModelFile) -> bytes:
    """Give the bytes of a model file."""
    stream = io.BytesIO()
    write_model(stream, file, file.lessons)
    return stream.getvalue()


def write_model(stream: IO[bytes], file: ModelFile, lessons: Iterable[Lesson]) -> None:
    """Write a model with these lessons, of which one is in memory at a time."""
    hashes, count, size = {}, 0, 0
    with zipfile.ZipFile(stream, "w") as archive:

        def write(name: str, content: bytes) -> None:
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so that bytes repeat
            hashes[name] = digest(content)

        for name, content in file.members.items():
            write(name, content)
        for lesson in lessons:
            check_room(count := count + 1, size := size + len(lesson.samples))
            write(f"{LESSONS}{lesson.id}.msgpack", msgspec.msgpack.encode(lesson))
        if file.records != NO_RECORDS:
            write(RECORDS, msgspec.json.encode(file.records, order="deterministic"))
        manifest = msgspec.json.encode({**file.document, "hashes": hashes})
        write(MANIFEST, msgspec.json.format(manifest))
    check_size(stream.tell())


def unpack_model(data: bytes) -> ModelFile:
    """Check a file's structure, format and hashes. ``Learner`` checks what it computes."""
    file, lessons = open_model(data)
    return file.with_lessons(list(lessons()))


def open_model(source: bytes | IO[bytes]) -> tuple[ModelFile, Callable[[], Iterator[Lesson]]]:
    """Give a model without its lessons, and a function that reads and checks those one by one."""
    archive = _opened(io.BytesIO(source) if isinstance(source, bytes) else source)
    members = {each.filename: each for each in archive.infolist() if not each.is_dir()}
    if MANIFEST not in members:
        raise damaged(f"it has no {MANIFEST}")
    document, manifest = _parse_manifest(_unzip(archive, members.pop(MANIFEST)))
    for name in sorted(members.keys() ^ manifest.hashes.keys()):
        raise damaged(
            f"{name} has no hash in the manifest" if name in members else f"it lacks {name}"
        )

    def read(name: str) -> bytes:
        if digest(content := _unzip(archive, members[name])) != manifest.hashes[name]:
            raise damaged(f"{name} does not match a hash in the manifest")
        return content

    own = {name: h for name, h in manifest.hashes.items() if not name.startswith(LESSONS)}
    contents = {name: read(name) for name in own}
    records = _parse_records(read(RECORDS)) if RECORDS in members else NO_RECORDS
    file = ModelFile(
        replace(manifest, hashes=own), {**document, "hashes": own}, contents, (), records
    )
    lessons = [name for name in manifest.hashes if name not in own and name != RECORDS]
    return file, lambda: (_parse_lesson(name, read(name)) for name in lessons)


def check_size(size: int) -> None:
    """Refuse a model of more bytes than a device takes."""
    if size > MAX_FILE_BYTES:
        raise ModelRefusedError(
            f"The model is too large: {size / 1e6:,.0f} MB unpacked, and the limit is "
            f"{MAX_FILE_BYTES // 10**6} MB. Train a smaller one."
        )


def _opened(stream: IO[bytes]) -> zipfile.ZipFile:
    check_size(stream.seek(0, os.SEEK_END))
    stream.seek(0)
    pieces = iter(lambda: stream.read(1 << 20), b"")
    if sum(piece.count(b"PK\x01\x02") for piece in pieces) > MAX_LESSONS + 100:
        raise damaged("it has too many members")  # before zipfile lists them all
    with _as_damage():
        archive = zipfile.ZipFile(stream)
    _check_members([member for member in archive.infolist() if not member.is_dir()])
    return archive


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    with _as_damage():  # a plain read() inflates far past the size that a member claims
        return archive.open(member).read(member.file_size)


@contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise damaged(f"it is truncated, or no .felm zip ({error})") from error


def _check_members(members: list[zipfile.ZipInfo]) -> None:
    for member in members:
        name = member.filename
        if not _MEMBER_NAME.fullmatch(name):
            raise damaged(f"the path {name[:80]!r} is not allowed in the archive")
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise damaged(f"{name} uses an unsupported compression")
        if member.file_size > max(1e6, MAX_INFLATION * member.compress_size):
            raise damaged(f"{name} is too large for its compressed size, like a zip bomb")
        if name in (MANIFEST, RECORDS) and member.file_size > MAX_MANIFEST_BYTES:
            raise damaged(f"its {name} is too large")
    if len({member.filename for member in members}) < len(members):
        raise damaged("it names a member twice")
    check_size(sum(member.file_size for member in members))


def _parse_manifest(content: bytes) -> tuple[dict[str, Any], Manifest]:
    try:
        document = msgspec.json.decode(content, type=dict[str, Any])
        _check_version("format", document.get("format_version"), FORMAT_VERSION)
        _check_version(
            "preprocessing", document.get("preprocessing_version"), PREPROCESSING_VERSION
        )
        manifest = msgspec.convert(document, Manifest)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise damaged(f"its manifest is invalid ({error})") from error
    if problem := _contradiction(manifest):
        raise damaged(f"its manifest has {problem}")
    return document, manifest


def _check_version(what: str, version: object, newest: int) -> None:
    if not isinstance(version, int) or version < 1:
        raise damaged(f"its manifest has no {what} version")
    if version > newest:
        raise NewerModelError(
            f"The model file is newer than this fieldelm: it has {what} version {version}, and "
            f"this reads up to {newest}. Upgrade fieldelm (on a Pi, with 'fieldelm flash')."
        )


def _contradiction(manifest: Manifest) -> str | None:
    sensors, mixing = manifest.contract.sensors, manifest.mixing
    if len(set(manifest.classes)) < len(manifest.classes):
        return "a class twice"
    if len({spec.name for spec in sensors}) < len(sensors):
        return "a sensor twice"
    if any(math.prod(spec.window_shape) > MAX_WINDOW_VALUES for spec in sensors):
        return f"a window of over {MAX_WINDOW_VALUES:,} values"
    if any(spec.shape and math.prod(spec.shape) != len(spec.channels) for spec in sensors):
        return "a frame shape that does not fit its pixels"
    if not 0 < len(manifest.known_scores) <= MAX_KNOWN_INPUTS:
        return "no known answers, or too many"
    if any(len(scores) != len(manifest.classes) for scores in manifest.known_scores):
        return "known answers that do not fit its classes"
    if mixing and (
        sum(mixing.sizes) != manifest.hidden
        or len(mixing.row_scales) != len(mixing.target_scales)
        or any(len(scales) != len(mixing.sizes) for scales in mixing.row_scales)
    ):
        return "view weights that do not fit its hidden layer"
    return None


def _parse_records(content: bytes) -> Records:
    try:
        document = msgspec.json.decode(content, type=dict[str, Any])
        _check_version("records", document.get("version"), RECORDS_VERSION)
        records = msgspec.convert(document, Records)
    except (msgspec.DecodeError, RecursionError, UnicodeDecodeError) as error:
        raise damaged(f"{RECORDS} is invalid ({error})") from error
    labels = [x.new for x in records.renames.values()]
    labels += [x.label for x in records.relabels.values()]
    if len(records.renames) > MAX_RENAMES or any(checked_label(x) != x for x in labels):
        raise damaged(f"{RECORDS} has over {MAX_RENAMES:,} renames, or a wrong label")
    return NO_RECORDS.merged(records)


def _parse_lesson(name: str, content: bytes) -> Lesson:
    try:
        lesson = msgspec.msgpack.decode(content, type=Lesson)
        if name != f"{LESSONS}{lesson.id}.msgpack" or checked_label(lesson.label) != lesson.label:
            raise FieldelmError("wrong id or label")
    except (ValueError, RecursionError, msgspec.DecodeError) as error:
        raise damaged(f"{name} is no lesson ({error})") from error
    return lesson
