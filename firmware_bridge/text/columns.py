"""Gathers the columns of a table, or the numbers of a stream's records, into sensors."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import (
    MOTION_CHANNELS,
    UNSPECIFIED,
    Floats,
    Layout,
    frame_shape,
    pixel_names,
)
from firmware_bridge.text.clocks import LONGEST_STEP_S, counts_rows, rises, ticks_evenly
from firmware_bridge.text.lines import SMALLEST_FRAME
from firmware_bridge.text.names import (
    Column,
    Role,
    leading_meaning_of,
    meaning_of,
    shape_of,
    spelling_of,
    unit_text_of,
)
from firmware_bridge.units import quantity_of

MOTION, THERMAL = "accel", "thermal"
RISING = COUNTER, CLOCK = "counter", "clock"  # the titles of columns that are known by their rising
ROWS_TO_OVERRULE = 20  # in which one of three or six numbers shows that it is no axis
SOURCE = re.compile(
    r"\W*(sensor|device|source|node|address|type|imu|id)[ _]?(id|name|type)?\W*", re.I
)
_MOST_PLAIN_CHANNELS = 64
_NUMBERED = re.compile(r"(?P<prefix>\D*?)_?(?:(?P<row>\d{1,4})_?[a-z]*_?(?<=\D))?(?P<last>\d{1,6})")
_PIXEL_WORD = re.compile(r"p|px|pix|pixels?")
_THERMOMETER = re.compile(r"temp|spot|object|therm")

Titles = tuple[str, ...]
Shape = tuple[int, int]


@dataclass(frozen=True)
class SensorColumns:
    name: str
    layout: Layout
    columns: tuple[int, ...]


def titles_by_count(count: int, frame: Shape | None = None) -> Titles:
    """What so many bare numbers usually are, or nothing if they could be anything."""
    if frame and count == frame[0] * frame[1]:
        return pixel_names(count)
    if count in (3, 6):
        return MOTION_CHANNELS[:count]
    return pixel_names(count) if count > 0 and frame_shape(count) else ()


def numbered_titles(count: int) -> Titles:
    """For bare numbers whose count says nothing."""
    return tuple(f"c{index}" for index in range(count))


def layout_by_width(width: int, may_be_frame: bool = True) -> Layout:
    """What so many bare numbers are taken for, with no values to go by."""
    titles = titles_by_count(width) if may_be_frame or width <= 6 else ()
    return Layout(titles or numbered_titles(width), shape_of(titles))


def guess_titles(rows: Floats, frame: Shape | None = None) -> Titles:
    """Titles for bare numbers, by their count, once a clock or a thermistor is set apart."""
    width = rows.shape[1]
    usual = titles_by_count(width, frame)
    if width < 2 or (usual and not (width <= 6 and _leads_with_millis(rows))):
        return usual or numbered_titles(width)
    if width > SMALLEST_FRAME and (pixels := titles_by_count(width - 1, frame)):
        first, last = (_stands_out(rows[:, end], rows[:, 1:-1]) for end in (0, -1))
        if first != last:  # asked first, as over a few frames a pixel may rise by chance
            extra, side = (rows[:, 0], "first") if first else (rows[:, -1], "last")
            title = _rising_title(extra) if rises(extra) else f"the {side} number"
            return (title, *pixels) if first else (*pixels, title)
    if rises(rows[:, 0]):
        return (_rising_title(rows[:, 0]), *guess_titles(rows[:, 1:], frame))
    if titles_by_count(width - 1, frame) and rises(rows[:, -1]):
        return (*titles_by_count(width - 1, frame), _rising_title(rows[:, -1]))
    return numbered_titles(width)


def may_be_millis(rows: Floats) -> bool:
    """Whether the first of three or six numbers is so far more like a clock than an axis."""
    first = rows[:, 0]
    is_whole = ticks_evenly(first[:ROWS_TO_OVERRULE]) and not (first % 1).any()
    return is_whole and not counts_rows(first) and not ticks_evenly(rows[:ROWS_TO_OVERRULE, 1])


def _leads_with_millis(rows: Floats) -> bool:
    return len(rows) >= ROWS_TO_OVERRULE and may_be_millis(rows)


def _rising_title(values: Floats) -> str:
    return COUNTER if counts_rows(values) else CLOCK


def _stands_out(values: Floats, pixels: Floats) -> bool:
    """Whether each value is further from its frame's pixels than they are from each other."""
    low, high = np.fmin.reduce(pixels, axis=1), np.fmax.reduce(pixels, axis=1)
    with np.errstate(invalid="ignore", over="ignore"):
        return bool((np.maximum(low - values, values - high) > high - low).all())


