"""Tells a header from the rest of what stands above rows of numbers."""

import re
from collections.abc import Callable, Sequence

from firmware_bridge.text.names import Role, is_known, meaning_of, with_unit
from firmware_bridge.units import find_time_unit, find_unit

_COMMENT = re.compile(r"\s*(?:[#%]+|//+|;(?=[^;]*$))\s*")
_INTRODUCTION = re.compile(r'^[";\s]*(?:headers?|columns?|fields|format|data)"? *[:=,;\t] *', re.I)
_NUMBER = re.compile(r"[-+]?[\d.,]+|\d[\d.:/]+")
_REMARK = re.compile(
    r"[:=] ?\w| \d+ [a-z]|!|\.\.|\b(?:ready|ok|init\w*|start\w*|found|done|wait\w*"
    r"|calibrat(?:ing|ed)|connected|version|v\d+\.\d)\b",
    re.IGNORECASE,
)


def split_header(text: str) -> list[str]:
    """A line's cells, by whichever separator it has."""
    return re.split(r"[,;|\t]" if re.search(r"[,;|\t]", text) else r" +(?![(\[])", text.strip())


def find_header(
    above: Sequence[str], least: int, width: int, split: Callable[[str], list[str]] = split_header
) -> tuple[tuple[str, ...], int]:
    """The titles of rows of ``width`` cells, and how many lines stand above the first row.

    No titles if no line is a header. A header names at least ``least`` columns, and may name more
    than ``width``, as some loggers leave off the empty cells that end a row.
    """
    fitting = {at: _cells(text, least, width, split) for at, text in enumerate(above)}
    headers = [at for at, cells in fitting.items() if cells and _is_header(cells, above[at])]
    if not headers:
        return (), len(above)
    known = {at: len(set(filter(is_known, fitting[at]))) for at in headers}
    at = max(headers, key=lambda at: (known[at], not _are_units(fitting[at]), at))
    titles, below = fitting[at], fitting.get(at + 1, [])
    if len(below) == len(titles) and _are_units(below):
        units = (unit.strip("()[]") for unit in below)
        return tuple(map(with_unit, titles, units)), at + 2
    return tuple(titles), at + 1


def titles_above(above: Sequence[str], width: int, is_stamped: bool) -> tuple[str, ...]:
    """The titles that a header gives to the numbers on a line."""
    for written in (2, 1) if is_stamped else ():  # a date and a time have titles, but no numbers
        titles = find_header(above, width + written, width + written)[0]
        times = [at for at, title in enumerate(titles) if meaning_of(title).role is Role.CLOCK]
        if len(times) >= written:
            return tuple(x for at, x in enumerate(titles) if at not in times[:written])[:width]
    return find_header(above, width, width)[0][:width]


def numbers_columns(cells: Sequence[str]) -> bool:
    """Whether these cells number their columns 0, 1, 2, as pandas does."""
    numbers = [cell.strip() for cell in cells if _NUMBER.fullmatch(cell.strip())]
    start = int(len(numbers) >= 16 and numbers[0] == "1")
    return len(numbers) > 2 and numbers == [str(start + n) for n in range(len(numbers))]


def _cells(text: str, least: int, width: int, split: Callable[[str], list[str]]) -> list[str]:
    """A line's cells, if there are as many as a header would have."""
    text = text[comment.end() :] if (comment := _COMMENT.match(text)) else text
    readings = [text, _INTRODUCTION.sub("", text)]
    for line in reversed(readings) if comment else readings:  # "data" may also name a column
        cells = [cell.strip() for cell in split(line)]
        while len(cells) > width and not cells[-1]:
            cells.pop()
        are_optional = all(meaning_of(cell).role is Role.PLAIN for cell in cells[width:][:9])
        is_named = sum(map(is_known, cells[:9])) > 1 or cells[width:] == ["Comment"]
        may_be_longer = are_optional and is_named and not _INTRODUCTION.match(line)
        if least <= len(cells) <= width or (len(cells) > width and may_be_longer):
            cells[0] = _INTRODUCTION.sub("", cells[0])
            return cells + [""] * (width - len(cells))
    return []


def _is_header(cells: list[str], text: str) -> bool:
    """A banner may have as many commas as a row, so it takes known names, or no sign of prose."""
    if any(_NUMBER.fullmatch(cell) for cell in cells):
        return len(cells) >= 16 and numbers_columns(cells)
    names = list(filter(None, cells))
    known = sum(map(is_known, names))
    if len(names) > 1 and not re.search(r"[,;|\t]", text):  # any sentence splits into words
        return 2 * known > len(names)
    if 2 * len(names) <= len(cells):
        return False
    phrases = {name for name in names if re.search(r"\w [^\W_]", name.partition("(")[0])}
    plain = [name for name in names if name not in phrases and not _REMARK.search(name)]
    is_sentence = ", " in text and names[0][0].isupper() and any(x[0].islower() for x in phrases)
    is_prose = is_sentence or (phrases and _COMMENT.match(text)) or any(map(_REMARK.search, names))
    return known > 2 or any(map(is_known, plain)) or not is_prose


def _are_units(cells: list[str]) -> bool:
    bare = [cell.strip(" ()[]") for cell in cells]
    known = sum(bool(find_unit(cell) or find_time_unit(cell)) for cell in bare)
    return known > 0 and not any(meaning_of(cell).role is Role.AXIS for cell in bare)
