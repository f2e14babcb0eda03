"""Which runs of a table's rows are separate recordings."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby, repeat

import numpy as np

from edge.recordings.tables.table import Table
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.columns import columns_by_role, meanings
from firmware_bridge.text.names import PART_ROLES, Role

MAX_PARTS = 200_000
_SHORTEST_CAPTURE = 16


@dataclass(frozen=True)
class Part:
    start: int
    stop: int
    label: str | None = None  # empty where the file labels other rows, but not these
    group: str | None = None
    take: str | None = None


def parts_by_columns(table: Table, has_clock: bool) -> list[Part]:
    """A part for each run of rows with one label, group and take."""
    keys = [_key_column(table, role) for role in PART_ROLES]
    if not any(keys):
        return [Part(0, len(table))] if has_clock else _captures(table)
    parts: list[Part] = []
    for key, rows in groupby(zip(*(key or repeat(None) for key in keys), strict=False)):
        start = parts[-1].stop if parts else 0
        parts.append(Part(start, start + sum(1 for _ in rows), *key))
        if len(parts) > MAX_PARTS:
            raise FieldelmError(
                f"its label changes over {MAX_PARTS:,} times. Keep each take's rows together."
            )
    return parts


def checked_segments(segments: Sequence[Part], rows: int) -> list[Part]:
    for segment in segments:
        if not 0 <= segment.start < segment.stop <= rows:
            raise FieldelmError(
                f"its labels mark rows {segment.start} to {segment.stop - 1} as {segment.label!r}, "
                f"but it has {rows} rows. Export the data set again."
            )
    return list(segments)


def without_label_changes(parts: list[Part]) -> list[Part]:
    """Only the breaks between takes: a stream runs on while its label changes."""
    merged = []
    for _, run in groupby(parts, lambda part: (part.group, part.take)):
        first, *others = run
        same = all(other.label == first.label for other in others)
        stop = others[-1].stop if others else first.stop
        merged.append(replace(first, stop=stop, label=first.label if same else ""))
    return merged


def _key_column(table: Table, role: Role) -> list[str] | None:
    columns = meanings(table.names)
    found = columns_by_role(table.names).get(role, ())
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
