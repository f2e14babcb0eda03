"""A file's rows and columns, and which runs of its rows are separate recordings."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, pairwise, repeat

import numpy as np

from edge.arrays import Floats, Ints
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.columns import SOURCE, meanings
from firmware_bridge.text.names import PART_ROLES, Note, Role
from firmware_bridge.text.numbers import number_in
from firmware_bridge.text.records import excerpt

MAX_COLUMNS = 100_000
NO_ROWS = "it holds no rows of numbers. Save one sample a line, with commas between its numbers."
_NUMBER = re.compile(r"\d[\d.:/]*")
_MOST_LEFT_OUT = 0.2  # numbers, for each one that is read
_MOST_SOURCES = 16
_FEWEST_TURNS = 0.05  # of the rows; a device that is swapped now and then is one sensor
MAX_PARTS = 200_000
EXPORT_AGAIN = "Export the data set again."
_SHORTEST_CAPTURE = 16


class NoTableError(FieldelmError):
    """A file holds no samples, so among recordings it may be a stray."""


@dataclass(frozen=True, eq=False)
class Table:
    """Rows of numbers and words, with what their file says of them."""

    names: tuple[str, ...]  # empty if there is no header
    numbers: Floats  # (rows, columns); NaN where a cell holds no number
    words: Mapping[int, Sequence[str]] = field(default_factory=dict)  # the columns of text
    # Column -> its first cell that is neither a number nor a mark for "no reading"
    faults: Mapping[int, str] = field(default_factory=dict)
    lines: Ints | None = None  # each row's line in a text file
    extra: "Table | None" = None  # row for row, stamps and readings that are not among its cells
    is_log: bool = False  # a board printed it, and no program wrote it as a table
    unit: str | None = None  # of the main sensor's columns, where their titles name none
    rate_hz: float | None = None  # if the file declares one
    hinted_rate: tuple[str, float] | None = None  # what seems to give a rate, and that rate
    declared: bool = False  # the file lists its channels, so each column is one
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        """How many columns it has."""
        return int(self.numbers.shape[1])

    def noting(self, *notes: str) -> "Table":
        """This table, with more notes for the user."""
        return replace(self, notes=(*self.notes, *notes))

    def select(self, rows: Ints) -> "Table":
        """A table of only these rows."""
        return replace(
            self,
            numbers=self.numbers[rows],
            words={column: [cells[row] for row in rows] for column, cells in self.words.items()},
            lines=None if self.lines is None else self.lines[rows],
            extra=self.extra and self.extra.select(rows),
        )

    def by_source(self) -> dict[str, "Table"]:
        """Each sensor's rows by its name, if several take turns; or else all under no name."""
        for column, name in enumerate(self.names):
            if len(self) > 20 and SOURCE.fullmatch(name):
                sources, of_row = np.unique(self.texts(column), return_inverse=True)
                if len(sources) <= _MOST_SOURCES and (np.diff(of_row) != 0).mean() > _FEWEST_TURNS:
                    rows = (np.flatnonzero(of_row == index) for index in range(len(sources)))
                    return dict(zip(sources.tolist(), map(self.select, rows), strict=True))
        return {"": self}

    def fault_in(self, column: int, row: int) -> str:
        """Where a column's first unreadable cell is, or else this row's, and what it holds."""
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        fault = self.faults.get(column) or f"{place} has {excerpt(self.texts(column)[row])}"
        return f"{fault} in column {repr(self.names[column]) if self.names else column + 1}"

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers, and not text or nothing."""
        columns: list[int] = np.flatnonzero(~np.isnan(self.numbers).all(axis=0)).tolist()
        return columns

    def readings(self, columns: Sequence[int]) -> Floats:
        """These columns as numbers. Any other text in them is an error."""
        values = self.numbers.take(columns, axis=1)
        for position, column in enumerate(columns):
            numbers = [number_in(word) for word in self.words.get(column, ())]
            if column in self.faults or None in numbers:
                raise FieldelmError(
                    f"{self.fault_in(column, numbers.index(None) if numbers else 0)}, where a "
                    "number belongs. Write numbers plainly, as in -1234.5, and leave a cell empty "
                    "if it has no reading."
                )
            if numbers:
                values[:, position] = numbers
        return values

    def texts(self, column: int) -> Sequence[str]:
        """A column's cells as text."""
        if column in self.words:
            return self.words[column]
        return ["" if math.isnan(n) else f"{n:.15g}" for n in self.numbers[:, column].tolist()]


def left_out(numbers: Sequence[int], lines: Sequence[str], read: int, what: str) -> list[str]:
    """A note on skipped lines. Refuses if they hold many numbers, beside those that were read."""
    if not numbers:
        return []
    first = f"line {numbers[0]}, {excerpt(lines[numbers[0] - 1])}"
    lost = sum(len(_NUMBER.findall(lines[number - 1])) for number in numbers)
    if not read or (len(numbers) > 2 and lost > _MOST_LEFT_OUT * read):
        raise FieldelmError(
            f"{len(numbers):,} lines are not {what} like the rest; the first is {first}. Keep "
            "one kind of sample in a file, and write numbers plainly, as in -1234.5."
        )
    return [Note("lines that are not samples were skipped", f"{len(numbers):,}, from {first}")]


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
