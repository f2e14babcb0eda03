"""A pack: a file of some lessons, from which those that are whole can be picked out after damage.

Each lesson's samples lie between two copies of its entry, so that a lost lesson can be named.
"""

import re
import zlib
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct

from edge.model.lesson import Lesson

PACK_BYTES = 256_000  # a pack takes lessons until it is this large
_MARK = b"\xfeLESSON\xfe"  # then the entry's length, its checksum, and the entry
_SEAL = re.compile(re.escape(_MARK) + b"(..)(....)", re.DOTALL)


class LessonEntry(Struct, frozen=True, array_like=True, gc=False):
    """All of a lesson but its samples."""

    id: str
    label: str
    created: str
    seconds: float
    size: int
    checksum: int

    @classmethod
    def of(cls, lesson: Lesson) -> "LessonEntry":
        """Describe a lesson."""
        size, checksum = len(lesson.samples), zlib.crc32(lesson.samples)
        return cls(lesson.id, lesson.label, lesson.created, lesson.seconds, size, checksum)


def in_packs(lessons: Iterable[Lesson]) -> Iterator[tuple[list[LessonEntry], list[bytes]]]:
    """Give the entries and the pieces of each pack that these lessons fill."""
    entries, pieces = [], []
    for lesson in lessons:
        entries.append(LessonEntry.of(lesson))
        entry = msgspec.msgpack.encode(entries[-1])
        sealed = _MARK + len(entry).to_bytes(2) + zlib.crc32(entry).to_bytes(4) + entry
        pieces += [sealed, lesson.samples, sealed]
        if sum(map(len, pieces)) >= PACK_BYTES:
            yield entries, pieces
            entries, pieces = [], []
    if entries:
        yield entries, pieces


def scan(content: bytes) -> dict[LessonEntry, Lesson | None]:
    """Give each entry that can be read, with its lesson if that is whole."""
    found: dict[LessonEntry, Lesson | None] = {}
    at = 0
    while seal := _SEAL.search(content, at):
        at, end = seal.start() + 1, seal.end() + int.from_bytes(seal[1])
        packed = content[seal.end() : end]
        if not packed or zlib.crc32(packed) != int.from_bytes(seal[2]):
            continue
        entry = msgspec.msgpack.decode(packed, type=LessonEntry)
        if found.setdefault(entry, None):
            continue
        for start in (end, seal.start() - entry.size):
            if zlib.crc32(samples := content[start : start + entry.size]) == entry.checksum:
                found[entry] = Lesson(entry.id, entry.label, entry.created, entry.seconds, samples)
                at = max(at, start + entry.size)
                break
    return found
