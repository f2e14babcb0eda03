"""Finds a table's clock, and what it counts."""

import numpy as np

from edge.arrays import Floats
from edge.recordings.options import TIME_UNITS
from edge.recordings.tables.dates import seconds_of
from edge.recordings.tables.headers import Role
from edge.recordings.tables.sensors import columns_by_role, meanings
from edge.recordings.tables.table import Table, excerpt, number_in
from firmware_bridge.errors import FieldelmError

_SINCE_1970_S = (6e8, 4e9)  # from 1989 to 2096
# Each kind of sensor's slowest usual rate. Units are a thousand apart, so just one of them
# puts a rate between this and a thousand times this.
_SLOWEST_HZ = {Role.AXIS: 2.0, Role.PIXEL: 0.15, Role.PLAIN: 0.15}


def find_clock(
    table: Table, unit: str | None, rate_hz: float | None
) -> tuple[Floats | None, list[str]]:
    """Seconds for each row, NaN where it has none, from the clock that ticks most often."""
    columns, roles = meanings(table.names), columns_by_role(table.names)
    ticks = {index: _ticks(table, index) for index in roles.get(Role.CLOCK, ())}
    clocks = [index for index in ticks if np.isfinite(ticks[index]).any()]
    if not clocks:
        _check_unreadable(table, list(ticks))
        return None, []
    best = max(clocks, key=lambda index: (_steadiness(ticks[index]), bool(columns[index].unit)))
    if best in table.words and any(":" in word for word in table.words[best]):
        return ticks[best], []
    if given := columns[best].unit or unit:
        return ticks[best] / TIME_UNITS[given], []
    kind = next(role for role in _SLOWEST_HZ if role in roles)
    return _scaled(ticks[best], columns[best].name, kind, rate_hz)


def _ticks(table: Table, column: int) -> Floats:
    if column not in table.words:
        return table.numbers[:, column]
    words = table.words[column]
    if any(":" in word for word in words):
        return seconds_of(words)
    return np.array([number_in(word) for word in words], float)


def _check_unreadable(table: Table, clocks: list[int]) -> None:
    for column in clocks:
        for row, word in enumerate(table.words.get(column, ())):
            if ":" in word:
                raise FieldelmError(
                    f"{table.place(row)} has {excerpt(word)} in column {table.title(column)}, "
                    "which is no time that can be read. Write times as 2024-01-31 14:05:09.250."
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
    for ticks_a_second in TIME_UNITS.values():
        dated = _SINCE_1970_S[0] < known[len(known) // 2] / ticks_a_second < _SINCE_1970_S[1]
        if dated and step / ticks_a_second < (1.01 if kind is Role.AXIS else 3601):
            return ticks / ticks_a_second, []
    if not step:
        return ticks, []
    usual = "ms" if "stamp" in name and not (known % 1).any() else "s"  # as Edge Impulse has it
    counts_rows = step == 1 and not (known % 1).any()
    unit = _unit_for_rate(step, rate_hz) if rate_hz else None
    if counts_rows and not unit and (rate_hz or kind is Role.AXIS):
        return None, [f"its column {name!r} only counts the rows"]
    unit = unit or _unit_by_custom(step, name, kind)
    guess = f"its clock names no unit, and was read as {unit}; if that is wrong, give --time-unit"
    return ticks / TIME_UNITS[unit], [] if unit in (usual, "s") or rate_hz else [guess]


def _typical_step(ticks: Floats) -> float:
    """Of one row, even if several rows share each tick."""
    steps = np.abs(np.diff(ticks))
    moved = np.flatnonzero(steps)
    if not len(moved):
        return 0.0
    return float(np.median(steps[moved] / np.diff(moved, prepend=-1)))


def _unit_for_rate(step: float, rate_hz: float) -> str | None:
    fits = (unit for unit, ticks in TIME_UNITS.items() if 0.5 < ticks / step / rate_hz < 2)
    return next(fits, None)


def _unit_by_custom(step: float, name: str, kind: Role) -> str:
    if kind is not Role.AXIS and "stamp" in name and step > 1:
        return "ms"
    if name == "time" and kind is Role.PLAIN:
        return "s"  # a thermometer may well be read once a minute
    fits = (unit for unit, ticks in TIME_UNITS.items() if ticks / step >= _SLOWEST_HZ[kind])
    return next(fits, "ns")
