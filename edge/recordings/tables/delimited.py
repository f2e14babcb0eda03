"""Finds the table in lines of text: its header, and which lines are rows."""

import math
import re
import sys
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress, islice, takewhile

import numpy as np

from edge.arrays import Floats
from edge.recordings.tables.dialect import Dialect
from edge.recordings.tables.table import NoTableError, Table, check_left_out
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.header import find_header, numbers_columns
from firmware_bridge.text.names import PART_ROLES, SKIPPED, is_known, meaning_of
from firmware_bridge.text.numbers import SPACES, is_number, number_in
from firmware_bridge.text.records import excerpt
from firmware_bridge.units import TIME_UNITS, find_time_unit, find_unit

# What instruments state above the header, such as "Delta_X<tab>0.001" or "# Sample rate: 2 kHz"
_FACT = re.compile(
    r"\W*(?:(?P<rate>sampl\w+[ _]?(?:rate|freq)\w*|fs)"
    r"|(?P<step>delta[ _]?[xt]|dt|sampl\w+ interval)"
    r"|(?P<across>x[ _]?units?)|(?P<unit>(?:y[ _]?)?units?(?:_label)?))(?: ?\((?P<of>\w+)\))?"
    r"[\s\":=,;]+(?P<value>\d+,\d+(?![\d.,])|[^\s\",;]+) ?(?P<after>\w*)",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"\d+")


def read_plain_csv(lines: Sequence[str]) -> Table | None:
    """A header and nothing but numbers below it, which is most files, at the speed of C."""
    names = tuple(lines[0].split(",")) if len(lines) > 1 else ()
    if not names or names[0] != "time" or not lines[1] or _part_columns(names):
        return None
    numbers = _load(islice(lines, 1, None), ",", len(names), {})
    return None if numbers is None else Table(names, numbers)


def read_delimited(lines: Sequence[str], dialect: Dialect) -> Table:
    """The table in lines whose cells are separated alike."""
    names, start = header_of(lines, dialect)
    if len(names) > dialect.width:  # the rows leave off the empty cells that end them
        spare = [""] * (len(names) - dialect.width)
        dialect = replace(dialect, rows=[[*row, *spare] for row in dialect.rows])
    numeric = sorted(set(dialect.numeric) - _part_columns(names))
    body = lines, start, dialect, numeric
    table = _faultless(*body) or _cell_by_cell(*body, strict=bool(names))
    if names and not any(table.words.get(0, "?")):  # LabVIEW leaves out the times, but not "X"
        names = (SKIPPED, *names[1:])
    return _with_facts(replace(table, names=names), islice(lines, min(start, 200)))


def _with_facts(table: Table, above: Iterable[str]) -> Table:
    """The table with the units and the rate that the lines above it state."""
    names = list(table.names)
    for fact in filter(None, map(_FACT.match, above)):
        number, of = number_in(fact["value"]), (fact["of"] or fact["after"]).lower()
        if fact["across"] and names and find_time_unit(fact["value"]):
            names[0] = f"time ({fact['value']})"
        elif fact["unit"] and (unit := find_unit(fact["value"])):
            table = replace(table, unit=unit)
        elif (fact["rate"] or fact["step"]) and number and 0 < number < math.inf:
            pace = TIME_UNITS[find_time_unit(of) or "s"]
            rate_hz = pace / number if fact["step"] else number * (1000 if of == "khz" else 1)
            table = replace(table, hinted_rate=(f"its line {excerpt(fact[0])}", rate_hz))
    return replace(table, names=tuple(names))


@lru_cache(maxsize=16)
def _part_columns(names: tuple[str, ...]) -> set[int]:
    """Labels and groups are text even where they look like numbers."""
    return {column for column, name in enumerate(names) if meaning_of(name).role in PART_ROLES}


def _first_row(lines: Sequence[str], dialect: Dialect) -> int:
    if not dialect.numeric:
        raise NoTableError
    starts_empty = 2 * dialect.columns[0].count("") > len(dialect.columns[0])
    for index, line in enumerate(lines):
        cells = dialect.fitted(line, dialect.numeric[-1] + 1)
        if not cells or numbers_columns(cells) or (starts_empty and number_in(cells[0]) is None):
            continue
        values = [cells[column] for column in dialect.numeric]
        no_words = all(number_in(value) is not None for value in values)
        if no_words and 2 * sum(map(is_number, values)) >= len(values):
            return index
    raise NoTableError


