"""The log of what happened, in the order in which it happened."""

import math
import threading
import uuid
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

import msgspec

from edge.history.database import DamagedHistoryError, Database
from edge.service.clock import JUMP_S, Dating

FILE_NAME = "log.sqlite"
TYPES = ("event", "alarm", "unknown", "outage", "minute")
ROWS_PER_READ = 1000
ROWS_PER_DROP = 50
OVERLAP_S = 60.0  # by which two honest clocks may disagree
JOURNAL_BYTES = 200_000  # what SQLite keeps beside the file, at most

# Times are in seconds of the run; see edge.service.clock. The key is the only index, so that a
# write touches few pages.
_SCHEMA = """
    CREATE TABLE runs (
        id INTEGER PRIMARY KEY, key TEXT NOT NULL, began REAL, is_synced INTEGER NOT NULL DEFAULT 0,
        length REAL NOT NULL DEFAULT 0, longest REAL NOT NULL DEFAULT 0
    );
    CREATE TABLE entries (
        run INTEGER, start REAL, number INTEGER, end REAL NOT NULL, type TEXT NOT NULL,
        label TEXT, details BLOB NOT NULL, PRIMARY KEY (run, start, number)
    ) WITHOUT ROWID;
"""
_SETTINGS = """
    PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 100; PRAGMA journal_size_limit = 131072;
"""


class LogRow(NamedTuple):
    number: int  # within the run; an entry that is written again replaces itself
    type: str
    label: str | None
    start: float
    end: float
    details: dict[str, Any]


class ServiceRun(NamedTuple):
    id: int
    key: str  # names it outside this file
    began: float | None  # seconds since 1970, if known
    length: float
    longest: float  # of its entries


class Query(NamedTuple):
    types: Collection[str] = TYPES
    label: str | None = None
    since: float = -math.inf
    until: float = math.inf


