"""Finds the table in lines of text: what separates its cells, its header, and its rows."""

import math
import re
import sys
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count, islice, takewhile

import numpy as np

from edge.recordings.tables.table import NO_ROWS, NoTableError, Table, left_out
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.clocks import is_whole
from firmware_bridge.text.columns import meanings
from firmware_bridge.text.header import find_header, numbers_columns
from firmware_bridge.text.names import PART_ROLES, SKIPPED, is_known
from firmware_bridge.text.numbers import (
    SEPARATORS,
    Marks,
    is_number,
    number_in,
    split_cells,
)
from firmware_bridge.text.records import excerpt
from firmware_bridge.units import TIME_UNITS, find_time_unit, find_unit

_DEAD = {"nan", "NaN", "ovf"}  # a dead pixel keeps its place
# What instruments state above the header, such as "Delta_X<tab>0.001" or "# Sample rate: 2 kHz"
_FACT = re.compile(
    r"\W*(?:(?P<rate>sampl\w+[ _]?(?:rate|freq)\w*|fs)"
    r"|(?P<step>delta[ _]?[xt]|dt|sampl\w+ interval)"
    r"|(?P<across>x[ _]?units?)|(?P<unit>(?:y[ _]?)?units?(?:_label)?))(?: ?\((?P<of>\w+)\))?"
    r"[\s\":=,;]+(?P<value>\d+,\d+(?![\d.,])|[^\s\",;]+) ?(?P<after>\w*)",
    re.IGNORECASE,
)
_load = partial(np.loadtxt, comments=None, quotechar='"', ndmin=2)
_DIGITS, _LETTER = re.compile(r"\d+"), re.compile(r"[^\W\deE]")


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


def read_plain_csv(lines: Sequence[str]) -> Table | None:
    """A header and nothing but numbers below it, which is most files, at the speed of C."""
    names = tuple(lines[0].split(","))
    is_plain = names[0] == "time" and len(lines) > 1 and not part_columns(names)
    table = _faultless(lines, 1, ",", set()) if is_plain else None
    return replace(table, names=names) if table and table.width == len(names) else None


def read_delimited(
    lines: Sequence[str], dialect: Dialect, names: tuple[str, ...], start: int
) -> Table:
    """The table in lines whose cells are separated alike, given what ``header_of`` found."""
    if start == len(lines):
        raise NoTableError(NO_ROWS)
    dialect.width = max(dialect.width, len(names))  # rows may leave off their last, empty cells
    numeric = sorted(set(dialect.numeric) - part_columns(names))
    table = _faultless(lines, start, dialect.separator, set(range(dialect.width)) - set(numeric))
    # numpy takes a thousands point for a decimal one.
    is_sure = table and (dialect.marks.decimal == "." or is_whole(np.nan_to_num(table.numbers)))
    if not (table and is_sure and table.width == dialect.width):
        table = _row_by_row(lines, bool(names), start, dialect, numeric)
    if names and not any(table.words.get(0, "?")):  # LabVIEW leaves out the times, but not "X"
        names = (SKIPPED, *names[1:])
    return _with_facts(replace(table, names=names), islice(lines, min(start, 200)))


def _with_facts(table: Table, above: Iterable[str]) -> Table:
    """The table with the units and the rate that the lines above it state."""
    for fact in filter(None, map(_FACT.match, above)):
        number, of = number_in(fact["value"]), (fact["of"] or fact["after"]).lower()
        if fact["across"] and table.names and find_time_unit(fact["value"]):
            table = replace(table, names=(f"time ({fact['value']})", *table.names[1:]))
        elif fact["unit"] and (unit := find_unit(fact["value"])):
            table = replace(table, unit=unit)
        elif (fact["rate"] or fact["step"]) and number and 0 < number < math.inf:
            pace = TIME_UNITS[find_time_unit(of) or "s"]
            rate_hz = pace / number if fact["step"] else number * (1000 if of == "khz" else 1)
            table = replace(table, hinted_rate=(f"its line {excerpt(fact[0])}", rate_hz))
    return table


def part_columns(names: tuple[str, ...]) -> set[int]:
    """The columns of labels and groups, which are text even where they look like numbers."""
    return {at for at, column in enumerate(meanings(names)) if column.role in PART_ROLES}


