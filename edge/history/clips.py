"""Where the clips are stored: what is known of each, its samples, and its features."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec
import numpy as np
from msgspec import Struct

from edge.history.appraisal import ClipWindows
from edge.history.database import Database, HistoryError
from edge.protocol.history import Reason

# The features are a cache, which spares a ranking from running the graph over every clip.
_SCHEMA = """
    CREATE TABLE clips (id TEXT PRIMARY KEY, facts BLOB NOT NULL);
    CREATE TABLE features (id TEXT PRIMARY KEY, model TEXT, rows INTEGER, hidden BLOB, levels BLOB);
    CREATE TABLE samples (id TEXT PRIMARY KEY, samples BLOB NOT NULL);
"""
_TABLES = "clips", "features", "samples"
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

    def __init__(self, state: Path, tell_loss: Callable[[str], None]) -> None:
        super().__init__(state, "clips.sqlite", _SCHEMA, _SETTINGS, tell_loss)

    @cached_property
    def clips(self) -> dict[str, Clip]:
        """Every clip by its id, oldest first. They are read again whenever the file is opened."""
        if rows := self.read("SELECT facts FROM clips ORDER BY rowid"):
            with suppress(HistoryError):  # an earlier release left evicted clips in unused pages
                self.shrink_to(0)
        return {clip.id: clip for clip in (self.decoded(facts, Clip) for (facts,) in rows)}

    def close(self) -> None:
        with self.turn:
            vars(self).pop("clips", None)
            super().close()

    def samples(self, clip: Clip) -> bytes | None:
        """Give a clip's packed samples, unless it was dismissed."""
        rows = self.read("SELECT samples FROM samples WHERE id = ?", clip.id)
        return rows[0][0] if rows else None

    def features(self, clip: Clip, model_id: str) -> ClipWindows | None:
        """Give a clip's windows, if they are stored for this model."""
        query = "SELECT rows, hidden, levels FROM features WHERE id = ? AND model = ?"
        for rows, *packed in self.read(query, clip.id, model_id):
            arrays = (np.frombuffer(array, "<f4") for array in packed)
            return ClipWindows(*(array.reshape(rows, array.size // rows) for array in arrays))
        return None

    def save(self, clip: Clip, samples: bytes | None = None) -> None:
        """Store a clip, with its samples if they are given. A dismissed one loses its samples."""
        upsert = "INSERT INTO clips VALUES (?1, ?2) ON CONFLICT (id) DO UPDATE SET facts = ?2"
        with self.transaction() as connection:
            connection.execute(upsert, [clip.id, msgspec.msgpack.encode(clip)])
            if samples:
                connection.execute("REPLACE INTO samples VALUES (?, ?)", [clip.id, samples])
            if clip.dismissed:
                connection.execute("DELETE FROM samples WHERE id = ?", [clip.id])
        self.clips[clip.id] = clip

    def save_features(self, clip: Clip, features: ClipWindows, model_id: str) -> None:
        """Store a clip's windows. They outlast its samples, to know its near copies by."""
        arrays = [array.astype("<f4").tobytes() for array in features]
        with self.transaction() as connection:
            values = [clip.id, model_id, len(features.hidden), *arrays]
            connection.execute("REPLACE INTO features VALUES (?, ?, ?, ?, ?)", values)

    def remove(self, clip: Clip) -> None:
        """Delete a clip."""
        with self.transaction() as connection:
            for table in _TABLES:
                connection.execute(f"DELETE FROM {table} WHERE id = ?", [clip.id])
        self.clips.pop(clip.id, None)

    def merge(self, path: Path) -> None:
        """Take in the clips of a copy that are missing here."""
        with self.merging(path) as connection:
            for table in _TABLES:
                connection.execute(f"INSERT OR IGNORE INTO main.{table} SELECT * FROM copy.{table}")

    def salvage(self, damaged: Path) -> str:
        return "The file of clips was damaged, and they are lost."
