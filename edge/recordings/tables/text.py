"""The table in a text file, be it CSV or a log saved from a serial monitor."""

import csv
import re
from array import array
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from edge.recordings.options import ReadOptions
from edge.recordings.tables.delimited import header_of, read_delimited, read_plain_csv
from edge.recordings.tables.dialect import Dialect, find_dialect, sample_of
from edge.recordings.tables.lines import Lines
from edge.recordings.tables.table import MAX_COLUMNS, NO_ROWS, NoTableError, Table, skipped_lines
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.columns import with_leading_clock
from firmware_bridge.text.header import split_header
from firmware_bridge.text.lines import Line, read_line, split_prefix
from firmware_bridge.text.names import PART_ROLES, meaning_of
from firmware_bridge.text.records import HEXADECIMAL, Assembler, Pattern, find_pattern
from firmware_bridge.wire.text import titles_of

_LABELLED_NUMBER = re.compile(r"(?<![\w:])[A-Za-z_]\w*[)\]\"']? ?[:=]\s*[-+\[]?\.?\d")
_LIST = re.compile(r"[\[(] ?(?:-?\d[\d.e-]*+[, ]++){2}")
_BRACKETS = re.compile(r"\"?[\[(]|[\])]\"?")
_ACCOUNTING = re.compile(r'(?<![^,;\t])"?\(\d+(?:\.\d+)?\)"?(?![^,;\t])')
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a]")
_CHARACTERS_TO_JUDGE = 200_000
_MOST_CONTROL = 0.04  # of the characters; in random bytes it is twice that


def table_in_text(text: str, options: ReadOptions) -> Table:
    start = text[:_CHARACTERS_TO_JUDGE]
    if len(_CONTROL.findall(start)) > max(16, _MOST_CONTROL * len(start.replace("\0", ""))):
        raise NoTableError(
            "it is a binary file. Save it as CSV, JSON or CBOR, or as WAV, MAT, NPY or NPZ."
        )
    lines = Lines(text)
    sample = sample_of(lines)
    for line in (*lines[:20], *sample):
        if max(len(line) // 30, *map(line.count, ",;|\t ")) >= MAX_COLUMNS:
            raise FieldelmError(f"a line has over {MAX_COLUMNS:,} values. Put each row on one.")
        if cell := _ACCOUNTING.search(line):
            raise FieldelmError(f"it has {cell[0]} in a cell. Write a negative number as -1.5.")
    try:
        return read_plain_csv(lines) or _table_in(lines, sample, options)
    except csv.Error as error:
        raise FieldelmError(f"a quoted cell cannot be read ({error}). Mend its quotes.") from error


def _table_in(lines: Lines, sample: list[str], options: ReadOptions) -> Table:
    _refuse_hexadecimal(lines, sample)
    rows, stamps = _without_prefixes(lines, sample)
    if any(map(_LIST.search, sample)):
        rows = [_without_brackets(row) for row in rows]
    sample = sample if rows is lines else sample_of(rows)
    dialect = find_dialect(sample)
    is_labelled = 2 * len(_LABELLED_NUMBER.findall("\n".join(sample))) >= dialect.numbers_seen
    if is_labelled or not _has_header(rows, dialect):
        head = _head(lines)
        pattern = find_pattern(head, ended=True, frame=options.frame)
        if pattern and (is_labelled or _is_no_table(pattern, sample, dialect, options)):
            return _read_log(lines, pattern, head)
        if is_labelled:
            raise NoTableError(NO_ROWS)
    table = read_delimited(rows, dialect)
    if stamps and table.lines is not None:
        return replace(table, stamps=[stamps[line - 1] for line in table.lines])
    return table


def _refuse_hexadecimal(lines: Lines, sample: list[str]) -> None:
    found = sum(read_line(line[:200]).form.style == "hexadecimal" for line in sample)
    if 4 * found > len(sample):
        roles = {meaning_of(title).role for title in split_header(lines[0])}
        if roles.isdisjoint(PART_ROLES):  # a label may well be 1A
            raise FieldelmError(HEXADECIMAL)


def _without_prefixes(lines: Lines, sample: list[str]) -> tuple[Sequence[str], Sequence[str]]:
    """The lines without what a monitor or a logger put first, and the times in that."""
    if 2 * sum(split_prefix(line)[2] != line for line in sample) <= len(sample):
        return lines, ()
    stamps, _, rests = zip(*map(split_prefix, lines), strict=True)
    return rests, stamps if any(stamps) else ()


def _without_brackets(line: str) -> str:
    """Scripts print a sample or a frame as a list. A header's brackets hold its units."""
    return line if re.search(r"[\[(][^\d\W]", line) else _BRACKETS.sub("", line)


def _has_header(lines: Sequence[str], dialect: Dialect) -> bool:
    with suppress(NoTableError):
        return bool(header_of(lines, dialect)[0])
    return False


def _head(lines: Iterable[str]) -> list[Line]:
    head, size = [], 0
    for text in lines:
        head.append(read_line(text))
        if (size := size + min(len(text), 2000) + 50) > _CHARACTERS_TO_JUDGE:
            break
    return head


def _is_no_table(
    pattern: Pattern, sample: list[str], dialect: Dialect, options: ReadOptions
) -> bool:
    """Whether samples span several lines, or hold words that are no column of their own."""
    form = pattern.form
    if len(pattern.slots) > 1 or not dialect.numeric:
        return True
    alike = [other for other, *_ in map(read_line, sample) if other.width == form.width]
    has_changing_words = alike.count(form) < 0.8 * len(alike)  # such as a column of labels
    if has_changing_words or len(options.columns) == dialect.width != form.width:
        return False
    has_own_words = form.titles and not any(re.search(r"^value|_\d+$", x) for x in form.titles)
    is_split_otherwise = not form.titles and not form.tags and len(dialect.numeric) < form.width
    return bool(form.style in ("labels", "list") or has_own_words or is_split_otherwise)


def _read_log(lines: Lines, pattern: Pattern, head: list[Line]) -> Table:
    """Read the lines as they would be from a port."""
    assembler, values, firsts, stamps = Assembler(pattern), array("d"), array("q"), []
    for line in chain(head, map(read_line, islice(lines, len(head), None))):
        if record := assembler.add(line):
            values.extend(record.values)
            firsts.append(record.line)
            stamps.append(record.stamp)
    if not firsts or (len(firsts) < 2 and pattern.width < 16):
        raise NoTableError(NO_ROWS)
    numbers = np.array(values).reshape(len(firsts), -1)
    numbers[np.isinf(numbers)] = np.nan
    titles = titles_of(pattern, head[: firsts[0] - 1])
    damaged = [line for line in assembler.damaged if line > firsts[0]]
    return Table(
        with_leading_clock(titles, numbers) if titles else (),
        numbers,
        lines=np.array(firsts),
        stamps=stamps if any(stamps) else (),
        is_log=True,
        unit=pattern.form.unit,
        notes=(*skipped_lines(damaged, lines), *assembler.notes()),
    )
