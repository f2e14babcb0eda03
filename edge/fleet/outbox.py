"""Events that the broker has yet to acknowledge, oldest first.

They have a database of their own, so that they never wait for a lesson or a push.
"""

import sqlite3
from pathlib import Path

FILE_NAME = "outbox.sqlite"
MAX_EVENTS = 100_000
VERSION = 1
_SCHEMA = f"""
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA cache_size = -128;
    CREATE TABLE IF NOT EXISTS events (number INTEGER PRIMARY KEY AUTOINCREMENT, payload BLOB);
    PRAGMA user_version = {VERSION};
"""


class Outbox:
    """For one thread at a time. With no path, it is kept in memory."""

    def __init__(self, path: Path | None, limit: int = MAX_EVENTS) -> None:
        self.dropped = 0
        self._limit = limit
        self._database = sqlite3.connect(path or ":memory:", check_same_thread=False)
        try:
            if self._database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise sqlite3.DatabaseError("a newer fieldelm wrote it")
            self._database.executescript(_SCHEMA)
        except sqlite3.Error:
            self.close()
            raise

    def close(self) -> None:
        self._database.close()

    def add(self, payloads: list[bytes]) -> None:
        """When it is full, the oldest events make way."""
        with self._database as database:
            database.executemany("INSERT INTO events (payload) VALUES (?)", zip(payloads))
            surplus = "DELETE FROM events WHERE number <= (SELECT max(number) FROM events) - ?"
            self.dropped += database.execute(surplus, [self._limit]).rowcount

    def after(self, number: int, count: int) -> list[tuple[int, bytes]]:
        query = "SELECT number, payload FROM events WHERE number > ? ORDER BY number LIMIT ?"
        return self._database.execute(query, [number, count]).fetchall()

    def remove(self, numbers: list[int]) -> None:
        with self._database as database:
            database.executemany("DELETE FROM events WHERE number = ?", zip(numbers))
