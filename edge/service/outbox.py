"""The file in which messages wait until they have arrived, beside the spans that have no end yet.

- It is a database of its own, so that a message never waits for a lesson or a push.
- The file and its journal keep spare room, so that it goes on working when the disk is full.
- If it fails all the same, what can be read moves to memory, and is written back when it can be.
"""

import logging
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from edge.device.folder import shared_file, write_shared

FILE_NAME = "outbox.sqlite"
VERSION = 2
SPARE_BYTES = 1_000_000  # for some 1,500 messages
_SCHEMA = f"""
    PRAGMA page_size = 2048;
    BEGIN;
    CREATE TABLE messages (
        receiver TEXT, number INTEGER, is_event INTEGER, payload BLOB,
        PRIMARY KEY (receiver, number)
    ) WITHOUT ROWID;
    CREATE TABLE spans (key TEXT PRIMARY KEY, payload BLOB) WITHOUT ROWID;
    CREATE TABLE reports (receiver TEXT PRIMARY KEY, day TEXT) WITHOUT ROWID;
    CREATE TABLE spare (room BLOB);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""
_SETTINGS = "PRAGMA journal_mode = PERSIST; PRAGMA synchronous = FULL; PRAGMA cache_size = -128;"
# The update grows the journal. Both files keep their size afterwards.
_MAKE_ROOM = f"""
    INSERT INTO spare VALUES (zeroblob({SPARE_BYTES}));
    UPDATE spare SET room = randomblob({SPARE_BYTES});
    DELETE FROM spare;
"""
_COPIES = (
    ("messages", "SELECT * FROM messages"),
    ("messages", "SELECT * FROM messages ORDER BY receiver DESC, number DESC"),  # past a bad page
    ("spans", "SELECT * FROM spans"),
    ("reports", "SELECT * FROM reports"),
    # Version 1 held only the broker's messages.
    ("messages", """SELECT 'mqtt', number, instr(payload, '{"type":"event"') = 1, payload
        FROM events"""),
)  # fmt: skip

Statement = tuple[str, Sequence[object]]
_log = logging.getLogger(__name__)


class Outbox:
    """The database, for any thread. With no folder, it is in memory."""

    def __init__(self, folder: Path | None) -> None:
        self.is_stored = folder is not None
        self._lock = threading.RLock()
        self._database = _in_memory()
        self._path = folder / FILE_NAME if folder else None
        self._failure: str | None = None  # why it is in memory
        self._loss: str | None = None
        self._open()

    @property
    def problem(self) -> str | None:
        """What is wrong with the file, and the fix."""
        return self._failure or self._loss

    def read(self, query: str, *values: object) -> list[Any]:
        """Give the rows of a query."""
        with self._lock:
            try:
                return self._database.execute(query, values).fetchall()
            except sqlite3.Error as error:
                self._leave_file(error)
                return self._database.execute(query, values).fetchall()

    def write(self, *statements: Statement) -> int:
        """Carry out all of the statements or none, and return how many rows they changed."""
        with self._lock:
            try:
                return self._commit(statements)
            except sqlite3.Error as error:
                self._leave_file(error)
                return self._commit(statements)

    def mend(self) -> None:
        """Try to move from memory back to the file."""
        with self._lock:
            if self._failure and self._path:
                with suppress(OSError):
                    write_shared(self._path, [self._database.serialize()])
                    for suffix in ("-journal", "-wal"):
                        Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                    self._failure = None
                    self._open()

    def close(self) -> None:
        """Close the file. A sender that is still at work finds the outbox empty."""
        with self._lock:
            self.mend()
            self._database.close()
            self._database = _in_memory()

    def _commit(self, statements: Sequence[Statement]) -> int:
        with self._database as database:
            return sum(database.execute(*statement).rowcount for statement in statements)

    def _open(self) -> None:
        if (path := self._path) is None:
            return
        try:
            file = sqlite3.connect(shared_file(path.parent, FILE_NAME), check_same_thread=False)
            self._database.close()
            self._database = file
            file.execute("PRAGMA locking_mode = EXCLUSIVE")
            [version] = file.execute("PRAGMA user_version").fetchone()
            if version > VERSION:
                self._leave_file(sqlite3.OperationalError("a newer fieldelm wrote it"))
                self._path = None
            elif version == 1:
                self._copy_to_memory()
                self._failure = self._cannot_write("it is still in its old form")
                self.mend()
            else:
                file.executescript(_SETTINGS if version else _SCHEMA + _SETTINGS)
                journal = Path(f"{path}-journal")
                if not journal.exists() or journal.stat().st_size < SPARE_BYTES / 2:
                    with suppress(sqlite3.OperationalError):  # the disk is full already
                        file.executescript(_MAKE_ROOM)
        except (sqlite3.Error, OSError) as error:
            self._leave_file(error)

    def _leave_file(self, error: Exception) -> None:
        self._copy_to_memory()
        if isinstance(error, sqlite3.OperationalError | OSError):
            self._failure = self._cannot_write(error)
        else:
            self._failure = self._loss = (
                f"{self._path} was damaged ({error}), so messages that waited there may be lost. "
                "The card may be failing: pull the lessons, and replace the card."
            )
        _log.warning("%s", self._failure)

    def _cannot_write(self, cause: object) -> str:
        return (
            f"Cannot write {self._path} ({cause}), so messages wait in memory, where a power cut "
            "would lose them. Check the card, and free some space."
        )

    def _copy_to_memory(self) -> None:
        with closing(self._database) as file, _in_memory() as memory:
            for table, query in _COPIES:
                with suppress(sqlite3.Error):
                    for row in file.execute(query):
                        marks = ", ".join("?" * len(row))
                        memory.execute(f"INSERT OR IGNORE INTO {table} VALUES ({marks})", row)
        self._database = memory


def _in_memory() -> sqlite3.Connection:
    database = sqlite3.connect(":memory:", check_same_thread=False)
    database.executescript(_SCHEMA)
    return database
