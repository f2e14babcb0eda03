"""What the columns of a table or a stream are, by their neighbours and by their values."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from firmware_bridge.layout import MOTION_CHANNELS, Floats, Layout, frame_shape, pixel_names
from firmware_bridge.text import clocks, names
from firmware_bridge.text.lines import SMALLEST_FRAME
from firmware_bridge.text.names import CLOCK, COUNTER, MEASURED, Column, Role, unit_text_of
from firmware_bridge.units import find_time_unit

SOURCE = re.compile(
    r"\W*(sensor|device|source|node|address|type|imu|id)[ _]?(id|name|type)?\W*", re.I
)
_TIMED = (Role.CLOCK, Role.CALENDAR)
UNNAMED = "?"  # the title of a bare number
_FEW = 16  # numbers on a line; more are a frame or a take
NUMBERED = re.compile(r"(?P<prefix>\D*?)_?(?:(?P<row>\d{1,4})_?[a-z]*_?(?<=\D))?(?P<last>\d{1,6})")
_PIXEL_WORD = re.compile(r"p|px|pix|pixels?")

Titles = tuple[str, ...]
Shape = tuple[int, int]


def titles_by_count(count: int, frame: Shape | None = None) -> Titles:
    """What so many bare numbers usually are, or nothing if they could be anything."""
    if frame and count == frame[0] * frame[1]:
        return pixel_names(count)
    if count in (3, 6):
        return MOTION_CHANNELS[:count]
    return pixel_names(count) if count > 0 and frame_shape(count) else ()


def numbered_titles(count: int) -> Titles:
    """Titles for bare numbers whose count says nothing."""
    return tuple(f"c{index}" for index in range(count))


def layout_by_width(width: int, may_be_frame: bool = True) -> Layout:
    """What so many bare numbers are taken for, with no values to go by."""
    titles = titles_by_count(width) if may_be_frame or width <= 6 else ()
    return Layout(titles or numbered_titles(width), names.shape_of(titles))


def complete_titles(
    titles: Titles, rows: Floats, frame: Shape | None = None, keep: Collection[int] = ()
) -> Titles:
    """The titles, with one for each bare number, and a new one for each clock or counter."""
    columns, found = meanings(titles), list(titles)
    unsure = [at for at in may_be_clocks(titles) if at not in keep and titles[at] != UNNAMED]
    in_seconds = [at for at in unsure if unit_text_of(titles[at]) and clocks.rises(rows[:, at])]
    for at in in_seconds + _ticking(rows, {at: columns[at].role is Role.AXIS for at in unsure}):
        is_index = columns[at].role is Role.COUNTER and clocks.is_whole(rows[:, at])
        if not is_index or clocks.is_date(rows[0, at]):
            found[at] = names.with_unit(_rising_title(rows[:, at]), unit_text_of(titles[at]))
    for at, title in (split_clock(titles, rows, frame) or {}).items():
        is_epoch = title == "second" and not columns[at].unit and clocks.is_date(rows[0, at])
        if at not in keep and (columns[at].role not in _TIMED or is_epoch):
            found[at] = title
    bare = [at for at, title in enumerate(found) if title == UNNAMED]
    for at, title in zip(bare, _guess_titles(rows[:, bare], frame), strict=True):
        found[at] = title
    is_empty = all(one.role not in (*MEASURED, Role.PIXEL) for one in meanings(tuple(found)))
    return titles if is_empty and UNNAMED not in titles else tuple(found)


def split_clock(
    titles: Titles, rows: Floats, frame: Shape | None = None, may_wait: bool = False
) -> dict[int, str] | None:
    """``clocks.split_clock``, of the columns whose titles allow it. A stamp counts as the first."""
    is_frame = (bare := titles.count(UNNAMED)) >= _FEW and titles_by_count(bare, frame)
    unsure, shift = [] if is_frame else may_be_clocks(titles), int(names.STAMP in titles)
    roles = enumerate(column.role for column in meanings(titles))
    may_be = [role in _TIMED or (at in unsure and role is not Role.AXIS) for at, role in roles]
    split = clocks.split_clock(np.roll(np.where(may_be, rows, np.nan), shift, axis=1), may_wait)
    return split and {(at - shift) % len(titles): title for at, title in split.items()}


def _guess_titles(rows: Floats, frame: Shape | None) -> Titles:
    """Titles for bare numbers, by their count, once clocks and a thermistor are set apart."""
    last = rows.shape[1] - 1
    if last > 0 and (dates := clocks.count_date_columns(rows[:, :2])):
        dates = 1 if titles_by_count(last, frame) else min(dates, last)  # an axis may be at rest
        return (*("day",) * dates, *_guess_titles(rows[:, dates:], frame))
    usual, rest_fits = titles_by_count(last + 1, frame), titles_by_count(last, frame)
    if last < 1 or (usual and last + 1 >= _FEW):
        return usual or numbered_titles(last + 1)
    if last >= _FEW and rest_fits:  # asked first, as over a few frames a pixel may rise by chance
        ends = [at for at in (0, last) if _stands_out(rows[:, at], rows[:, 1:-1])]
        if len(ends) == 1 and not clocks.rises(rows[:, ends[0]]):
            return (*rest_fits, "the last number") if ends[0] else ("the first number", *rest_fits)
    ticking = _ticking(rows, dict.fromkeys(range(last + 1) if last < _FEW else (), True))
    if not usual:  # then less evidence will do
        ticking += [at for at in ((0, last) if rest_fits else (0,)) if clocks.rises(rows[:, at])]
    if not ticking:
        return usual or numbered_titles(last + 1)
    others = _guess_titles(np.delete(rows, at := ticking[0], axis=1), frame)
    return (*others[:at], _rising_title(rows[:, at]), *others[at:])


@lru_cache(maxsize=16)
def may_be_clocks(titles: Titles) -> list[int]:
    """The columns whose titles leave open that they are clocks: none with a unit of its own."""
    unsure = []
    for at, (title, column) in enumerate(zip(titles, meanings(titles), strict=True)):
        if column.role in (*MEASURED, Role.SKIPPED) and find_time_unit(unit_text_of(title) or "s"):
            is_named = names.is_thermometer(title) or names.sensor_of(title) == "other"
            unsure += [] if is_named else [at]
    return unsure if len(unsure) <= 4 * _FEW else unsure[: 3 * _FEW] + unsure[-_FEW:]


def _ticking(rows: Floats, may_be_axis: Mapping[int, bool]) -> list[int]:
    """Those of these columns that are clocks. An axis is one only if others move as axes do."""
    found = [at for at in may_be_axis if clocks.is_clock(rows[:, at], may_be_axis[at])]
    others = np.delete(rows, found, axis=1) if found else rows[:1]
    return [at for at in found if not may_be_axis[at] or (others[1:] < others[:-1]).any()]


def _rising_title(values: Floats) -> str:
    return COUNTER if clocks.counts_rows(values) else CLOCK


def _stands_out(values: Floats, pixels: Floats) -> bool:
    """Whether each value is further from its frame's pixels than they are from each other."""
    low, high = np.fmin.reduce(pixels, axis=1), np.fmax.reduce(pixels, axis=1)
    return bool((np.maximum(low - values, values - high) > high - low).all())


