"""The history's SQLite files. They share nothing with the lessons' store but the card."""

import shutil
import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from edge.device.folder import share, shared_file
from firmware_bridge.errors import FieldelmError

FOLDER_NAME = "history"
VERSION = 1
PAGE_BYTES = 1024  # a write is of whole pages, and most of ours are small
# The history stops growing while less than this is free, so that lessons still have room.
RESERVED_BYTES, RESERVED_SHARE = 100_000_000, 0.25
LEAST_BYTES = 50_000
_SUFFIXES = ("", "-wal", "-shm", "-journal", ".damaged")

T = TypeVar("T")


class HistoryError(FieldelmError):
    """The history cannot be read or written."""

    kind = "history"


class DamagedHistoryError(HistoryError):
    """A file of the history is no longer a sound database."""


class Database:
    """One SQLite file, opened when it is first used. Hold ``turn`` to do several things as one."""

    def __init__(
        self, state: Path, name: str, schema: str, settings: str, tell_loss: Callable[[str], None]
    ) -> None:
        self.path, self.turn, self.tell_loss = (
            state / FOLDER_NAME / name,
            threading.RLock(),
            tell_loss,
        )
        self._schema, self._settings = schema, settings
        self._connection: sqlite3.Connection | None = None
        self._depth = 0

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Give the connection, and commit if the block ends well. An inner block joins it."""
        with self.turn:
            self._depth += 1
            try:
                connection = self._connected()
                with connection if self._depth == 1 else nullcontext():
                    yield connection
            except (sqlite3.Error, OSError, HistoryError) as error:
                if self._depth == 1:
                    self.close()
                if isinstance(error, HistoryError):
                    raise
                raise self._explained(error) from error
            finally:
                self._depth -= 1

    def mending(self, work: Callable[[], T]) -> T:
        """If the work meets damage, move what can be read to a new file, and do it again."""
        with self.turn:
            try:
                return work()
            except DamagedHistoryError:
                self._remove(_SUFFIXES[1:])
            try:
                damaged = self.path.replace(self._beside(".damaged"))  # it stays while room lasts
            except OSError as error:
                raise self._explained(error) from error
            self.tell_loss(f"{self.salvage(damaged)} The card may be failing.")
            return work()

    def salvage(self, damaged: Path) -> str:
        """Copy what can be read of a damaged file, and say what was lost."""
        raise NotImplementedError

    def read(self, statement: str, *values: object) -> list[Any]:
        """The rows of a query. Reading creates no file."""
        if not self.path.exists():
            return []
        with self.transaction() as connection:
            return connection.execute(statement, values).fetchall()

    def copy_to(self, folder: Path) -> None:
        """Write the content to another folder, if there is any. Deleted content stays behind."""
        self.mending(lambda: self.read("VACUUM INTO ?", str(folder / self.path.name)))

    @contextmanager
    def merging(self, path: Path) -> Iterator[sqlite3.Connection]:
        """Give a transaction in which a file from ``copy_to`` is attached as ``copy``."""
        with self.turn, closing(self), self.transaction() as connection:
            try:
                connection.execute("ATTACH ? AS copy", [str(path)])
                if connection.execute("PRAGMA copy.user_version").fetchone()[0] > VERSION:
                    raise HistoryError("The backup is from a newer fieldelm. Upgrade fieldelm.")
                yield connection
            except sqlite3.Error as error:
                raise HistoryError(
                    f"The backup's {path.name} cannot be restored: {error}. Nothing was changed."
                ) from error

    def decoded(self, packed: bytes, kind: type[T]) -> T:
        """A value that was stored as MessagePack."""
        try:
            return msgspec.msgpack.decode(packed, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, TypeError) as error:
            raise self._damaged(f"Cannot use {self.path}: {error}.") from error

    def close(self) -> None:
        """Close the file, until it is next used."""
        with self.turn:
            if self._connection:
                self._connection.close()
            self._connection = None

    def erase(self) -> None:
        """Delete the files, which works even if they are damaged or the card is full."""
        with self.turn:
            self._remove(_SUFFIXES)

    def used_bytes(self) -> int:
        """Give the size of the pages that hold anything."""
        pages, unused = (self._pragma(name) for name in ("page_count", "freelist_count"))
        return (pages - unused) * PAGE_BYTES

    def room_bytes(self, limit_bytes: int) -> int:
        """How large the content may be: its limit, or what the card can spare if that is less."""
        size, damaged = self._pragma("page_count") * PAGE_BYTES, self._beside(".damaged")
        if damaged.exists() and size + damaged.stat().st_size > limit_bytes // 2:
            damaged.unlink()
        card = shutil.disk_usage(self.path.parent)
        spare = card.free - min(RESERVED_BYTES, int(RESERVED_SHARE * card.total))
        return min(limit_bytes, max(size + spare, size, LEAST_BYTES))

    def shrink_to(self, limit_bytes: int) -> None:
        """Unused pages are reused, so they are given back only if the limit was lowered."""
        with self.transaction() as connection:
            if self._pragma("page_count") * PAGE_BYTES > limit_bytes:
                connection.executescript("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint")

    def _remove(self, suffixes: tuple[str, ...]) -> None:
        self.close()
        try:
            for suffix in suffixes:
                self._beside(suffix).unlink(missing_ok=True)
        except OSError as error:
            raise self._explained(error) from error

    def _pragma(self, name: str) -> int:
        return int(self._connected().execute(f"PRAGMA {name}").fetchone()[0])

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = sqlite3.connect(self._created(), check_same_thread=False)
            self._prepare(self._connection)
        return self._connection

    def _created(self) -> Path:
        folder = self.path.parent
        if not folder.is_dir():
            folder.mkdir(0o700)
            share(folder, folder.parent)
        return shared_file(folder, self.path.name)

    def _prepare(self, connection: sqlite3.Connection) -> None:
        # The state folder's lock keeps others out, and this way a full card can still be read.
        connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        [version] = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise HistoryError(f"{self.path} was written by a newer fieldelm. Upgrade fieldelm.")
        if version == 0:
            connection.executescript(
                f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = INCREMENTAL; "
                f"BEGIN; {self._schema} PRAGMA user_version = {VERSION}; COMMIT"
            )
        connection.executescript(
            f"PRAGMA cache_size = -128; PRAGMA synchronous = FULL; {self._settings}"
        )

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(self.path.name + suffix)

    def _explained(self, error: Exception) -> HistoryError:
        cause = f"Cannot use {self.path}: {getattr(error, 'strerror', error)}."
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return self._damaged(cause)
        return HistoryError(
            f"{cause} The lessons are safe. Check that the card is not full or read-only."
        )

    def _damaged(self, cause: str) -> DamagedHistoryError:
        return DamagedHistoryError(
            f"{cause} It is damaged; the lessons are not. To start afresh, run "
            "'fieldelm history --erase'."
        )
