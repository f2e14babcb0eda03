"""Turns the records of a text stream into samples, timed by any clock or counter that it prints."""

import math
from dataclasses import replace
from operator import sub

import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import TEMPERATURE, Floats, Layout
from firmware_bridge.text import clocks, columns, names
from firmware_bridge.text.records import RESTARTED, Pattern, Record
from firmware_bridge.text.sensors import SensorColumns, check_turns, find_sensors
from firmware_bridge.units import find_unit
from firmware_bridge.wire.base import Samples

_FEWEST_RECORDS = 4
_RECORDS_TO_TRUST = 50  # a number that rises unevenly
_FALLS_TO_DOUBT = 4  # a number that was taken for a clock
_MOST_LOST = 1000  # a counter that jumps further was garbled, or has restarted


def needs_more(pattern: Pattern, records: list[Record]) -> bool:
    """Whether a number rises, but has not yet shown whether it is a clock."""
    count, width, titles = len(records), pattern.width, pattern.titles
    unsure = columns.may_be_clocks(titles) if titles else [*range(min(width, 8)), width - 1]
    has_clock = any(column.role is names.Role.CLOCK for column in columns.meanings(titles))
    if not (unsure or has_clock) or (not titles and width > 6 and columns.titles_by_count(width)):
        return False
    if count < _FEWEST_RECORDS or width > 64:
        return count < _FEWEST_RECORDS
    rows = as_rows(records)
    moves = np.ptp(rows[:, :width], axis=0) > 0
    if moves.any() and columns.split_clock(pattern.columns, rows, may_wait=True) is None:
        return True
    if titles or width in (3, 6):
        ticking = (clocks.ticks_evenly(rows[:, at], 0.6) for at in unsure)
        return count < clocks.ROWS_TO_OVERRULE and moves.sum() > 1 and any(ticking)
    for at in (at for at in unsure if clocks.rises(rows[:, at])):
        is_shown = count >= clocks.ROWS_TO_OVERRULE or (at == 0 and clocks.is_whole(rows[:, 0]))
        if not (is_shown and clocks.ticks_evenly(rows[:, at], 0.05)):
            return count < _RECORDS_TO_TRUST
    return False


