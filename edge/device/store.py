"""Everything that a device must not lose, kept twice, and mended when one copy is damaged.

An index names the files that make the state. A change writes its new files and then a new index,
so it is made whole or not at all. What only the index holds is in a file of notes too, so that the
state can be put together again if both copies of the index are lost.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edge.device.folder import StoreError, read_only_error
from edge.device.mirror import Mirror, number_of
from edge.device.packs import PACK_BYTES, LessonEntry, in_packs, scan
from edge.model.archive import unpack_model
from edge.model.lesson import Lesson
from edge.model.records import NO_RECORDS, Records
from firmware_bridge.errors import ModelRefusedError

VERSION = 3
KEPT_MODELS = 10


class StoredModel(Struct, frozen=True):
    """A model that was pushed, and the file that holds it."""

    id: str
    file: str
    name: str | None = None  # of the file that was pushed
    date: str | None = None  # when that was made


class Pack(Struct, frozen=True):
    """A file of lessons."""

    file: str
    entries: list[LessonEntry]


class Index(Struct, frozen=True):
    """The whole state, but for the content of its files."""

    version: int = VERSION
    generation: int = 0
    models: list[StoredModel] = []  # the active one first
    packs: list[Pack] = []  # oldest first
    records: Records = NO_RECORDS
    failures: dict[str, str] = {}  # model id -> why it is not tried again
    facts: dict[str, str] = {}
    repairs: int = 0  # how many damaged files have been found
    lost: dict[str, str] = {}  # lesson id -> its label
    notes: str = ""  # the file that holds the records, the failures and the facts once more


class _Versioned(Struct):
    version: int
    undone: frozenset[str] = frozenset()  # the only records of version 2


class Store:
    """Reads and changes the state on the card. For one thread at a time."""

    def __init__(self, folder: Path, is_writable: bool = True) -> None:
        self.folder, self.is_writable = folder, is_writable
        self._mirror = Mirror(folder)
        self.index = self._newest_index()

    def entries(self) -> list[LessonEntry]:
        """List the lessons as they were given, oldest first."""
        return [entry for pack in self.index.packs for entry in pack.entries]

    def lessons(self, ids: Collection[str]) -> Iterator[Lesson]:
        """Give these lessons, oldest first, with one pack in memory at a time."""
        wanted = set(ids)
        for pack in self.index.packs:
            if entries := [x for x in pack.entries if x.id in wanted]:
                found = self._found_in(pack.file)
                yield from filter(None, (found.pop(entry, None) for entry in entries))

    def model(self, stored: StoredModel) -> bytes:
        """Read a model's file."""
        if (content := self._mirror.read(stored.file)) is None:
            raise ModelRefusedError("Both of its copies on the card are damaged. Push it again.")
        return content

    def holds(self, stored: StoredModel, content: bytes) -> bool:
        """Say whether a model's file is just these bytes."""
        return self._mirror.read(stored.file) == content

    def change(
        self,
        add: Iterable[Lesson] = (),
        push: tuple[StoredModel, bytes] | None = None,
        **fields: Any,
    ) -> None:
        """Add lessons, put a model on top and set the index's fields, all or nothing.

        The lessons that the ``records`` undo are deleted.
        """
        index = replace(self.index, **fields)
        with self._writing():
            packs = [new for old in index.packs for new in self._without(old, index.records.undone)]
            if push:
                file = self.keep_model(KEPT_MODELS + index.generation, push[1])
                is_on_top = any(stored.id == push[0].id for stored in index.models[:1])
                below = index.models[1:] if is_on_top else index.models
                index = replace(index, models=[replace(push[0], file=file), *below][:KEPT_MODELS])
            self._commit(replace(index, packs=self._extended(packs, iter(add))))

    def keep_model(self, number: int, content: bytes) -> str:
        """Write a model's file for an index that is yet to come. Numbers rise from push to push."""
        with self._writing():
            return self._mirror.write("model", number, [content])

    def keep_lessons(self, lessons: Iterable[Lesson]) -> list[Pack]:
        """Write the packs for an index that is yet to come."""
        with self._writing():
            return self._written(lessons, 1)

    def begin_with(self, index: Index) -> None:
        """Make this the first index, in place of whatever an earlier attempt left."""
        with self._writing():
            self._commit(index)
        self._mirror.damaged.clear()

    def set_fact(self, name: str, value: str | None) -> None:
        """Keep a small setting, or with None drop it."""
        if self.index.facts.get(name) != value:
            facts = self.index.facts | {name: value}
            self.change(facts={key: kept for key, kept in facts.items() if kept is not None})

    def check(self, everything: bool = False) -> None:
        """Read both copies of the lessons and the active model, or of ``everything``, and mend."""
        index, mirror = self.index, self._mirror
        for stored in index.models if everything else index.models[:1]:
            mirror.check(stored.file)
        for name in filter(None, [*mirror.names("index")[-1:], index.notes]):
            mirror.check(name)
        broken = {pack.file for pack in index.packs if not mirror.check(pack.file)}
        if not mirror.damaged:
            return
        packs, lost = [], dict(index.lost)
        for pack in index.packs:
            found = self._found_in(pack.file) if pack.file in broken else None
            gone = {x.id: x.label for x in pack.entries if found is not None and not found.get(x)}
            packs.append(replace(pack, entries=[x for x in pack.entries if x.id not in gone]))
            lost |= gone
        self.index = replace(
            index, packs=packs, lost=lost, repairs=index.repairs + len(mirror.damaged)
        )
        with suppress(StoreError), self._writing():
            packs = [new for x in packs for new in (self._repacked(x) if x.file in broken else [x])]
            self._commit(replace(self.index, packs=packs))
        mirror.damaged.clear()

    def note_damage(self, name: str) -> None:
        """Count damage to a file that is not the store's own. The next ``check`` records it."""
        self._mirror.damaged.add(name)

    @property
    def has_met_damage(self) -> bool:
        """Whether a read has found something for ``check`` to mend."""
        return bool(self._mirror.damaged)

    def _newest_index(self) -> Index:
        names = self._mirror.names("index")
        for name in reversed(names):
            if content := self._mirror.read(name):
                stated = msgspec.msgpack.decode(content, type=_Versioned)
                check_version(self.folder, stated.version)
                self._mirror.check(name)
                if len(names) > 1 and name == names[-1]:  # a cut came between its two copies
                    self._mirror.damaged.clear()
                index = msgspec.msgpack.decode(content, type=Index)
                return replace(index, version=VERSION, records=index.records.undoing(stated.undone))
        return self._salvaged(max(map(number_of, names), default=0))

    def _salvaged(self, generation: int) -> Index:
        """An index made from the other files, when both of its copies are gone."""
        packs, seen, models = [], set[LessonEntry](), []
        for name in self._mirror.names("lessons"):
            entries = [entry for entry in self._found_in(name) if entry not in seen]
            packs.append(Pack(name, entries))
            seen.update(entries)
        for name in reversed(self._mirror.names("model")):
            generation = max(generation, number_of(name))
            with suppress(ModelRefusedError):
                models.append(StoredModel(unpack_model(self._mirror.read(name) or b"").id, name))
        notes = filter(None, map(self._mirror.read, reversed(self._mirror.names("notes"))))
        noted = next((msgspec.msgpack.decode(content, type=Index) for content in notes), Index())
        if packs or models:  # or else the folder is new
            self._mirror.damaged.add("index")
        return replace(noted, generation=generation, models=models, packs=packs)

    def _found_in(self, file: str) -> dict[LessonEntry, Lesson | None]:
        if content := self._mirror.read(file):
            return scan(content)
        first, second = map(scan, self._mirror.remains(file))
        return {entry: first.get(entry) or second.get(entry) for entry in first | second}

    def _without(self, pack: Pack, undone: Collection[str]) -> list[Pack]:
        kept = [entry for entry in pack.entries if entry.id not in undone]
        return [pack] if kept == pack.entries else self._repacked(replace(pack, entries=kept))

    def _repacked(self, pack: Pack) -> list[Pack]:
        return self._written(self._whole(pack), number_of(pack.file))

    def _extended(self, packs: list[Pack], lessons: Iterator[Lesson]) -> list[Pack]:
        """New lessons first fill up the last pack, so that a start opens few files."""
        if not (first := list(itertools.islice(lessons, 1))):
            return packs
        number = number_of(packs[-1].file) + 1 if packs else 1
        if packs and sum(entry.size for entry in packs[-1].entries) < 0.8 * PACK_BYTES:
            first, packs, number = [*self._whole(packs[-1]), *first], packs[:-1], number - 1
        return packs + self._written(itertools.chain(first, lessons), number)

    def _whole(self, pack: Pack) -> list[Lesson]:
        found = self._found_in(pack.file) if pack.entries else {}
        lessons = list(filter(None, map(found.get, pack.entries)))
        if len(lessons) < len(pack.entries):
            raise StoreError("The card has just damaged a lesson. See 'fieldelm status'.")
        return lessons

    def _written(self, lessons: Iterable[Lesson], first_number: int) -> list[Pack]:
        return [
            Pack(self._mirror.write("lessons", number, pieces), entries)
            for number, (entries, pieces) in enumerate(in_packs(lessons), first_number)
        ]

    def _commit(self, index: Index) -> None:
        settled = {*index.records.undone, *(x.id for pack in index.packs for x in pack.entries)}
        lost = {key: label for key, label in index.lost.items() if key not in settled}
        index = replace(index, generation=index.generation + 1, lost=lost)
        is_noted = index.notes and index.notes not in self._mirror.damaged
        if not (is_noted and _notes_of(index) == _notes_of(self.index)):
            content = msgspec.msgpack.encode(_notes_of(index))
            index = replace(index, notes=self._mirror.write("notes", index.generation, [content]))
        name = self._mirror.write("index", index.generation, [msgspec.msgpack.encode(index)])
        self.index = index
        self._mirror.keep_only({name, *self._files()})

    def _files(self) -> set[str]:
        index = self.index
        return {index.notes, *(x.file for x in index.models), *(x.file for x in index.packs)}

    @contextmanager
    def _writing(self) -> Iterator[None]:
        if not self.is_writable:
            raise read_only_error(self.folder)
        try:
            yield
        except OSError as error:
            self._mirror.keep_only({*self._mirror.names("index"), *self._files()})
            raise StoreError(
                f"Cannot write in {self.folder}: {error.strerror}. Nothing was changed. Check that "
                "the disk is not full or read-only.",
                "unwritable",
            ) from error


def _notes_of(index: Index) -> Index:
    return Index(records=index.records, failures=index.failures, facts=index.facts)


def check_version(folder: Path, version: int) -> None:
    """Refuse a state that a later release wrote."""
    if version > VERSION:
        raise StoreError(
            f"{folder} was written by a newer fieldelm (store version {version}, and this reads "
            f"up to {VERSION}). Upgrade fieldelm."
        )
