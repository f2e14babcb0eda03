"""Finds a table's clock, and what it counts."""

import numpy as np

from edge.arrays import Floats
from edge.recordings.options import TIME_UNITS
from edge.recordings.tables.dates import looks_like_times, seconds_of
from edge.recordings.tables.headers import Role
from edge.recordings.tables.sensors import columns_by_role, meanings
from edge.recordings.tables.table import Table, excerpt, number_in
from firmware_bridge.errors import FieldelmError

_SINCE_1970_S = (6e8, 4e9)  # from 1989 to 2096
_SINCE_1900_DAYS = (32_500, 72_000)  # the same years
_DAY_S = 86400
# How seldom each kind of sensor is usually read. Units are a thousand apart, so this tells them.
_LONGEST_STEP_S = {Role.AXIS: 0.5, Role.PIXEL: 15.0, Role.PLAIN: 3600.0}
_MOST_TIMELESS = 0.1  # of the rows


def find_clock(
    table: Table, unit: str | None, rate_hz: float | None
) -> tuple[Floats | None, list[str]]:
    """Seconds for each row, NaN where it has none, from the clock that ticks most often."""
    columns, roles = meanings(table.names), columns_by_role(table.names)
    ticks = {index: _ticks(table, index) for index in roles.get(Role.CLOCK, ())}
    clocks = [index for index in ticks if np.isfinite(ticks[index]).any()]
    if not clocks:
        for index in ticks:
            if looks_like_times(table.words.get(index, ())):
                _check_timeless(table, index, ticks[index])
        return None, []
    best = max(clocks, key=lambda index: (_steadiness(ticks[index]), bool(columns[index].unit)))
    _check_timeless(table, best, ticks[best])
    if looks_like_times(table.words.get(best, ())):
        return ticks[best], []
    if given := columns[best].unit or unit:
        return ticks[best] / TIME_UNITS[given], []
    kind = next(role for role in _LONGEST_STEP_S if role in roles)
    return _scaled(ticks[best], columns[best].name, kind, rate_hz)


def _ticks(table: Table, column: int) -> Floats:
    if column not in table.words:
        return table.numbers[:, column]
    words = table.words[column]
    if looks_like_times(words):
        return seconds_of(words)
    return np.array([number_in(word) for word in words], float)


def _check_timeless(table: Table, column: int, ticks: Floats) -> None:
    """A totals row or a torn line may lack a time. Many such rows mean that it was misread."""
    timeless = np.flatnonzero(~np.isfinite(ticks))
    if len(timeless) > max(2, _MOST_TIMELESS * len(ticks)):
        cell = excerpt(table.texts(column)[timeless[0]])
        fault = table.faults.get(column) or f"{table.place(timeless[0])} has {cell}"
        raise FieldelmError(
            f"{fault} in column {table.title(column)}, which is no time. Give each row its "
            "seconds, or a time such as 2024-01-31 14:05:09.250."
        )


def _steadiness(ticks: Floats) -> float:
    with np.errstate(invalid="ignore"):
        steps = np.diff(ticks)
    return round(int(max((steps > 0).sum(), (steps < 0).sum())) / max(len(steps), 1), 1)


def _scaled(
    ticks: Floats, name: str, kind: Role, rate_hz: float | None
) -> tuple[Floats | None, list[str]]:
    """Seconds from a clock whose header names no unit."""
    known = ticks[np.isfinite(ticks)]
    step = _typical_step(known)
    if unit := _unit_of_date(known[len(known) // 2], step, kind):
        return ticks / TIME_UNITS[unit], []
    if _is_spreadsheet_date(known[0], step, name):
        return (ticks - known[0]) * _DAY_S, ["its clock was read as a spreadsheet's days"]
    if rate_hz and (unit := _unit_for_rate(step, rate_hz)):
        return ticks / TIME_UNITS[unit], []
    if step == 1 and not (known % 1).any() and (rate_hz or kind is Role.AXIS):
        return None, [f"its column {name!r} only counts the rows"]
    unit = _unit_by_custom(step, "stamp" in name, kind)
    usual = unit == "s" or (unit == "ms" and "stamp" in name)
    guess = f"its clock names no unit, and was read as {unit}; if that is wrong, give --time-unit"
    return ticks / TIME_UNITS[unit], [] if usual else [guess]


def _typical_step(ticks: Floats) -> float:
    """Of one row, even if several rows share each tick."""
    steps = np.abs(np.diff(ticks))
    moved = np.flatnonzero(steps)
    if not len(moved):
        return 0.0
    return float(np.median(steps[moved] / np.diff(moved, prepend=-1)))


def _unit_of_date(ticks: float, step: float, kind: Role) -> str | None:
    """The unit in which this is a date since 1970, at a believable rate."""
    for unit, ticks_a_second in TIME_UNITS.items():
        dated = _SINCE_1970_S[0] < ticks / ticks_a_second < _SINCE_1970_S[1]
        if dated and step / ticks_a_second < 4 * _LONGEST_STEP_S[kind]:
            return unit
    return None


def _is_spreadsheet_date(ticks: float, step: float, name: str) -> bool:
    """As seconds, such a step would mean 50 kHz or more."""
    return _SINCE_1900_DAYS[0] < ticks < _SINCE_1900_DAYS[1] and (
        0 < step < (0.5 if "date" in name else 2e-5)
    )


def _unit_for_rate(step: float, rate_hz: float) -> str | None:
    fits = (unit for unit, ticks in TIME_UNITS.items() if 0.5 < step / ticks * rate_hz < 2)
    return next(fits, None)


def _unit_by_custom(step: float, stamp: bool, kind: Role) -> str:
    """``time`` leans to seconds, as we write it, and ``timestamp`` to Edge Impulse's ms."""
    if kind is Role.AXIS:
        in_seconds = step < (0.25 if stamp else 2)
    else:
        in_seconds = step < _LONGEST_STEP_S[Role.PIXEL if stamp else kind]
    finer = (unit for unit in ("ms", "us") if step / TIME_UNITS[unit] <= _LONGEST_STEP_S[kind])
    return "s" if in_seconds else next(finer, "ns")
