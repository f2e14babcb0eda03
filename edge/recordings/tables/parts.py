"""Which runs of a table's rows are separate recordings."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, repeat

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


def parts_of(
    table: Table, clock: Floats | None, segments: Sequence[Part], whole: bool, notes: list[str]
) -> list[Part]:
    """The listed ``segments``, or else the table's own parts. ``whole`` runs on across labels."""
    for segment in segments:
        if not 0 <= segment.start < segment.stop <= len(table):
            raise FieldelmError(
                f"its labels mark rows {segment.start} to {segment.stop - 1} as {segment.label!r}, "
                f"but it has {len(table)} rows. {EXPORT_AGAIN}"
            )
    if segments:
        return [Part(0, len(table), "")] if whole else list(segments)
    parts = _parts_by_columns(table, clock is not None, whole)
    if clock is not None and len(parts) > 1:  # a totals row has no time
        timed = [part for part in parts if np.isfinite(clock[part.start : part.stop]).any()]
        notes += ["rows without a time were dropped"] if timed != parts else []
        return timed or parts
    return parts


def _parts_by_columns(table: Table, has_clock: bool, whole: bool) -> list[Part]:
    keys = [_key_column(table, role) for role in PART_ROLES]
    if not any(keys):
        return [Part(0, len(table))] if has_clock else _captures(table)
    if whole and len({*(keys[0] or ()), ""}) > 2:
        keys[0] = [""] * len(table)
    parts: list[Part] = []
    for key, rows in groupby(zip(*(key or repeat(None) for key in keys), strict=False)):
        start = parts[-1].stop if parts else 0
        parts.append(Part(start, start + sum(1 for _ in rows), *key))
        if len(parts) > MAX_PARTS:
            raise FieldelmError(
                f"its label changes over {MAX_PARTS:,} times. Keep each take's rows together."
            )
    return parts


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
    if table.lines is not None:
        steps = np.diff(table.lines, prepend=-len(table) - 1)
        starts = np.flatnonzero(steps > steps[1:].min(initial=len(table))).tolist()
        spans = list(zip(starts, [*starts[1:], len(table)], strict=True))
        lengths = {stop - start for start, stop in spans[:-1]}
        if len(spans) > 2 and len(lengths) == 1 and min(lengths) >= _SHORTEST_CAPTURE:
            return [Part(start, stop, take=str(start)) for start, stop in spans]
    return [Part(0, len(table))]