class Log:
    """Safe from any thread. The state folder's lock keeps other processes out."""

    def __init__(self, state: Path) -> None:
        self.run_key = uuid.uuid4().hex  # of the run that this writes
        self._database = Database(state, FILE_NAME, _SCHEMA, _SETTINGS)
        self._turn = threading.Lock()

    def close(self) -> None:
        with self._turn:
            self._database.close()

    def erase(self) -> None:
        with self._turn:
            self._database.erase()

    def write(
        self, entries: Sequence[LogRow], elapsed_s: float, dating: Dating | None, limit_bytes: int
    ) -> None:
        """Store entries of this run in one transaction, and drop the oldest to make room."""
        with self._turn:
            try:
                with self._database.transaction() as connection:
                    run = _run_id(connection, self.run_key)
                    _add_entries(connection, run, entries, elapsed_s)
                    if dating:
                        _date_run(connection, run, dating)
                    room = self._database.room_bytes(limit_bytes - JOURNAL_BYTES)
                    while self._database.used_bytes() > room:
                        if not _drop_oldest(connection, run):
                            break
                self._database.shrink_to(limit_bytes - 3 * JOURNAL_BYTES // 4)
            except DamagedHistoryError:
                self._database.set_aside()
                raise

    def runs(self) -> list[ServiceRun]:
        """Oldest first."""
        rows = self._read("SELECT id, key, began, length, longest FROM runs ORDER BY id")
        return [ServiceRun(*row) for row in rows]

    def find(self, runs: Sequence[ServiceRun], query: Query) -> Iterator[tuple[ServiceRun, LogRow]]:
        """The entries that touch the query's period, newest first.

        A run with no date counts whole if it may touch the period, going by the runs around it.
        """
        for run, earliest, latest in reversed(_bounds(runs)):
            if earliest > query.until or latest < query.since:
                continue
            since, until = -math.inf, math.inf
            if run.began is not None:
                since, until = query.since - run.began, query.until - run.began
            for entry in self._entries(run, query._replace(since=since, until=until)):
                yield run, entry

    def _entries(self, run: ServiceRun, query: Query) -> Iterator[LogRow]:
        """Read in parts, so that memory stays small and a slow reader holds up no write."""
        statement = f"""
            SELECT number, type, label, start, end, details FROM entries
            WHERE run = ?1 AND start >= ?2 AND (start, number) < (?3, ?4) AND end >= ?5
            AND (?6 IS NULL OR label = ?6) AND instr(?7, type)
            ORDER BY start DESC, number DESC LIMIT {ROWS_PER_READ}
        """
        before = (query.until, 0)
        while rows := self._read(
            statement,
            *(run.id, query.since - run.longest, *before),
            *(query.since, query.label, " ".join(query.types)),
        ):
            for number, kind, label, start, end, details in rows:
                yield LogRow(number, kind, label, start, end, self._database.decoded(details, dict))
            before = start, number

    def _read(self, statement: str, *values: object) -> list[Any]:
        with self._turn:
            return self._database.read(statement, *values)


def _run_id(connection: Connection, key: str) -> int:
    newest = connection.execute("SELECT id, key FROM runs ORDER BY id DESC LIMIT 1").fetchone()
    if newest and newest[1] == key:
        return int(newest[0])
    connection.execute("DELETE FROM runs WHERE NOT EXISTS (SELECT 1 FROM entries WHERE run = id)")
    return connection.execute("INSERT INTO runs (key) VALUES (?)", [key]).lastrowid or 0


def _add_entries(
    connection: Connection, run: int, entries: Sequence[LogRow], length: float
) -> None:
    rows = [
        (run, x.start, x.number, x.end, x.type, x.label, msgspec.msgpack.encode(x.details))
        for x in entries
    ]
    connection.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    longest = max((entry.end - entry.start for entry in entries), default=0.0)
    connection.execute(
        "UPDATE runs SET length = ?, longest = max(longest, ?) WHERE id = ?", [length, longest, run]
    )


def _date_run(connection: Connection, run: int, dating: Dating) -> None:
    """The latest reading wins, unless it would put this run before one that came earlier.

    Then one of the two clocks was wrong. Only a clock that the network set overrules the past.
    """
    began, was_synced = connection.execute(
        "SELECT began, is_synced FROM runs WHERE id = ?", [run]
    ).fetchone()
    is_same = began is not None and abs(began - dating.began) < JUMP_S
    if (was_synced and not dating.is_synced) or (is_same and was_synced == dating.is_synced):
        return
    clash, values = "id < ? AND began + length > ?", [run, dating.began + OVERLAP_S]
    clashing = connection.execute(f"SELECT is_synced FROM runs WHERE {clash}", values).fetchall()
    if clashing and (not dating.is_synced or (1,) in clashing):
        return
    connection.execute(f"UPDATE runs SET began = NULL WHERE {clash}", values)
    connection.execute(
        """UPDATE runs SET is_synced = ?1, began = max(
            ?2, (SELECT ifnull(max(began + length), 0) FROM runs WHERE id < ?3)
        ) WHERE id = ?3""",
        [dating.is_synced, dating.began, run],
    )


def _drop_oldest(connection: Connection, current_run: int) -> bool:
    """False if there was nothing left to drop."""
    oldest = f"SELECT run, start, number FROM entries ORDER BY 1, 2, 3 LIMIT {ROWS_PER_DROP}"
    dropped = connection.execute(f"DELETE FROM entries WHERE (run, start, number) IN ({oldest})")
    connection.execute(
        "DELETE FROM runs WHERE id < (SELECT ifnull(min(run), ?) FROM entries)", [current_run]
    )
    return dropped.rowcount > 0


def _bounds(runs: Sequence[ServiceRun]) -> list[tuple[ServiceRun, float, float]]:
    """Each run, with the earliest and the latest date that it can have covered."""
    bounds, undated, earliest = [], list[ServiceRun](), -math.inf
    for run in runs:
        if run.began is None:
            undated.append(run)
            continue
        bounds += [(each, earliest, run.began) for each in undated]
        undated, earliest = [], run.began + run.length
        bounds.append((run, run.began, earliest))
    return bounds + [(each, earliest, math.inf) for each in undated]