class Sampler:
    """What the numbers of a pattern's records mean, judged by the first few."""

    def __init__(self, pattern: Pattern, records: list[Record]) -> None:
        rows, titles, self._width = as_rows(records), pattern.titles, pattern.width
        named = columns.complete_titles(pattern.columns, rows)
        self._notes = check_turns(named, rows)
        if not titles and names.SKIPPED in named:
            self._notes.append("numbers that rise together, as a clock's parts do, were left out")
        try:
            self._sensors, notes = find_sensors(named, rows, range(len(named)))
        except FieldelmError as error:  # the user may still name the numbers
            self._sensors, notes = [], [f"its numbers have no names, as {error}"] if titles else []
        self._notes += map(str, notes)
        self._printed = _printed_layout(pattern, self._sensors)
        self._layouts = [_layout(sensor, pattern) for sensor in self._sensors]
        own = [sensor.columns for sensor in self._sensors if sensor.name != TEMPERATURE]
        is_all = self._layouts == [self._printed] and own == [(*range(self._width),)]
        self._is_whole = is_all or not self._sensors
        meanings = columns.meanings(named)
        self._clock, _ = clocks.find_clock(meanings, rows, None, None, printed=True)
        steps = np.diff(times := clocks.read_clock(self._clock, rows), prepend=times[0])
        self._step_s, self._time, self._shift_s = float(np.median(steps)), times[:1], 0.0
        if (np.diff(times + clocks.unwrapping(times, self._step_s)) < 0).sum() > 0.05 * len(rows):
            self._clock = {}  # it may be the time that each loop took
        is_timed = any(at < self._width for at in self._clock)  # by more than a stamp
        self._counter = None if is_timed else clocks.find_counter(meanings, rows)
        self._watched = self._clock if self._counter is None else {self._counter: 1.0}
        self._is_guessed = any(pattern.columns[at] != named[at] for at in self._watched)
        self._ticks, self._falls = np.nan, 0.0
        self.doubts_clock = False  # a number that rose at first falls too often for restarts

    def counted(self, record: Record) -> Record:
        """The record, with the samples that the counter shows to be lost before it."""
        before = self._ticks
        self._ticks = sum(record.values[at] / pace for at, pace in self._watched.items())
        step = self._ticks - before
        self._falls = self._falls + 1 if step < 0 else 0.95 * self._falls
        self.doubts_clock = self._is_guessed and self._falls > _FALLS_TO_DOUBT
        if self._counter is None or not math.isfinite(step):
            return record
        if step < 0 and (top := 2 ** int(before).bit_length()) >= 256 and step + top < 16:
            step += top  # it has wrapped around
        return record._replace(lost=round(step) - 1 if 1 <= step <= _MOST_LOST else RESTARTED)

    def follow_on(self, rows: Floats) -> bool:
        """Count these rows all at once, unless their clock falls or their counter skips."""
        if self._watched:
            ticks = clocks.read_clock(self._watched, rows).tolist()
            steps = set(map(sub, ticks, [self._ticks, *ticks]))
            if not (min(steps) >= 0 if self._counter is None else steps == {1}):
                return False
            self._ticks, self._falls = ticks[-1], self._falls * 0.95 ** len(ticks)
        return True

    def samples(self, rows: Floats, notes: tuple[str, ...], lost: int = 0) -> list[Samples]:
        """Each sensor's samples. Only the first of these rows may follow a loss."""
        printed = Samples(
            rows[:, : self._width],
            self._printed,
            times=self._times(rows) if self._clock else None,
            lost=max(lost, 0),
            after_break=lost == RESTARTED,
            is_counted=self._counter is not None,
            notes=(*self._notes, *notes),
        )
        if self._is_whole:
            return [printed]
        found = []
        for sensor, layout in zip(self._sensors, self._layouts, strict=True):
            values = sensor.checked(rows.take(sensor.columns, axis=1))
            stream = sensor.name if self._sensors[1:] else ""
            if sensor.columns[0] < self._width:
                own = replace(printed, values=values, layout=layout, stream=stream, printed=printed)
                found.append(own)
            elif (read := ~np.isnan(values).all(axis=1)).any():  # a thermometer, at its own pace
                times = None if printed.times is None else printed.times[read]
                found.append(Samples(values[read], layout, stream, times))
        return found

    def _times(self, rows: Floats) -> Floats:
        read = np.concatenate([self._time, clocks.read_clock(self._clock, rows)])
        shifts = self._shift_s + clocks.unwrapping(read, self._step_s)
        self._time, self._shift_s = read[-1:], shifts[-1]
        return (read + shifts)[1:]


def as_rows(records: list[Record]) -> Floats:
    """The records' numbers, of which an infinite one is no reading."""
    rows = np.array([record.values for record in records], dtype=np.float64)
    rows[np.isinf(rows)] = np.nan
    return rows


def _layout(sensor: SensorColumns, pattern: Pattern) -> Layout | None:
    """None for bare numbers without a unit, which a model takes by their count."""
    if pattern.titles or sensor.name == TEMPERATURE:
        return sensor.layout
    unit = find_unit(pattern.form.unit or "")
    return replace(sensor.layout, unit=unit) if unit else None


def _printed_layout(pattern: Pattern, sensors: list[SensorColumns]) -> Layout | None:
    """A name for every number. None where a model may take them by their count."""
    titles = pattern.titles
    chosen = {
        at: name
        for sensor in sensors
        for at, name in zip(sensor.columns, sensor.layout.channels, strict=True)
        if at < len(titles)
        if sensor.layout.shape or names.meaning_of(titles[at]).role is names.Role.AXIS
    }
    is_one_list = len(pattern.slots) == 1 and pattern.form.style in ("list", "bare")
    is_known = not {"ax", "gx", "p0"}.isdisjoint(chosen.values())
    if not titles or (is_one_list and not is_known):
        return None
    if not sensors:
        return Layout(names.channel_names(titles))
    if sensors[0].layout.shape and len(sensors[0].columns) == len(titles):
        return sensors[0].layout
    spelt = enumerate(map(names.spelling_of, titles))
    channels = tuple(chosen.get(at, name) if is_known else name for at, name in spelt)
    return replace(sensors[0].layout, channels=channels, shape=names.shape_of(channels))
