"""Finds the table in lines of text: its header, and which lines are rows."""

import math
import re
from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from edge.arrays import Floats
from edge.recordings.tables.dialect import SPACES, Dialect
from edge.recordings.tables.headers import PART_ROLES, is_known, meaning_of, names_a_unit
from edge.recordings.tables.table import (
    NO_ROWS,
    NoTableError,
    Table,
    excerpt,
    is_number,
    number_in,
    skipped_lines,
)
from firmware_bridge.errors import FieldelmError

_MOST_SKIPPED = 0.2  # of the numbers in a file


def read_plain_csv(lines: Sequence[str]) -> Table | None:
    """A header and nothing but numbers below it, which is most files, at the speed of C."""
    names = tuple(lines[0].split(",")) if len(lines) > 1 else ()
    if not names or names[0] != "time" or not lines[1] or _part_columns(names):
        return None
    numbers = _load(lines[1:], ",", len(names), {})
    return None if numbers is None else Table(names, numbers)


def read_delimited(lines: Sequence[str], dialect: Dialect) -> Table:
    first = _first_row(lines, dialect)
    names, start = _header(lines[:first], dialect)
    numeric = sorted(set(dialect.numeric) - _part_columns(names))
    body = _Body(dialect, numeric, strict=bool(names))
    table = body.load(lines, start) or body.parse(lines, start)
    return replace(table, names=names)


@lru_cache(maxsize=16)
def _part_columns(names: tuple[str, ...]) -> set[int]:
    """Labels and groups are text even where they look like numbers."""
    return {column for column, name in enumerate(names) if meaning_of(name).role in PART_ROLES}


def _first_row(lines: Sequence[str], dialect: Dialect) -> int:
    for index, line in enumerate(lines if dialect.numeric else ()):
        cells = dialect.fitted(line, dialect.numeric[-1] + 1)
        if cells and not _counts_up(cells):
            values = [cells[column] for column in dialect.numeric]
            no_words = all(number_in(value) is not None for value in values)
            if no_words and 2 * sum(map(is_number, values)) >= len(values):
                return index
    raise NoTableError(NO_ROWS)


def _counts_up(cells: Sequence[str]) -> bool:
    """Whether these cells number their columns 0, 1, 2, as pandas does."""
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    return len(numbers) >= 16 and any(
        numbers == [str(n) for n in range(start, start + len(numbers))] for start in (0, 1)
    )


def _header(above: Sequence[str], dialect: Dialect) -> tuple[tuple[str, ...], int]:
    """The columns' names, and the line on which the rows start."""
    titles = list(_title_rows(above, dialect))
    if not titles:
        _check_no_misfit_header(above, dialect)
        torn = above and sum(map(is_number, dialect.split(above[-1]))) > 1
        return (), len(above) - bool(torn)  # a torn first row is reported; a title is not
    index, names = max(titles, key=lambda title: (sum(map(is_known, title[1])), title[0]))
    for below, units in titles:
        if below == index + 1 and any(map(names_a_unit, units)):
            pairs = zip(names, units, strict=True)
            return tuple(f"{name} ({unit.strip('()[]')})" for name, unit in pairs), below + 1
    return tuple(names), index + 1


def _title_rows(above: Sequence[str], dialect: Dialect) -> Iterator[tuple[int, list[str]]]:
    for index, line in enumerate(above):
        cells = dialect.fitted(line.lstrip("#%"), dialect.numeric[-1] + 1) or []
        names = [cell.strip() for cell in cells]
        if any(map(is_number, names)):
            named = _counts_up(names)
        elif dialect.separator == SPACES:  # any sentence splits into words
            named = 2 * sum(map(is_known, names)) > len(names)
        else:
            named = 2 * sum(map(bool, names)) > len(names)
        if named:
            yield index, names