@lru_cache(maxsize=16)
def meanings(titles: Titles, frame: Shape | None = None) -> tuple[Column, ...]:
    """Each column's meaning. Only among its neighbours does a column show to be a pixel."""
    columns = list(map(names.meaning_of, titles))
    for axis, index in _lone_triple(columns).items():
        columns[index] = Column(Role.AXIS, f"a{axis}")
    families = defaultdict(list)
    for index, column in enumerate(columns):
        if column.role is Role.PLAIN and (numbered := NUMBERED.fullmatch(column.name)):
            families[numbered["prefix"]].append(index)
    prefix, family = max(families.items(), key=lambda item: len(item[1]), default=("", []))
    is_alone = sum(len(other) > 4 for other in families.values()) == 1
    fits = len(family) == frame[0] * frame[1] if frame else False
    is_named = _PIXEL_WORD.fullmatch(prefix) and len(family) >= 4
    if fits or is_named or (is_alone and len(family) >= SMALLEST_FRAME):
        for index in family:
            columns[index] = replace(columns[index], role=Role.PIXEL)
    return tuple(columns)


def _lone_triple(columns: list[Column]) -> dict[str, int]:
    """The only x, y and z are the accelerometer's, unless their words or unit say otherwise."""
    triples: dict[str, dict[str, int]] = defaultdict(dict)
    for at, column in enumerate(columns[: 4 * _FEW]):
        for axis in re.finditer(r"(?<![a-z])a?([xyz])(?![a-z])", column.name):
            triples[column.name[: axis.start()] + column.name[axis.end() :]][axis[1]] = at
    stems = [stem for stem, axes in triples.items() if len(axes) == 3]
    if len(stems) != 1 or any(column.role is Role.AXIS for column in columns):
        return {}
    words = stems[0].replace("_", " ")
    is_other = names.sensor_of(words) == "other" or re.search(" (mm|cm|ut|deg|rms|mean)$", words)
    return {} if is_other else triples[stems[0]]
