"""The numbers in cells and in lines without words, however a locale marks their digits."""

import csv
import math
import re
import struct
from collections.abc import Sequence
from contextlib import suppress

import msgspec
import numpy as np

from firmware_bridge.layout import Floats

SPACES = " "
SEPARATORS = ("\t", ";", "|", ",", SPACES)  # of two that fit equally, the earlier wins
BETWEEN_NUMBERS = " \t,;|[](){}\"'"
_TO_SPACES = str.maketrans(BETWEEN_NUMBERS + "_\u2212", " " * len(BETWEEN_NUMBERS) + "?-")
_NO_READING = {"", "-", "na", "n/a", "none", "null", "ovf"}
_FAILED_READ = "-99.00"  # how SparkFun's Grid-EYE library reports a pixel that it cannot read
# Groups of three that no decimal mark explains: 1,234.5 and 1.234.567 and 1 234
_GROUPED = re.compile(r"\s*[-+]?[1-9]\d{0,2}([.,' \xa0\u202f\u2019])\d{3}(\1\d{3})*([.,]\d+)?\s*")
# 1.234 or 1,234: a thousand and more, unless that mark is the decimal one
_MAYBE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}([.,])\d{3}\s*")
_HUNDREDS = re.compile(r"\s*[-+]?[1-9]\d\d\s*")
_MARKED = re.compile(r"\d(?:,|[' \xa0\u202f\u2019]\d\d)\d")
_NUMBERS_ONLY = re.compile(r"[-+\u2212\d.,;|eE\"'\u2019 \t\xa0\u202f]{3,130000}")  # csv's limit
_MAYBE_COUNTED = re.compile(r"\d+ [\d.]+(?:, ?-?[\d.]+)+\s*")  # 12 345,6,7 may be four numbers
_MAYBE_LIST = re.compile(r"\d \d|,\d+,\d+\s*$")  # as may 12;345,678,901
_GUESS = " was read as a fraction. If it is thousands, leave out such marks"
_json_numbers = msgspec.json.Decoder(list[float]).decode  # several times as fast as float()


def number_in(cell: str) -> float | None:
    """A cell's number, with either decimal mark; NaN for "no reading"; None for other text."""
    try:
        return float(cell.replace(",", ".").replace("\u2212", "-").replace("_", "?").rstrip(";"))
    except ValueError:
        if (grouped := _GROUPED.fullmatch(cell)) and (grouped[3] or "-")[0] != grouped[1]:
            return float(cell.replace(grouped[1], "").replace(",", "."))
        word = cell.strip().lower()
        spreadsheet_error = word.startswith("#") and word.endswith(("!", "?", "/a"))
        return math.nan if word in _NO_READING or spreadsheet_error else None


def is_number(cell: str) -> bool:
    """Whether a cell holds a number."""
    number = number_in(cell)
    return number is not None and not math.isnan(number)


def split_cells(line: str, separator: str) -> list[str]:
    """A line's cells."""
    if separator == SPACES:
        return line.replace(" (", "(").split()
    if '"' in line:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


