"""A text file's lines, and how a sample of them separates and spells its numbers."""

import csv
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, islice, pairwise

import numpy as np

from edge.recordings.tables.table import is_number, number_in
from firmware_bridge.text.lines import HUNDREDS, MAYBE_THOUSANDS

SPACES = " "
_SEPARATORS = ("\t", ";", "|", ",", SPACES)  # of two that fit equally, the earlier wins
_SAMPLED_LINES = 24
_BLOCK = 200_000  # characters
_LINE_END = re.compile(r"\r\r\n|\r\n|\r|\n")  # Python on Windows ends CSV rows with the first


class Lines(Sequence[str]):
    """A text's lines, split a block at a time: a list would take three times the memory."""

    def __init__(self, text: str) -> None:
        self._text, ends = text, [0]
        while ends[-1] < len(text):
            ends.append(text.find("\n", ends[-1] + _BLOCK) + 1 or len(text))
        self._spans = list(pairwise(ends))
        self._last: tuple[int, list[str]] = -1, []
        self._starts = [0, *accumulate(len(self._block(at)) for at in range(len(self._spans)))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __iter__(self) -> Iterator[str]:
        for at in range(len(self._spans)):
            yield from self._block(at)

    def __getitem__(self, row: int) -> str:  # type: ignore[override]  # it takes no slices
        at = bisect_right(self._starts, row) - 1
        return self._block(at)[row - self._starts[at]]

    def _block(self, at: int) -> list[str]:
        if at != self._last[0]:
            block = self._text[slice(*self._spans[at])].replace("\0", "")  # left by a power cut
            lines = _LINE_END.split(block) if "\r" in block else block.split("\n")
            self._last = at, lines if lines[-1] else lines[:-1]
        return self._last[1]


@dataclass(frozen=True)
class Dialect:
    """A separator, and the sampled rows that it splits alike."""

    separator: str
    rows: Sequence[Sequence[str]] = ()

    @property
    def width(self) -> int:
        """How many cells a row has."""
        return len(self.rows[0])

    @cached_property
    def numbers_seen(self) -> int:
        """How many of the sampled cells are numbers."""
        return sum(is_number(cell) for row in self.rows for cell in row)

    @cached_property
    def columns(self) -> list[tuple[str, ...]]:
        """Each column's cells, in the sampled rows that hold a number."""
        return list(zip(*(row for row in self.rows if any(map(is_number, row))), strict=True))

    @cached_property
    def numeric(self) -> list[int]:
        """The columns in which numbers outnumber words."""
        return [
            column
            for column, cells in enumerate(self.columns)
            if sum(map(is_number, cells)) > sum(number_in(cell) is None for cell in cells)
        ]

    @cached_property
    def decimal_marks(self) -> set[str]:
        """The marks that can only be decimal ones."""
        return {mark for cells in self.columns for mark in _decimal_marks(cells)}

    @cached_property
    def in_thousands(self) -> set[int]:
        """The columns of whole numbers in which a mark before three digits can only group them."""
        whole = [column for column in self.numeric if not _decimal_marks(self.columns[column])]
        hundreds = (at for at in whole if any(map(HUNDREDS.fullmatch, self.columns[at])))
        return set(whole if self.decimal_marks else hundreds)

    def split(self, line: str) -> list[str]:
        """A line's cells."""
        if self.separator == SPACES:
            return line.replace(" (", "(").split()
        if '"' in line:
            return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        return line.split(self.separator)

    def fitted(self, line: str, least: int) -> list[str] | None:
        """A line's cells, if only empty ones are missing after the first ``least``, or spare."""
        cells = self.split(line)
        if len(cells) < least or any(map(str.strip, cells[self.width :])):
            return None
        return cells[: self.width] + [""] * (self.width - len(cells))

    def number_in(self, cell: str, column: int) -> float | None:
        """A cell's number; None if it is text, or could be either of two numbers."""
        grouped = MAYBE_THOUSANDS.fullmatch(cell)
        if not grouped or self.decimal_marks == {grouped[1]}:
            return number_in(cell)
        if column in self.in_thousands and grouped[1] not in self.decimal_marks:
            return float(cell.replace(grouped[1], ""))
        return None if self.decimal_marks or grouped[1] == self.separator else number_in(cell)


def _decimal_marks(cells: Sequence[str]) -> set[str]:
    plain = (cell for cell in cells if is_number(cell) and not MAYBE_THOUSANDS.fullmatch(cell))
    lasts = (re.search(r"([.,])[^.,]*$", cell) for cell in plain)
    return {last[1] for last in lasts if last and last.string.count(last[1]) == 1}


def sample_of(lines: Sequence[str]) -> list[str]:
    """Runs of three lines from all over a file, so that a repeating pattern cannot hide."""
    rows: set[int] = set()
    for start in np.linspace(0, max(len(lines) - 3, 0), _SAMPLED_LINES // 3).astype(int).tolist():
        rows.update(islice((at for at in range(start, len(lines)) if lines[at].strip(" \t,;")), 3))
    return [lines[row] for row in sorted(rows)]


def find_dialect(sample: Sequence[str]) -> Dialect:
    """The separator and width under which the sampled lines hold the most numbers."""
    dialects = []
    for separator in _SEPARATORS:
        rows = [Dialect(separator).split(line) for line in sample]
        for width, _ in Counter(map(len, rows)).most_common():
            dialects.append(Dialect(separator, [row for row in rows if len(row) == width]))
    usual = (one for one in dialects if one.separator in "\t;" and 2 * len(one.rows) > len(sample))
    whole = (one for one in usual if len(one.numeric) == one.width > 1)
    best = max(dialects, key=lambda dialect: dialect.numbers_seen, default=Dialect(","))
    return next(whole, best)  # commas may only be marks in the numbers, however many there are
