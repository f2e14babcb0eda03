"""Saves the rows of a damaged log, on both sides of each page that cannot be read."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from sqlite3 import Connection
from typing import Any

MOST_LOST_RUNS = 2000  # are looked for, if the table of runs is gone
LONGEST_RUN_S = 1e9


def salvage(damaged: Path, new: Connection) -> int:
    """Copy what can still be read of a damaged log into a new one, and count its rows."""
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect(f"{damaged.absolute().as_uri()}?immutable=1", uri=True)) as old,
    ):
        runs = list(_readable(old, "SELECT * FROM runs"))
        new.executemany("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?)", runs)
        known = [run[0] for run in runs] or range(1, MOST_LOST_RUNS)
        for run in known:
            for row in _rows_around_damage(old, run):
                with suppress(sqlite3.IntegrityError):
                    new.execute("REPLACE INTO entries VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        new.execute(
            """INSERT OR IGNORE INTO runs (id, key, length, longest)
            SELECT run, '', max(end), max(end - start) FROM entries GROUP BY run"""
        )
    return int(new.execute("SELECT count(*) FROM entries").fetchone()[0])


def _readable(old: Connection, statement: str) -> Iterator[Any]:
    with suppress(sqlite3.Error):
        yield from old.execute(statement)


def _rows_around_damage(old: Connection, run: int) -> Iterator[Any]:
    """Where reading fails, jump further and further ahead in time until it works again."""
    start, jump_s = 0.0, 1.0
    while jump_s < LONGEST_RUN_S:
        try:
            for row in old.execute(
                "SELECT * FROM entries WHERE run = ? AND start >= ?", [run, start]
            ):
                if isinstance(row[1], float) and start < row[1] < LONGEST_RUN_S:
                    start, jump_s = row[1], 1.0
                yield row
            return
        except sqlite3.Error:
            start, jump_s = start + jump_s, 1.5 * jump_s