def with_leading_clock(titles: Titles, rows: Floats) -> Titles:
    """The titles of a labelled line, on which a first number without a label may be a clock."""
    is_clock = len(titles) > 1 and titles[0].startswith("value") and rises(rows[:, 0])
    unit = unit_text_of(titles[0])
    return (f"{_rising_title(rows[:, 0])} ({unit})", *titles[1:]) if is_clock else titles


@lru_cache(maxsize=16)
def meanings(titles: Titles, frame: Shape | None = None) -> tuple[Column, ...]:
    """Each column's meaning. Only among its neighbours does a column show to be a pixel."""
    columns = [*map(leading_meaning_of, titles[:1]), *map(meaning_of, titles[1:])]
    families = defaultdict(list)
    for index, column in enumerate(columns):
        if column.role is Role.PLAIN and (numbered := _NUMBERED.fullmatch(column.name)):
            families[numbered["prefix"]].append(index)
    prefix, family = max(families.items(), key=lambda item: len(item[1]), default=("", []))
    is_alone = sum(len(other) > 4 for other in families.values()) == 1
    fits = len(family) == frame[0] * frame[1] if frame else False
    is_named = _PIXEL_WORD.fullmatch(prefix) and len(family) >= 4
    if fits or is_named or (is_alone and len(family) >= SMALLEST_FRAME):
        for index in family:
            columns[index] = replace(columns[index], role=Role.PIXEL)
    return tuple(columns)


@lru_cache(maxsize=16)
def columns_by_role(titles: Titles, frame: Shape | None = None) -> Mapping[Role, Sequence[int]]:
    roles = defaultdict(list)
    for index, column in enumerate(meanings(titles, frame)):
        roles[column.role].append(index)
    return dict(roles)


def kind_of_sensor(titles: Titles, frame: Shape | None = None) -> Role:
    """Whether the columns are mainly axes, pixels or other measurements."""
    roles = columns_by_role(titles, frame)
    return next((role for role in LONGEST_STEP_S if role in roles), Role.PLAIN)


def find_sensors(
    titles: Titles,
    rows: Floats,
    numeric: Collection[int],
    keep: Collection[int] = (),
    frame: Shape | None = None,
) -> tuple[list[SensorColumns], list[str]]:
    """The sensors, and notes on what they leave out.

    Other measurements beside axes or pixels are left out, unless they are among ``keep``.
    """
    columns, frames = meanings(titles, frame), _frames(titles, frame)
    others = set(numeric) - set(frames.columns if frames else ())
    axes = _axes(titles, others)
    measured = (Role.PLAIN, Role.AXIS, Role.COUNTER)
    spare = [i for i in sorted(others - set(axes.values())) if columns[i].role in measured]
    plain: dict[str, int] = {}
    for index in spare:
        is_wanted = index in keep or not (axes or frames) or _is_spot(titles, index)
        if is_wanted and not (columns[index].role is Role.COUNTER and _counts(rows[:, index])):
            name = plain_name(titles[index])
            plain[f"{name}_{index + 1}" if name in plain or name in axes else name] = index
    sensors = [_channels(titles, axes, plain)] if axes or plain else []
    if frames:
        sensors = [replace(one, name=MOTION if axes else "spot") for one in sensors] + [frames]
    if not sensors:
        raise FieldelmError("no column holds a sensor's values. Name them with --columns.")
    kept = set(plain.values())
    left_out = [titles[index].removesuffix(" ()") for index in spare if index not in kept]
    return sensors, _left_out(left_out) + _unknown_units(
        titles, [*axes.values(), *(frames.columns[:1] if frames else ())]
    )


def plain_name(title: str) -> str:
    """The name of a channel that is no axis or pixel."""
    column = meaning_of(title)
    return column.name if column.role is Role.PLAIN else spelling_of(title)


def rival_axes(titles: Titles) -> tuple[int, int] | None:
    """Two columns that have an equal claim to one axis."""
    columns, claims = meanings(titles), dict[str, int]()
    for index in _likeliest_axes(titles, range(len(titles))):
        if (rival := claims.setdefault(columns[index].name, index)) != index:
            return rival, index
    return None


def _counts(values: Floats) -> bool:
    """``I`` may be a current, and not an index."""
    with np.errstate(invalid="ignore", over="ignore"):
        return bool((np.diff(values) < 0).sum() < 0.2 * len(values))


def _left_out(titles: list[str]) -> list[str]:
    shown = ", ".join(titles[:6]) + (", ..." if len(titles) > 6 else "")
    return [f"numbers that are neither axes nor pixels were left out: {shown}"] if titles else []


