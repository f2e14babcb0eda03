"""Which runs of a table's rows are separate recordings."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, repeat

import numpy as np

from edge.arrays import Floats
from edge.recordings.tables.table import Table
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.columns import meanings
from firmware_bridge.text.names import PART_ROLES, Role

MAX_PARTS = 200_000
EXPORT_AGAIN = "Export the data set again."
_SHORTEST_CAPTURE = 16


@dataclass(frozen=True)
class Part:
    """A run of rows with one label, group and take."""

    start: int
    stop: int
    label: str | None = None  # empty where the file labels other rows, but not these
    group: str | None = None
    take: str | None = None

    def continues(self, before: "Part") -> bool:
        """Whether only the label changed since the part before."""
        return (before.group, before.take) == (self.group, self.take)


def parts_of(table: Table, clock: Floats | None, segments: Sequence[Part]) -> list[Part]:
    """The listed ``segments``, or else the table's own parts."""
    for segment in segments:
        if not 0 <= segment.start < segment.stop <= len(table):
            raise FieldelmError(
                f"its labels mark rows {segment.start} to {segment.stop - 1} as {segment.label!r}, "
                f"but it has {len(table)} rows. {EXPORT_AGAIN}"
            )
    if segments or not any(keys := [_key_column(table, role) for role in PART_ROLES]):
        return list(segments) or (clock is None and _captures(table)) or [Part(0, len(table))]
    parts: list[Part] = []
    for key, rows in groupby(zip(*(key or repeat(None) for key in keys), strict=False)):
        start = parts[-1].stop if parts else 0
        parts.append(Part(start, start + sum(1 for _ in rows), *key))
        if len(parts) > MAX_PARTS:
            raise FieldelmError(
                f"its label changes over {MAX_PARTS:,} times. Keep each take's rows together."
            )
    # A totals row has no time.
    return [x for x in parts if clock is None or np.isfinite(clock[x.start : x.stop]).any()]


def _key_column(table: Table, role: Role) -> list[str] | None:
    columns = meanings(table.names)
    found = (at for at, column in enumerate(columns) if column.role is role)
    for column in sorted(found, key=lambda index: columns[index].doubt):
        texts = table.texts(column)
        tidy = {text: unicodedata.normalize("NFC", text).strip() for text in set(texts)}
        if any(tidy.values()):
            return [tidy[text] for text in texts]
    return None


def _captures(table: Table) -> list[Part]:
    """Gesture sketches print a fixed number of samples for each move, then a blank line."""
    steps = np.diff(np.arange(0) if table.lines is None else table.lines)
    edges = [0, *(np.flatnonzero(steps > steps.min(initial=len(table))) + 1).tolist(), len(table)]
    lengths = set(np.diff(edges[:-1]))
    are_captures = len(edges) > 3 and len(lengths) == 1 and min(lengths) >= _SHORTEST_CAPTURE
    return [Part(a, b, take=str(a)) for a, b in pairwise(edges)] if are_captures else []
