"""The table in a text file, be it CSV or a log saved from a serial monitor."""

import csv
import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice, pairwise, takewhile

import numpy as np

from edge.recordings.entries import refusing
from edge.recordings.options import ReadOptions
from edge.recordings.tables import delimited
from edge.recordings.tables.table import MAX_COLUMNS, NO_ROWS, NoTableError, Table, left_out
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.lines import NUL_AS_LINE_END, Form, Line, read_line, split_prefix
from firmware_bridge.text.names import STAMP, sensor_of
from firmware_bridge.text.numbers import Marks
from firmware_bridge.text.records import HEXADECIMAL, Assembler, Pattern, find_pattern

_LABELLED_NUMBER = re.compile(r"(?<![\w:])[A-Za-z_]\w*[)\]\"']? ?[:=]\s*[-+\[]?\.?\d")
_LIST = re.compile(r"[\[(] ?(?:-?\d[\d.e-]*+[, ]++){2}")
_BRACKETS = re.compile(r"\"?[\[(]|[\])]\"?")
_BRACKETED_WORD = re.compile(r"[\[(][^\d\W]")
_ACCOUNTING = re.compile(r'(?<![^,;\t])"?(?:\(\d+(?:\.\d+)?\)|\d[\d.]*-)"?(?![^,;\t])')
_CONTROL = re.compile(r"(?<![\r\n])[\x01-\x08\x0e-\x1a](?![\r\n])")  # some wrap a line in them
_SAMPLED_RUNS = 8
_CHARACTERS_TO_JUDGE = 200_000
_MOST_CONTROL = 0.04  # of the characters; in random bytes it is twice that


class Lines(Sequence[str]):
    """A text's lines, cut out when they are wanted: a list would take three times the memory."""

    def __init__(self, text: str) -> None:
        if "\0" in text:  # a power cut leaves them too
            text = re.sub(NUL_AS_LINE_END, "\n", text).replace("\0", "")
        for end in ("\r\r\n", "\r\n", "\r"):  # Python on Windows ends CSV rows with the first
            text = text.replace(end, "\n")
        self._text = text = text.rstrip("\n")
        ends = np.flatnonzero(np.frombuffer(text.encode("ascii", "replace"), np.uint8) == ord("\n"))
        self._ends = np.r_[-1, ends, len(text)]

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __iter__(self) -> Iterator[str]:
        return (self._text[end + 1 : stop] for end, stop in pairwise(self._ends.data))

    def __getitem__(self, row: int) -> str:  # type: ignore[override]  # it takes no slices
        return self._text[self._ends[row] + 1 : self._ends[row + 1]]