def _unknown_units(titles: Titles, columns: list[int]) -> list[str]:
    units = {unit_text_of(titles[index]) for index in columns if not meaning_of(titles[index]).unit}
    unknown = sorted(units - {"", "-", "n/a", UNSPECIFIED})
    return (
        [f"a unit is not known, so its values are not converted: {', '.join(unknown)}"]
        if unknown
        else []
    )


def _is_spot(titles: Titles, index: int) -> bool:
    """A thermometer beside the axes, under our own header. In a vendor's it is the chip's."""
    if not _THERMOMETER.search(titles[index].lower()) or len(titles) > _MOST_PLAIN_CHANNELS:
        return False
    return {"time", "ax", "ay", "az"} <= {title.strip().lower() for title in titles}


def _likeliest_axes(titles: Titles, numeric: Collection[int]) -> list[int]:
    columns, found = meanings(titles), columns_by_role(titles).get(Role.AXIS, ())
    likeliest = []
    for kind in "ag":
        of_kind = [index for index in found if columns[index].name[0] == kind]
        least_doubt = min((columns[i].doubt for i in of_kind if i in numeric), default=None)
        likeliest += [index for index in of_kind if columns[index].doubt == least_doubt]
    return likeliest


def _axes(titles: Titles, numeric: set[int]) -> dict[str, int]:
    """Channel -> column, in the order ax to gz. None if two columns could be the same axis."""
    columns, likeliest = meanings(titles), _likeliest_axes(titles, numeric)
    axes = {columns[index].name: index for index in likeliest}
    if len(axes) < len(likeliest):
        return {}
    return {name: axes[name] for name in MOTION_CHANNELS if name in axes}


def _channels(titles: Titles, axes: dict[str, int], plain: dict[str, int]) -> SensorColumns:
    if len(plain) > _MOST_PLAIN_CHANNELS:
        raise FieldelmError(
            f"it has {len(plain):,} channels, and the limit is {_MOST_PLAIN_CHANNELS}. Put one "
            "sample on each row. For frames, name the pixels p0, p1, ... or give --columns."
        )
    gyro = [index for name, index in axes.items() if name[0] == "g"]
    main = [index for index in axes.values() if index not in gyro]
    if axes:
        unit = _shared_unit(titles, main)
    else:
        units = {meaning_of(titles[index]).unit or UNSPECIFIED for index in plain.values()}
        unit = units.pop() if len(units) == 1 else UNSPECIFIED
    layout = Layout((*axes, *plain), None, unit, _shared_unit(titles, gyro))
    warm = quantity_of(unit) == "temperature" or all(map(_THERMOMETER.search, layout.channels))
    return SensorColumns(THERMAL if warm else MOTION, layout, (*axes.values(), *plain.values()))


def _shared_unit(titles: Titles, indices: Sequence[int]) -> str:
    units = {unit: index for index in indices if (unit := meaning_of(titles[index]).unit)}
    if len(units) > 1:
        first, second, *_ = (titles[index] for index in units.values())
        raise FieldelmError(f"{first!r} and {second!r} differ in unit. Convert one of them.")
    return next(iter(units), UNSPECIFIED)


@lru_cache(maxsize=16)
def _frames(titles: Titles, frame: Shape | None) -> SensorColumns | None:
    places = {}
    for index, column in enumerate(meanings(titles, frame)):
        if column.role is Role.PIXEL and (numbered := _NUMBERED.fullmatch(column.name)):
            places[index] = int(numbered["row"] or 0), int(numbered["last"])
    if not places:
        return None
    order = tuple(sorted(places, key=places.__getitem__))
    rows, columns = ({place[side] for place in places.values()} for side in (0, 1))
    span = [max(side) - min(side) + 1 for side in (rows, columns)]
    if not len(set(places.values())) == len(order) == span[0] * span[1]:
        raise FieldelmError("its pixel columns skip or repeat a number. Mend the header.")
    is_grid = len(rows) > 1 and not frame
    shape = (len(rows), len(columns)) if is_grid else _shape(len(order), frame)
    layout = Layout(pixel_names(len(order)), shape, _shared_unit(titles, order))
    return SensorColumns(THERMAL, layout, order)


def _shape(pixels: int, frame: Shape | None) -> Shape:
    if frame and frame[0] * frame[1] != pixels:
        raise FieldelmError(
            f"its frames have {pixels:,} pixels, which --frame {frame[0]}x{frame[1]} does not fit."
        )
    if shape := frame or frame_shape(pixels):
        return shape
    raise FieldelmError(
        f"the shape of its frames of {pixels:,} pixels is open. Give --frame ROWSxCOLUMNS."
    )
