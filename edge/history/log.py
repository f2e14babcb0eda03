"""The log of what happened, in the order in which it happened."""

import math
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple, get_args

import msgspec

from edge.history.database import Database
from edge.history.salvage import salvage
from edge.protocol.history import EntryType
from edge.service.clock import JUMP_S, Dating

LASTING = ("hour", "alarm", "outage")  # these outlive the rest, so that a year can be shown
BYTES_PER_LASTING = 1500  # of the room; one takes 250, or a page more if it is long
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

_DETAILS = msgspec.msgpack.Decoder(dict[str, Any])


class LogRow(NamedTuple):
    """An entry as it is stored."""

    number: int  # within the run; an entry that is written again replaces itself
    type: str
    label: str | None
    start: float
    end: float
    details: dict[str, Any]


class ServiceRun(NamedTuple):
    """One run of the service, from a start to a stop."""

    id: int
    key: str  # names it outside this file
    began: float | None  # seconds since 1970, if known
    length: float
    longest: float  # of its entries
    is_synced: bool


class Query(NamedTuple):
    """Which rows to find. The period is in seconds since 1970."""

    types: Collection[str] = get_args(EntryType)
    label: str | None = None
    since: float = -math.inf
    until: float = math.inf


class Log(Database):
    """The stored rows. Safe from any thread; the state folder's lock keeps other processes out."""

    def __init__(self, state: Path, tell_loss: Callable[[str], None]) -> None:
        super().__init__(state, "log.sqlite", _SCHEMA, _SETTINGS, tell_loss)
        self.run_key = uuid.uuid4().hex  # of the run that this writes

    def write(
        self, rows: Sequence[LogRow], elapsed_s: float, dating: Dating | None, limit_bytes: int
    ) -> None:
        """Store rows of this run in one transaction, and drop the oldest to make room."""

        def store() -> None:
            with self.transaction() as connection:
                run = _run_id(connection, self.run_key)
                _add_rows(connection, run, rows)
                connection.execute("UPDATE runs SET length = ? WHERE id = ?", [elapsed_s, run])
                if dating:
                    _date_run(connection, run, dating)
                room = self.room_bytes(limit_bytes - JOURNAL_BYTES)
                while self.used_bytes() > room and _drop_oldest(connection, run, room):
                    pass
            self.shrink_to(limit_bytes - 3 * JOURNAL_BYTES // 4)

        self.mending(store)

    def merge(self, path: Path) -> None:
        """Take in the runs of a copy that are missing here, as earlier than those here."""
        with self.merging(path) as connection:
            connection.execute("DELETE FROM copy.runs WHERE key IN (SELECT key FROM main.runs)")
            [shift] = connection.execute(
                "SELECT (SELECT max(id) FROM copy.runs) + ifnull(max(id), 0) FROM main.runs"
            ).fetchone()
            if shift:
                connection.execute("UPDATE main.runs SET id = id + ?", [shift])
                connection.execute("UPDATE main.entries SET run = run + ?", [shift])
                connection.execute("INSERT INTO main.runs SELECT * FROM copy.runs")
                connection.execute(
                    "INSERT INTO main.entries SELECT * FROM copy.entries "
                    "WHERE run IN (SELECT id FROM copy.runs)"
                )

    def add(self, run: ServiceRun, rows: Sequence[LogRow]) -> None:
        """Store more rows of any run."""

        def store() -> None:
            with self.transaction() as connection:
                _add_rows(connection, run.id, rows)

        self.mending(store)

    def runs(self) -> list[ServiceRun]:
        """Give the runs, oldest first. If clocks contradict, the less trusted gives no date."""
        rows = self._read("SELECT id, key, began, length, longest, is_synced FROM runs ORDER BY id")
        runs = [ServiceRun(*row) for row in rows]
        latest = next((run for run in reversed(runs) if run.began is not None), None)
        if latest is None:
            return runs
        ahead = [run for run in runs if (run.began or 0) > (latest.began or 0) + OVERLAP_S]
        wrong = [latest] if any(run.is_synced > latest.is_synced for run in ahead) else ahead
        return [run._replace(began=None) if run in wrong else run for run in runs]

    def first_minute_s(self, run: ServiceRun) -> float:
        """Give the start of a run's oldest minute that is still kept."""
        query = "SELECT start FROM entries WHERE run = ? AND type = 'minute' ORDER BY start LIMIT 1"
        return min((start for (start,) in self._read(query, run.id)), default=math.inf)

    def rows_of(
        self, run: ServiceRun, query: Query, at_a_time: int = ROWS_PER_READ
    ) -> Iterator[LogRow]:
        """Give one run's rows that touch a period in the run's own time, newest first."""
        # In parts, so that memory stays small and a slow reader holds up no write
        statement = f"""
            SELECT number, type, label, start, end, details FROM entries
            WHERE run = ?1 AND start >= ?2 AND (start, number) < (?3, ?4) AND end >= ?5
            AND (?6 IS NULL OR label = ?6) AND instr(?7, type)
            ORDER BY start DESC, number DESC LIMIT {at_a_time}
        """
        before = (query.until, -math.inf)
        while rows := self._read(
            statement,
            *(run.id, query.since - run.longest, *before),
            *(query.since, query.label, " ".join(query.types)),
        ):
            for number, kind, label, start, end, details in rows:
                try:
                    yield LogRow(number, kind, label, start, end, _DETAILS.decode(details))
                except (msgspec.DecodeError, UnicodeDecodeError, TypeError):
                    self.tell_loss("An entry of the history was damaged, and is left out.")
            before = start, number

    def find(self, runs: Sequence[ServiceRun], query: Query) -> Iterator[tuple[ServiceRun, LogRow]]:
        """Give the rows that touch the query's period, newest first.

        A run with no date counts whole if it may touch the period, going by the runs around it.
        """
        for run, earliest, latest in reversed(_bounds(runs)):
            if earliest > query.until or latest < query.since:
                continue
            since, until = -math.inf, math.inf
            if run.began is not None:
                since, until = query.since - run.began, query.until - run.began
            for row in self.rows_of(run, query._replace(since=since, until=until)):
                yield run, row

    def salvage(self, damaged: Path) -> str:
        with self.transaction() as connection:
            kept = salvage(damaged, connection)
        return (
            f"The history's file was damaged. {kept:,} entries were saved, and the rest are lost."
        )

    def _read(self, statement: str, *values: object) -> list[Any]:
        return self.mending(lambda: self.read(statement, *values))


def _run_id(connection: Connection, key: str) -> int:
    newest = connection.execute("SELECT id, key FROM runs ORDER BY id DESC LIMIT 1").fetchone()
    if newest and newest[1] == key:
        return int(newest[0])
    connection.execute("DELETE FROM runs WHERE NOT EXISTS (SELECT 1 FROM entries WHERE run = id)")
    return connection.execute("INSERT INTO runs (key) VALUES (?)", [key]).lastrowid or 0


def _add_rows(connection: Connection, run: int, rows: Sequence[LogRow]) -> None:
    values = [
        (run, x.start, x.number, x.end, x.type, x.label, msgspec.msgpack.encode(_short(x.details)))
        for x in rows
    ]
    connection.executemany("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", values)
    longest = max((row.end - row.start for row in rows), default=0.0)
    connection.execute("UPDATE runs SET longest = max(longest, ?) WHERE id = ?", [longest, run])


def _short(value: Any) -> Any:
    """Whole numbers pack smaller as integers, and a row over 230 bytes takes a page more."""
    if isinstance(value, dict):
        return {key: _short(each) for key, each in value.items()}
    return (
        int(value)
        if isinstance(value, float) and value.is_integer() and abs(value) < 1e9
        else value
    )


def _date_run(connection: Connection, run: int, dating: Dating) -> None:
    """The latest reading wins, unless the network had set the clock and now has not."""
    connection.execute(
        """UPDATE runs SET began = ?1, is_synced = ?2 WHERE id = ?3 AND is_synced <= ?2
        AND (began IS NULL OR abs(began - ?1) >= ?4 OR is_synced < ?2)""",
        [dating.began, dating.is_synced, run, JUMP_S],
    )


def _drop_oldest(connection: Connection, current_run: int, room: int) -> bool:
    """False if there was nothing left to drop."""
    [lasting] = connection.execute(
        f"SELECT count(*) FROM entries WHERE type IN {LASTING}"
    ).fetchone()
    spared = () if lasting * BYTES_PER_LASTING > room else LASTING
    dropped = connection.execute(
        f"""DELETE FROM entries WHERE (run, start, number) IN (
            SELECT run, start, number FROM entries WHERE type NOT IN {spared}
            ORDER BY 1, 2, 3 LIMIT ?
        )""",
        [max(ROWS_PER_DROP, room // 20_000)],  # about a hundredth, as the count reads them all
    )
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
