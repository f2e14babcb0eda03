"""Finds a table's clock, and what it counts."""

import numpy as np

from edge.arrays import Floats
from edge.recordings.options import ReadOptions
from edge.recordings.tables.dates import looks_like_times, seconds_of
from edge.recordings.tables.table import Table, number_in
from firmware_bridge.errors import FieldelmError
from firmware_bridge.text.clocks import guess_ticks_a_second
from firmware_bridge.text.columns import columns_by_role, kind_of_sensor, meanings
from firmware_bridge.text.names import Role
from firmware_bridge.text.records import excerpt
from firmware_bridge.units import TIME_UNITS

_MOST_TIMELESS = 0.1  # of the rows


def find_clock(table: Table, options: ReadOptions, sensor: str) -> tuple[Floats | None, list[str]]:
    """Seconds for each row, NaN where it has none, from the clock that ticks most often."""
    columns, roles = meanings(table.names), columns_by_role(table.names)
    ticks = {index: _ticks(table, index) for index in roles.get(Role.CLOCK, ())}
    clocks = [index for index in ticks if np.isfinite(ticks[index]).any()]
    if not clocks:
        for index in ticks:
            if looks_like_times(table.words.get(index, ())):
                _check_timeless(table, index, ticks[index])
        return None, _unapplied(options.time_unit, "the file has no clock")
    best = max(clocks, key=lambda index: (_steadiness(ticks[index]), bool(columns[index].unit)))
    _check_timeless(table, best, ticks[best])
    given, stated = options.time_unit, columns[best].unit
    if looks_like_times(table.words.get(best, ())):
        return ticks[best], _unapplied(given, "its clock is written out")
    if unit := stated or given:
        notes = _unapplied(given, f"its clock states {unit}") if given != unit else []
        return ticks[best] / TIME_UNITS[unit], notes
    kind, rate_hz = kind_of_sensor(table.names, options.frame), options.rate_of(sensor)
    pace, notes = guess_ticks_a_second(ticks[best], columns[best], kind, rate_hz, table.is_log)
    return None if pace is None else ticks[best] / pace, notes


def _unapplied(unit: str | None, why: str) -> list[str]:
    return [f"{why}, so --time-unit {unit} was not applied"] if unit else []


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