def header_of(lines: Sequence[str], dialect: Dialect) -> tuple[tuple[str, ...], int]:
    """The columns' names, if a line gives them, and the line on which the rows start."""
    if not dialect.numeric:
        return (), len(lines)
    above = list(takewhile(lambda line: not _is_row(line, dialect), lines))
    if above and numbers_columns(dialect.split(above[-1])) and not _LETTER.search(above[-1]):
        return (), len(above)
    names, start = find_header(above, dialect.numeric[-1] + 1, dialect.width, dialect.split)
    if names:
        return names, start
    for number, cells in enumerate(map(dialect.split, above), 1):
        if sum(map(is_known, cells)) >= 3 and not any(map(is_number, cells)):
            raise FieldelmError(
                f"line {number} names {len(cells)} columns, but the rows have {dialect.width}. "
                "Mend the header. With decimal commas, separate the columns by semicolons."
            )
    is_torn_row = above and sum(map(is_number, dialect.split(above[-1]))) > 1
    return (), start - 1 if is_torn_row else start


def _is_row(line: str, dialect: Dialect) -> bool:
    cells, firsts = dialect.fitted(line, dialect.numeric[-1] + 1), dialect.columns[0]
    starts_empty = 2 * firsts.count("") > len(firsts)
    if not cells or (starts_empty and number_in(cells[0]) is None):
        return False
    values = [cells[column] for column in dialect.numeric]
    if None in map(number_in, values) or 2 * sum(map(is_number, values)) < len(values):
        return False
    return not numbers_columns(cells) or (len(values) < 16 and not dialect.marks.decimal)


def _faultless(lines: Sequence[str], start: int, separator: str, texts: set[int]) -> Table | None:
    """The rows from ``start``, if numpy can read them all, and no empty line is among them."""
    codes = defaultdict[str, float](count().__next__)  # stand in for the cells of text
    rows, coders = islice(lines, start, None), dict.fromkeys(texts, codes.__getitem__)
    with suppress(ValueError, IndexError):
        numbers = _load(rows, delimiter=separator.strip(" ") or None, converters=coders)
        cells = np.array([cell.strip() for cell in codes], object)
        words = {at: cells[numbers[:, at].astype(int)].tolist() for at in sorted(texts)}
        numbers[:, list(texts)] = np.nan
        if len(numbers) == len(lines) - start and not any(x.startswith(' "') for x in codes):
            return Table((), numbers, words, lines=np.arange(start, len(lines)) + 1)
    return None


def _row_by_row(
    lines: Sequence[str], is_headed: bool, start: int, dialect: Dialect, numeric: list[int]
) -> Table:
    """The rows below a header. With no header, one that has a garbled number is skipped."""
    values, kept, skipped, faults = array("d"), array("q"), [], dict[int, str]()
    words = {at: list[str]() for at in sorted(set(range(dialect.width)) - set(numeric))}
    worded = (line for line in islice(lines, min(start, 200)) if _LETTER.search(line))
    above, marks = {_DIGITS.sub("", line) for line in worded}, dialect.marks
    least = max(numeric, default=0) + 1
    for line in takewhile(lambda _: marks.doubts, islice(lines, start, None)):
        marks.learn(dialect.split(line), dialect.separator)
    for number, line in enumerate(islice(lines, start, None), start + 1):
        is_title = not line[:1].isdigit() and _DIGITS.sub("", line) in above
        if is_title or not line.strip(' \t,;|"'):  # some instruments repeat their whole header
            continue
        cells = dialect.fitted(line, least)
        row, unread = marks.numbers_in(cells, numeric) if cells else ([], [])
        known = len(row) - sum(map(math.isnan, row))
        # Some loggers mark an event on a row of its own, with a word and at most a time.
        is_mark = known < 2 < len(row) and any(cells[at].strip()[:1].isalpha() for at in words)
        if not cells or is_mark or (unread and not (is_headed and known)):
            skipped.append(number)
            continue
        for at in unread:
            faults.setdefault(at, f"line {number} has {excerpt(cells[at])}")
        values.extend(row)
        kept.append(number)
        for at, texts in words.items():
            texts.append(sys.intern(cells[at].strip()))
    numbers = np.full((len(kept), dialect.width), np.nan)
    numbers[:, numeric] = np.reshape(values, (len(kept), len(numeric)))
    notes = left_out(skipped, lines, len(values), f"rows of {dialect.width} values")
    return Table((), numbers, words, faults, np.array(kept), notes=(*marks.doubts, *notes))