class Marks:
    """Learns what 1.234 and 1,234 mean in a text, from the other numbers in it.

    A fraction such as 0.5 shows the decimal mark, as does any point between commas or spaces.
    Failing that, a whole 100 to 999 in the same column shows that the mark groups thousands.
    """

    def __init__(self) -> None:
        self.decimal = self._separator = ""  # the latest, so that a garbled line does no harm
        self.doubts: tuple[str, ...] = ()  # a note, while nothing shows what a number means
        self._fractions, self._unsure = dict[int, str](), dict[int, str]()  # each column's marks
        self._hundreds, self._grouping = set[int](), set[str]()

    def learn(self, cells: Sequence[str], separator: str) -> None:
        """Take note of one row."""
        self._separator = separator
        for at, cell in enumerate(cells):
            unsure = _MAYBE_THOUSANDS.fullmatch(cell)
            if unsure and (unsure[1] == "," or separator not in (",", SPACES)):
                self._unsure[at], self.doubts = unsure[1], self.doubts or (cell.strip() + _GUESS,)
            elif _HUNDREDS.fullmatch(cell):
                self._hundreds.add(at)
            elif cell.count(mark := max(".,", key=cell.rfind)) == 1 and is_number(cell):
                self.decimal = self._fractions[at] = mark
        self._grouping = {self._unsure[at] for at in self._hundreds & self._unsure.keys()}
        self.doubts = () if self.decimal or self._grouping else self.doubts

    def numbers_in(self, cells: list[str], columns: Sequence[int]) -> tuple[list[float], list[int]]:
        """The numbers in these columns of a row, and the columns that cannot be read."""
        if self.decimal == "." or not any("." in cells[at] for at in columns):
            with suppress(ValueError):
                return [float(cells[at]) for at in columns], []
        if not self.decimal:
            self.learn(cells, self._separator)
        found = {at: self._number_in(cells[at], at) for at in columns}
        unread = [at for at in columns if found[at] is None]
        return [math.nan if value is None else value for value in found.values()], unread

    def _number_in(self, cell: str, column: int) -> float | None:
        """None if the cell holds text, or goes against the numbers around it."""
        unsure = _MAYBE_THOUSANDS.fullmatch(cell)
        if not unsure or self._fractions.get(column, self.decimal) == (mark := unsure[1]):
            return number_in(cell)
        if column in self._fractions:
            return None
        if self.decimal or mark in self._grouping:
            return float(cell.replace(mark, ""))
        return None if mark == self._separator else number_in(cell)

    def bare_numbers(self, text: str, usual_width: int) -> list[float] | None:
        """The numbers of a line that has no words. The width of those before it settles a doubt."""
        if _FAILED_READ in text and ((count := text.count(".")) in (8, 32) or count >= 64):
            text = text.replace(_FAILED_READ, "nan")
        if self.decimal or text.count(",") >= 16:  # or else there is more to learn
            with suppress(msgspec.DecodeError):
                return _json_numbers(f"[{text.rstrip(', ')}]")
        is_plain = self.decimal == "." and not _MARKED.search(text)
        cells, separator = ([], "") if is_plain else _cells_of(text, usual_width)
        if cells:
            self.learn(cells, separator)
            values, unread = self.numbers_in(cells, range(len(cells)))
            return None if unread else values
        with suppress(ValueError):
            return list(map(float, text.replace("ovf", "nan").translate(_TO_SPACES).split()))
        return None


def _cells_of(text: str, usual_width: int) -> tuple[list[str], str]:
    """The cells and their separator, if one splits the line into nothing but numbers."""
    is_open = _MAYBE_COUNTED.fullmatch(text) and text.count(",") + 1 != usual_width
    if is_open or not _NUMBERS_ONLY.fullmatch(text):
        return [], ""
    for separator in SEPARATORS:
        cells = split_cells(text.rstrip(" \t;,|"), separator)
        least = 3 if any(map(_MAYBE_LIST.search, cells[:2])) else 2
        if len(cells) >= least and all(map(is_number, cells)):
            return cells, separator
    return [], ""


class Template:
    """Converts, all at once, lines that differ from a given one only in their digits."""

    def __init__(self, line: bytes, width: int) -> None:
        separator = next((x for x in b",\t; " if line.count(x) >= width - 1), ord(","))
        ends = {separator} if line.count(separator) >= width else {separator, ord("\n")}
        kept = {x: x for x in b"0123456789-."} | dict.fromkeys(ends, ord(","))
        self._to_json = bytes(kept.get(x, ord(" ")) for x in range(256))
        # Only between commas is a point sure to be the decimal mark.
        self._digits = b"0123456789-." if separator == ord(",") else b"0123456789-"
        self._rest, self._width = line.translate(None, self._digits) + b"\n", width

    def rows(self, lines: list[bytes]) -> Floats | None:
        """A row for each line, or None if any line is different."""
        text, count = b"\n".join([*lines, b""]), len(lines)
        if text.translate(None, self._digits) != self._rest * count or b"-99.00" in text:
            return None
        try:
            values = _json_numbers(b"[%b]" % text.translate(self._to_json).rstrip(b", "))
            rows = np.empty((count, self._width))
            struct.pack_into(f"{rows.size}d", rows.data, 0, *values)  # quicker than numpy's own
        except (msgspec.DecodeError, struct.error):
            return None
        return rows