def _check_no_misfit_header(above: Sequence[str], dialect: Dialect) -> None:
    for number, line in enumerate(above, 1):
        names = dialect.split(line)
        if sum(map(is_known, names)) >= 3 and not any(map(is_number, names)):
            raise FieldelmError(
                f"line {number} names {len(names)} columns, but the rows have {dialect.width}. "
                "Mend the header. With decimal commas, separate the columns by semicolons."
            )


def _load(
    lines: Sequence[str], separator: str, width: int, words: dict[int, list[str]]
) -> Floats | None:
    """Parse faultless rows with numpy, collecting the cells of the columns in ``words``."""
    keepers: dict[int | str, Callable[[str], float]] = {c: _keeper(words[c]) for c in words}
    delimiter = None if separator == SPACES else separator
    try:
        numbers = np.loadtxt(
            lines, delimiter=delimiter, comments=None, quotechar='"', converters=keepers, ndmin=2
        )
    except ValueError:
        return None
    return numbers if numbers.shape[1] == width else None


def _keeper(cells: list[str]) -> Callable[[str], float]:
    def keep(cell: str) -> float:
        cells.append(cell.strip(' "'))
        return math.nan

    return keep


class _Body:
    """The lines below a header. Unless ``strict``, a row with a garbled number is skipped."""

    def __init__(self, dialect: Dialect, numeric: list[int], strict: bool) -> None:
        self.dialect, self.numeric, self.strict = dialect, numeric, strict
        self.textual = sorted(set(range(dialect.width)) - set(numeric))
        self.faults: dict[int, str] = {}

    def load(self, lines: Sequence[str], start: int) -> Table | None:
        rows = [index for index in range(start, len(lines)) if lines[index].strip()]
        words: dict[int, list[str]] = {column: [] for column in self.textual}
        body = [lines[index] for index in rows]
        numbers = _load(body, self.dialect.separator, self.dialect.width, words)
        if numbers is None or len(numbers) != len(rows):
            return None
        return Table((), numbers, words, lines=np.array(rows) + 1)

    def parse(self, lines: Sequence[str], start: int) -> Table:
        values, kept, skipped = array("d"), [], []
        words: dict[int, list[str]] = {column: [] for column in self.textual}
        for number, line in enumerate(lines[start:], start + 1):
            if not line.strip(' \t,;|"'):
                continue
            cells = self.dialect.fitted(line, max(self.numeric, default=0) + 1)
            if cells is None or (row := self._row(cells, number)) is None:
                skipped.append(number)
                continue
            values.extend(row)
            kept.append(number)
            for column, texts in words.items():
                texts.append(cells[column].strip())
        numbers = np.full((len(kept), self.dialect.width), np.nan)
        numbers[:, self.numeric] = np.reshape(values, (len(kept), len(self.numeric)))
        self._check_few(skipped, lines, len(values))
        notes = skipped_lines(skipped, lines)
        return Table((), numbers, words, self.faults, np.array(kept), notes=notes)

    def _row(self, cells: list[str], line: int) -> list[float] | None:
        found = [self.dialect.number_in(cells[column]) for column in self.numeric]
        row = [math.nan if number is None else number for number in found]
        if None not in found:
            return row
        if not self.strict or all(map(math.isnan, row)):
            return None
        for column, number in zip(self.numeric, found, strict=True):
            if number is None:
                self.faults.setdefault(column, f"line {line} has {excerpt(cells[column])}")
        return row

    def _check_few(self, skipped: list[int], lines: Sequence[str], kept: int) -> None:
        lost = sum(len(re.findall(r"\d[\d.]*", lines[number - 1])) for number in skipped)
        if not kept or (len(skipped) > 2 and lost > _MOST_SKIPPED * kept):
            raise FieldelmError(
                f"{len(skipped):,} lines are not rows of {self.dialect.width} values like the "
                f"rest; the first is line {skipped[0]}, {excerpt(lines[skipped[0] - 1])}. "
                "Keep one table in a file."
            )