def header_of(lines: Sequence[str], dialect: Dialect) -> tuple[tuple[str, ...], int]:
    """The columns' names, if a line gives them, and the line on which the rows start."""
    above = list(islice(lines, _first_row(lines, dialect)))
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


def _load(
    lines: Iterable[str], separator: str, width: int, words: dict[int, list[str]]
) -> Floats | None:
    """Parse faultless rows with numpy, collecting the cells of the columns in ``words``."""
    keepers: dict[int | str, Callable[[str], float]] = {c: partial(_keep, words[c]) for c in words}
    delimiter = None if separator == SPACES else separator
    try:
        numbers = np.loadtxt(
            lines, delimiter=delimiter, comments=None, quotechar='"', converters=keepers, ndmin=2
        )
    except ValueError:
        return None
    return numbers if numbers.shape[1] == width else None


def _keep(cells: list[str], cell: str) -> float:
    if cell.startswith(' "'):
        raise ValueError("numpy knows no quote after a space")
    cells.append(sys.intern(cell.strip()))
    return math.nan


@np.errstate(invalid="ignore")
def _faultless(
    lines: Sequence[str], start: int, dialect: Dialect, numeric: list[int]
) -> Table | None:
    """The rows below a header, if numpy can read them all."""
    filled = bytes(bool(line.strip()) for line in islice(lines, start, None))
    rows = start + 1 + np.flatnonzero(np.frombuffer(filled, bool))
    words = {at: list[str]() for at in sorted(set(range(dialect.width)) - set(numeric))}
    body = compress(islice(lines, start, None), filled)
    numbers = _load(body, dialect.separator, dialect.width, words)
    if numbers is None or len(numbers) != len(rows):
        return None
    if "." not in dialect.marks.decimal and (numbers % 1 > 0).any():
        return None  # numpy may have taken a thousands point for a decimal one
    return Table((), numbers, words, lines=rows)


def _cell_by_cell(
    lines: Sequence[str], start: int, dialect: Dialect, numeric: list[int], strict: bool
) -> Table:
    """The rows below a header. Unless ``strict``, one with a garbled number is skipped."""
    values, kept, skipped, faults = array("d"), array("q"), [], dict[int, str]()
    words = {at: list[str]() for at in sorted(set(range(dialect.width)) - set(numeric))}
    worded = (line for line in islice(lines, min(start, 200)) if re.search("[^\\W\\deE]", line))
    marks, above = dialect.marks, {_DIGITS.sub("", line) for line in worded}
    for line in takewhile(lambda _: not marks.decimal, islice(lines, start, None)):
        marks.learn(dialect.split(line), dialect.separator)
    for number, line in enumerate(islice(lines, start, None), start + 1):
        if not line.strip(' \t,;|"') or _DIGITS.sub("", line) in above:
            continue  # some instruments repeat all that stands above the rows
        cells = dialect.fitted(line, max(numeric, default=0) + 1)
        found = [marks.number_in(cells[at], at) for at in numeric] if cells else []
        row = [math.nan if value is None else value for value in found]
        known = len(row) - sum(map(math.isnan, row))
        # Some loggers mark an event on a row of its own, with a word and at most a time.
        is_mark = known < 2 < len(row) and any(cells[at].strip()[:1].isalpha() for at in words)
        if not cells or is_mark or (None in found and not (strict and known)):
            skipped.append(number)
            continue
        for at in (at for at, value in zip(numeric, found, strict=True) if value is None):
            faults.setdefault(at, f"line {number} has {excerpt(cells[at])}")
        values.extend(row)
        kept.append(number)
        for at, texts in words.items():
            texts.append(sys.intern(cells[at].strip()))
    numbers = np.full((len(kept), dialect.width), np.nan)
    numbers[:, numeric] = np.reshape(values, (len(kept), len(numeric)))
    table = Table((), numbers, words, faults, np.array(kept), notes=marks.notes())
    if not skipped:
        return table
    lost = sum(len(re.findall(r"\d[\d.]*", lines[number - 1])) for number in skipped)
    share, what = lost / len(values) if values else math.inf, f"rows of {table.width} values"
    return table.noting(check_left_out(skipped, lines, share, what))
