"""A text file's lines, and how a sample of them separates and spells its numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from firmware_bridge.text.lines import NUL_AS_LINE_END
from firmware_bridge.text.numbers import SEPARATORS, Marks, is_number, number_in, split_cells

_SAMPLED_LINES = 24


class Lines(Sequence[str]):
    """A text's lines, cut out when they are wanted: a list would take three times the memory."""

    def __init__(self, text: str) -> None:
        if "\0" in text:  # a power cut leaves them too
            text = re.sub("\0+", " ", re.sub(NUL_AS_LINE_END, "\n", text))
        for end in ("\r\r\n", "\r\n", "\r"):  # Python on Windows ends CSV rows with the first
            text = text.replace(end, "\n")
        self._text = text if text.endswith("\n") else f"{text}\n"
        codes = np.frombuffer(self._text.encode("ascii", "replace"), np.uint8)
        self._ends = np.r_[-1, np.flatnonzero(codes == ord("\n"))]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[str]:
        return (self._text[end + 1 : stop] for end, stop in pairwise(self._ends.data))

    def __getitem__(self, row: int) -> str:  # type: ignore[override]  # it takes no slices
        return self._text[self._ends[row] + 1 : self._ends[row + 1]]


@dataclass(frozen=True)
class Dialect:
    """A separator, and the sampled rows that it splits alike."""

    separator: str
    rows: Sequence[Sequence[str]]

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
    def marks(self) -> Marks:
        """What its points and commas mean, as far as the sampled rows show."""
        marks = Marks()
        for row in self.rows:
            marks.learn(row, self.separator)
        return marks

    def split(self, line: str) -> list[str]:
        """A line's cells."""
        return split_cells(line, self.separator)

    def fitted(self, line: str, least: int) -> list[str] | None:
        """A line's cells, if only empty ones are missing after the first ``least``, or spare."""
        cells = self.split(line)
        if len(cells) < least or any(map(str.strip, cells[self.width :])):
            return None
        return cells[: self.width] + [""] * (self.width - len(cells))


def sample_of(lines: Sequence[str]) -> list[str]:
    """Runs of three lines from all over a file, so that a repeating pattern cannot hide."""
    rows: set[int] = set()
    for start in np.linspace(0, max(len(lines) - 3, 0), _SAMPLED_LINES // 3).astype(int).tolist():
        rows.update(islice((at for at in range(start, len(lines)) if lines[at].strip(" \t,;")), 3))
    return [lines[row] for row in sorted(rows)]


def find_dialect(sample: Sequence[str]) -> Dialect:
    """The separator and width under which the sampled lines hold the most numbers."""
    dialects = []
    for separator in SEPARATORS:
        rows = [split_cells(line, separator) for line in sample]
        for width, _ in Counter(map(len, rows)).most_common():
            dialects.append(Dialect(separator, [row for row in rows if len(row) == width]))
    usual = (one for one in dialects if one.separator in "\t;" and 2 * len(one.rows) > len(sample))
    whole = (one for one in usual if len(one.numeric) == sum(map(any, one.columns)) > 1)
    best = max(dialects, key=lambda dialect: dialect.numbers_seen, default=Dialect(",", []))
    return next(whole, best)  # commas may only be marks in the numbers, however many there are
