"""A text file's lines, and how a sample of them separates and spells its numbers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise

import numpy as np

from firmware_bridge.text.lines import NUL_AS_LINE_END
from firmware_bridge.text.numbers import SEPARATORS, Marks, is_number, number_in, split_cells

_SAMPLED_RUNS = 8
_DEAD = {"nan", "NaN", "ovf"}  # a dead pixel keeps its place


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


class Dialect:
    """A separator, and what it makes of the sampled rows that it splits alike."""

    def __init__(self, separator: str, rows: Sequence[Sequence[str]]) -> None:
        self.separator, self.rows, self.marks = separator, rows, Marks()
        self.width = len(rows[0]) if rows else 0
        self.columns = list(zip(*(row for row in rows if any(map(is_number, row))), strict=True))
        numbers = [sum(is_number(x) or x.strip() in _DEAD for x in cells) for cells in self.columns]
        words = [sum(number_in(cell) is None for cell in cells) for cells in self.columns]
        self.numeric: list[int] = np.flatnonzero(np.greater(numbers, words)).tolist()
        self.numbers_seen = sum(numbers)

    def split(self, line: str) -> list[str]:
        """A line's cells."""
        return split_cells(line, self.separator)

    def fitted(self, line: str, least: int) -> list[str]:
        """A line's cells, if only empty ones are missing after the first ``least``, or spare."""
        if len(cells := split_cells(line, self.separator)) == self.width:
            return cells
        fits = len(cells) >= least and not any(map(str.strip, cells[self.width :]))
        return (cells + [""] * self.width)[: self.width] if fits else []


def sample_of(lines: Sequence[str]) -> list[str]:
    """Runs of three lines from all over a file, so that a repeating pattern cannot hide."""
    rows: set[int] = set()
    for start in np.linspace(0, max(len(lines) - 3, 0), _SAMPLED_RUNS).astype(int).tolist():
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
    most = max(dialects, key=lambda dialect: dialect.numbers_seen, default=Dialect(",", []))
    best = next(whole, most)  # commas may only be marks in the numbers, however many there are
    for row in best.rows:
        best.marks.learn(row, best.separator)
    return best