def table_in_text(text: str, options: ReadOptions) -> Table:
    """The table in a text, however it was saved or printed."""
    start = text[:_CHARACTERS_TO_JUDGE].replace("\0", "")
    if len(_CONTROL.findall(start)) > max(16, _MOST_CONTROL * len(start)):
        raise NoTableError(
            "it is a binary file. Save it as CSV, JSON or CBOR, or as WAV, MAT, NPY or NPZ."
        )
    lines = Lines(text)
    sample = _sample_of(lines)
    for line in (*islice(lines, 20), *sample):
        if max(len(line) // 30, *map(line.count, ",;|\t ")) >= MAX_COLUMNS:
            raise FieldelmError(f"a line has over {MAX_COLUMNS:,} values. Put each row on one.")
        if cell := _ACCOUNTING.search(line):
            raise FieldelmError(f"it has {cell[0]} in a cell. Write a negative number as -1.5.")
    with refusing((csv.Error,), "a quoted cell cannot be read", "Mend its quotes."):
        return delimited.read_plain_csv(lines) or _table_in(lines, sample, options)


def _sample_of(lines: Sequence[str]) -> list[str]:
    """Runs of three lines from all over a file, so that a repeating pattern cannot hide."""
    rows: set[int] = set()
    for start in np.linspace(0, max(len(lines) - 3, 0), _SAMPLED_RUNS).astype(int).tolist():
        rows.update(islice((at for at in range(start, len(lines)) if lines[at].strip(" \t,;")), 3))
    return [lines[row] for row in sorted(rows)]


def _table_in(lines: Lines, sample: list[str], options: ReadOptions) -> Table:
    rows: Sequence[str] = lines
    stamps: Sequence[float] = ()
    if 2 * sum(split_prefix(line)[2] != line for line in sample) > len(sample):
        stamps, _, rows = zip(*map(split_prefix, lines), strict=True)
    if any(map(_LIST.search, sample)):  # a header's brackets hold its units, and stay
        rows = [row if _BRACKETED_WORD.search(row) else _BRACKETS.sub("", row) for row in rows]
    plain = sample if rows is lines else _sample_of(rows)
    dialect = delimited.find_dialect(plain)
    is_labelled = 2 * len(_LABELLED_NUMBER.findall("\n".join(plain))) >= dialect.numbers_seen
    names, start = ((), 0) if is_labelled else delimited.header_of(rows, dialect)
    forms = [read_line(line, Marks()).form for line in sample]
    if not names or any(map(_LABELLED_NUMBER.match, islice(rows, 50, 2000))):
        marks = Marks() if is_labelled else dialect.marks
        for line in chain(sample, takewhile(lambda _: marks.doubts, lines)):
            read_line(line, marks)  # so that 1,234 means the same from the first line on
        parsed = (read_line(line, marks) for line in lines)
        length = 50 + min(max(map(len, sample), default=0), 2000)
        head = list(islice(parsed, _CHARACTERS_TO_JUDGE // length))
        pattern, given = find_pattern(head, ended=True, frame=options.frame), len(options.columns)
        is_log = pattern and not names and _is_log(pattern, forms, dialect, given)
        if pattern and (is_labelled or is_log or pattern.thermometer):
            return _read_log(lines, pattern, chain(head, parsed)).noting(*marks.doubts)
        if is_labelled:
            raise NoTableError(NO_ROWS)
    is_hexadecimal = 4 * sum(form.style == "hexadecimal" for form in forms) > len(forms)
    if is_hexadecimal and not delimited.part_columns(names):  # a label may well be 1A
        raise FieldelmError(HEXADECIMAL)
    table = delimited.read_delimited(rows, dialect, names, start)
    if np.isfinite(stamps).any() and table.lines is not None:
        return replace(table, extra=Table((STAMP,), np.array(stamps)[table.lines - 1, None]))
    return table


def _is_log(pattern: Pattern, forms: list[Form], dialect: delimited.Dialect, given: int) -> bool:
    """Whether samples span several lines, or hold words that are no column of their own."""
    form = pattern.form
    if len(pattern.slots) > 1 or not dialect.numeric or (pattern.is_stamped and Form(0) in forms):
        return True
    alike = [other for other in forms if other.width == form.width]
    has_changing_words = alike.count(form) < 0.8 * len(alike)  # such as a column of labels
    if has_changing_words or given == dialect.width != form.width:
        return False
    has_own_words = form.titles and not any(re.search(r"^value|_\d+$", x) for x in form.titles)
    is_bare, spare = not (form.titles or form.tags), len(dialect.numeric) - form.width
    is_split_otherwise = is_bare and (spare if pattern.is_stamped else spare < 0)
    return bool(form.style in ("labels", "list") or has_own_words or is_split_otherwise)


def _read_log(lines: Lines, pattern: Pattern, parsed: Iterable[Line]) -> Table:
    """Read the lines as they would be from a port."""
    assembler, values, firsts = Assembler(pattern), array("d"), array("q")
    rivals = []  # lines that could as well be samples, and are no other sensor's
    for number, line in enumerate(parsed, 1):
        if record := assembler.add(line):
            values.extend(record.values)
            firsts.append(record.line)
        elif assembler.is_stray and line.form.width >= max(3, pattern.form.width / 2):
            is_other = sensor_of(" ".join(line.form.titles[:3])) == "other"
            rivals += [] if is_other or line.form.style == "hexadecimal" else [number]
    if not firsts or (len(firsts) < 2 and pattern.width < 16):
        raise NoTableError(NO_ROWS)
    numbers = np.array(values).reshape(len(firsts), -1)
    own, extra = np.hsplit(np.where(np.isinf(numbers), np.nan, numbers), [pattern.width])
    skipped = sorted({*rivals, *(line for line in assembler.damaged if line > firsts[0])})
    notes = *left_out(skipped, lines, len(values), "samples"), *assembler.notes()
    table = Table(pattern.titles, own, lines=np.array(firsts), is_log=True, unit=pattern.form.unit)
    return replace(table, extra=Table(pattern.columns[pattern.width :], extra), notes=notes)
