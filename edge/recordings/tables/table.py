"""A file's rows and columns, before anything is known of what they mean."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from edge.arrays import Floats, Ints
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.records import excerpt

MAX_COLUMNS = 100_000
NO_ROWS = "it holds no rows of numbers. Save one sample a line, with commas between its numbers."

_NO_READING = {"", "-", "na", "n/a", "none", "null", "ovf"}


class NoTableError(FieldelmError):
    """A file holds no samples, so among recordings it may be a stray."""


@dataclass(frozen=True, eq=False)
class Table:
    names: tuple[str, ...]  # empty if there is no header
    numbers: Floats  # (rows, columns); NaN where a cell holds no number
    words: Mapping[int, Sequence[str]] = field(default_factory=dict)  # the columns of text
    # Column -> its first cell that is neither a number nor a mark for "no reading"
    faults: Mapping[int, str] = field(default_factory=dict)
    lines: Ints | None = None  # each row's line in a text file
    stamps: Sequence[str] = ()  # before each row: a monitor's time, or a board's milliseconds
    is_log: bool = False  # a board printed it, and no program wrote it as a table
    unit: str | None = None  # of columns that have no name
    rate_hz: float | None = None  # if the file declares one
    declared: bool = False  # the file lists its channels, so each column is one
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    @property
    def width(self) -> int:
        return int(self.numbers.shape[1])

    def select(self, rows: Ints) -> "Table":
        return replace(
            self,
            numbers=self.numbers[rows],
            words={column: [cells[row] for row in rows] for column, cells in self.words.items()},
            lines=None if self.lines is None else self.lines[rows],
            stamps=[self.stamps[row] for row in rows] if self.stamps else (),
        )

    def title(self, column: int) -> str:
        return repr(self.names[column]) if self.names else str(column + 1)

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    @cached_property
    def numeric(self) -> list[int]:
        """The columns that hold numbers, and not text or nothing."""
        columns: list[int] = np.flatnonzero(~np.isnan(self.numbers).all(axis=0)).tolist()
        return columns

    def readings(self, columns: Sequence[int]) -> Floats:
        """These columns as numbers. Any other text in them is an error."""
        values = self.numbers.take(columns, axis=1)
        for position, column in enumerate(columns):
            if column in self.faults:
                raise self._not_a_number(column, self.faults[column])
            if column in self.words:
                values[:, position] = self._numbers_among_words(column)
        return values

    def texts(self, column: int) -> Sequence[str]:
        if column in self.words:
            return self.words[column]
        return ["" if math.isnan(n) else f"{n:.15g}" for n in self.numbers[:, column].tolist()]

    def _numbers_among_words(self, column: int) -> list[float]:
        numbers = []
        for row, word in enumerate(self.words[column]):
            if (number := number_in(word)) is None:
                raise self._not_a_number(column, f"{self.place(row)} has {excerpt(word)}")
            numbers.append(number)
        return numbers

    def _not_a_number(self, column: int, fault: str) -> FieldelmError:
        return FieldelmError(
            f"{fault} in column {self.title(column)}, where a number belongs. Write numbers "
            "plainly, as in -1234.5, and leave a cell empty if it has no reading."
        )


def number_in(cell: str) -> float | None:
    """A cell's number, with either decimal mark; NaN for "no reading"; None for other text."""
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-").removesuffix(";"))
    except ValueError:
        word = cell.strip().lower()
        spreadsheet_error = word.startswith("#") and word.endswith(("!", "?", "/a"))
        return math.nan if word in _NO_READING or spreadsheet_error else None


def is_number(cell: str) -> bool:
    number = number_in(cell)
    return number is not None and not math.isnan(number)


def skipped_lines(numbers: Sequence[int], lines: Sequence[str]) -> tuple[str, ...]:
    if not numbers:
        return ()
    first = min(numbers[0], len(lines))
    where = f"from line {first}, {excerpt(lines[first - 1])}"
    return (f"lines that are not samples were skipped: {len(numbers):,}, {where}",)
