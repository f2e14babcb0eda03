"""Opens a state folder of any version. Version 1 was one SQLite file.

That file stays the state until all of it is in the new store. An empty database of version 2 then
takes its place, which tells an older fieldelm to keep out.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from edge.device.folder import StoreError, is_read_only, no_permission, write_shared
from edge.device.mirror import Mirror, number_of
from edge.device.store import Index, Store, StoredModel, check_version
from edge.files import sync_folder
from edge.model.lesson import Lesson, is_whole
from edge.model.records import Records

if TYPE_CHECKING:
    import sqlite3

DATABASE = "fieldelm.sqlite"
RETIRED = 2  # the version of the empty database
_USER_VERSION = slice(60, 64)  # in SQLite's header
_PASSING = "SQLITE_BUSY", "SQLITE_LOCKED", "SQLITE_FULL", "SQLITE_NOMEM"  # which are no damage


def holds_state(folder: Path) -> bool:
    """Whether a device has used this folder."""
    return (folder / DATABASE).exists() or bool(Mirror(folder).names("index"))


@contextmanager
def opened(folder: Path) -> Iterator[Store]:
    """The folder's store, checked and mended. Call this with the folder's lock held."""
    with ExitStack() as stack:
        try:
            store = _up_to_date(folder, stack)
            store.check()
        except PermissionError as error:
            raise no_permission(folder) from error
        yield store


def _up_to_date(folder: Path, stack: ExitStack) -> Store:
    is_writable, path = not is_read_only(folder), folder / DATABASE
    if _stated_version(path) == RETIRED:
        return Store(folder, is_writable)
    if any(number_of(name) > 1 for name in Mirror(folder).names("index")):  # long since migrated
        store = Store(folder, is_writable)
    elif is_writable:
        store = _migrated(folder)
    else:
        spare = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for part in folder.glob(f"{DATABASE}*"):
            shutil.copyfile(part, spare / part.name)
        store = _migrated(spare)
        store.folder, store.is_writable = folder, False
    if is_writable:
        _retire(path, is_kept=bool(store.index.repairs) or store.index.generation > 1)
    return store


def _stated_version(path: Path) -> int:
    with suppress(OSError), path.open("rb") as file:
        return int.from_bytes(file.read(100)[_USER_VERSION])
    return 0


def _retire(path: Path, is_kept: bool) -> None:
    import sqlite3

    if is_kept and path.exists():  # it may hold more than could be read
        with suppress(OSError), path.open("rb") as file:
            write_shared(path.with_suffix(".old"), iter(lambda: file.read(1 << 20), b""))
    with closing(sqlite3.connect(":memory:")) as empty:
        empty.execute(f"PRAGMA user_version = {RETIRED}")
        write_shared(path, [empty.serialize()])
    sync_folder(path.parent.parent)  # the state folder itself may be new


def _migrated(folder: Path) -> Store:
    """A new store with all that can be read of the database, if there is one."""
    import sqlite3

    store, path = Store(folder), folder / DATABASE
    try:
        if path.exists():
            with closing(sqlite3.connect(path)) as database:
                database.execute("PRAGMA locking_mode = EXCLUSIVE")
                if not store.index.generation:
                    check_version(folder, database.execute("PRAGMA user_version").fetchone()[0])
                _Migration(database).into(store)
        elif not (store.index.models or store.index.packs):
            store.begin_with(Index())
    except sqlite3.Error as error:
        if not store.index.generation:
            raise StoreError(
                f"Cannot use {path}: {error}. It is damaged. Move the folder aside, and push the "
                "last pull's model.felm."
            ) from error
    return store


class _Migration:
    def __init__(self, database: "sqlite3.Connection") -> None:
        self._database = database
        self._lost: dict[str, str] = {}
        self._faults = 0

    def into(self, store: Store) -> None:
        self._database.execute("SELECT 1 FROM lessons WHERE 0")  # raises if it is no store
        files = {}
        history = [key for (key,) in self._rows("SELECT model FROM history ORDER BY position")]
        for number, key in enumerate(dict.fromkeys(history)):
            for (content,) in self._rows("SELECT file FROM models WHERE id = ?", key):
                files[key] = store.keep_model(number, content)
        packs = store.keep_lessons(self._lessons())
        index = Index(
            models=[StoredModel(key, files[key]) for key in reversed(history) if key in files],
            packs=packs,
            records=Records(undone=frozenset(x for (x,) in self._rows("SELECT id FROM undone"))),
            failures=dict(self._rows("SELECT model, reason FROM failures")),
            facts=dict(self._rows("SELECT name, value FROM facts")),
            lost=self._lost,
            repairs=self._faults + len(self._lost),
        )
        store.begin_with(index)

    def _lessons(self) -> Iterator[Lesson]:
        """One by one, so that a damaged page costs only its own."""
        by_id = dict(self._rows("SELECT position, id FROM lessons ORDER BY id"))  # from an index
        by_position = dict(self._rows("SELECT position, id FROM lessons ORDER BY position"))
        for position, key in sorted((by_id | by_position).items()):
            self._lost[key] = "?"
            query = "SELECT label, created, seconds FROM lessons WHERE position = ?"
            for label, created, seconds in self._rows(query, position):
                self._lost[key] = label
                if is_whole(samples := self._samples(position)):
                    del self._lost[key]
                    yield Lesson(key, label, created, seconds, samples)

    def _samples(self, position: int) -> bytes:
        """Selected as a value, they would be in memory twice."""
        with (
            suppress(self._database.Error),
            self._database.blobopen("lessons", "samples", position, readonly=True) as blob,
        ):
            return blob.read()
        return b""

    def _rows(self, query: str, *values: object) -> list[Any]:
        rows = []
        try:
            for row in self._database.execute(query, values):
                rows.append(row)
        except self._database.Error as error:
            if getattr(error, "sqlite_errorname", "").startswith(_PASSING):
                raise
            self._faults += 1
        return rows
