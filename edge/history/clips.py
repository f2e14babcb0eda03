"""Where the clips are stored: what is known of each, its samples, and its features."""

from collections.abc import Iterable
from pathlib import Path
from sqlite3 import Connection

import msgspec
import numpy as np
from msgspec import Struct

from edge.history.appraisal import ClipWindows
from edge.history.database import Database
from edge.protocol.history import Reason

FILE_NAME = "clips.sqlite"

# The features are a cache, which spares a ranking from running the graph over every clip.
_SCHEMA = """
    CREATE TABLE clips (id TEXT PRIMARY KEY, facts BLOB NOT NULL);
    CREATE TABLE features (id TEXT PRIMARY KEY, model TEXT, rows INTEGER, hidden BLOB, levels BLOB);
    CREATE TABLE samples (id TEXT PRIMARY KEY, samples BLOB NOT NULL);
"""
_SETTINGS = "PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = ON"


class Clip(Struct):
    """What is stored of a clip beside its samples."""

    id: str
    reason: Reason
    seconds: float
    run: str  # the key of the log's run in which it was cut
    start: float  # in that run's time
    label: str | None = None  # of the event
    change: str | None = None  # the alarm's words
    size: int = 0  # in bytes, as stored
    count: int = 1  # of the moments that it stands for
    stretch: tuple[str, float] | None = None  # the latest alarm or unknown stretch among them
    dismissed: float | None = None  # when; its samples are then gone

    @property
    def family(self) -> tuple[str, str | None]:
        """Only clips of one family are grouped, and the families share the room evenly."""
        return "unknown" if self.reason == "alarm" else self.reason, self.label


class ClipStore(Database):
    """The file of clips. What is deleted from it is overwritten."""

    def __init__(self, state: Path) -> None:
        super().__init__(state, FILE_NAME, _SCHEMA, _SETTINGS)

    def clips(self) -> list[Clip]:
        """Give every clip, oldest first."""
        rows = self.read("SELECT facts FROM clips ORDER BY rowid")
        return [self.decoded(facts, Clip) for (facts,) in rows]

    def samples(self, clip: Clip) -> bytes | None:
        """Give a clip's packed samples, unless it was dismissed."""
        rows = self.read("SELECT samples FROM samples WHERE id = ?", clip.id)
        return rows[0][0] if rows else None

    def features(self, clip: Clip, model_id: str) -> ClipWindows | None:
        """Give a clip's windows, if they are stored for this model."""
        query = "SELECT rows, hidden, levels FROM features WHERE id = ? AND model = ?"
        for rows, *arrays in self.read(query, clip.id, model_id):
            return ClipWindows(
                *(
                    np.frombuffer(array, "<f4").reshape(rows, len(array) // 4 // rows)
                    for array in arrays
                )
            )
        return None

    def add(self, clip: Clip, samples: bytes, features: ClipWindows, model_id: str) -> None:
        """Store a new clip."""
        with self.transaction() as connection:
            facts = msgspec.msgpack.encode(clip)
            connection.execute("INSERT INTO clips VALUES (?, ?)", [clip.id, facts])
            connection.execute("INSERT INTO samples VALUES (?, ?)", [clip.id, samples])
            _put_features(connection, clip, features, model_id)

    def put_features(self, clip: Clip, features: ClipWindows, model_id: str) -> None:
        """Store a clip's windows for another model."""
        with self.transaction() as connection:
            _put_features(connection, clip, features, model_id)

    def update(self, clips: Iterable[Clip]) -> None:
        """Store the changed facts of clips."""
        with self.transaction() as connection:
            _update(connection, clips)

    def dismiss(self, clip: Clip) -> None:
        """Overwrite the samples. The features stay, to know the clip's near copies by."""
        with self.transaction() as connection:
            connection.execute("DELETE FROM samples WHERE id = ?", [clip.id])
            _update(connection, [clip])

    def restore(self, clip: Clip, samples: bytes) -> None:
        """Give a dismissed clip its samples again."""
        with self.transaction() as connection:
            connection.execute("REPLACE INTO samples VALUES (?, ?)", [clip.id, samples])
            _update(connection, [clip])

    def remove(self, clips: Iterable[Clip]) -> None:
        """Delete clips."""
        ids = [(clip.id,) for clip in clips]
        with self.transaction() as connection:
            for table in ("clips", "features", "samples"):
                connection.executemany(f"DELETE FROM {table} WHERE id = ?", ids)


def _update(connection: Connection, clips: Iterable[Clip]) -> None:
    rows = [(msgspec.msgpack.encode(clip), clip.id) for clip in clips]
    connection.executemany("UPDATE clips SET facts = ? WHERE id = ?", rows)


def _put_features(connection: Connection, clip: Clip, features: ClipWindows, model_id: str) -> None:
    arrays = [array.astype("<f4").tobytes() for array in features]
    values = [clip.id, model_id, len(features.hidden), *arrays]
    connection.execute("REPLACE INTO features VALUES (?, ?, ?, ?, ?)", values)
