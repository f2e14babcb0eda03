"""Turns a table into timed signals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge.arrays import Floats
from edge.recordings.options import ReadOptions
from edge.recordings.sidecar import SavedSensor
from edge.recordings.tables.clock import find_clock
from edge.recordings.tables.dates import seconds_of
from edge.recordings.tables.parts import (
    Part,
    checked_segments,
    parts_by_columns,
    without_label_changes,
)
from edge.recordings.tables.row_times import RowTimes, mend
from edge.recordings.tables.table import Table, number_in
from edge.recordings.tables.unnamed import (
    as_frames,
    guess_names,
    named_by_user,
    refuse_registers,
    without_preamble,
)
from edge.signals.signal import Signal
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import ACCEL_CHANNELS, MOTION_CHANNELS, UNSPECIFIED, Layout
from firmware_bridge.text.columns import (
    SensorColumns,
    columns_by_role,
    find_sensors,
    plain_name,
    rival_axes,
)
from firmware_bridge.text.names import Role, channel_name
from firmware_bridge.units import quantity_of, unit_of_gravity

_RATE_TOLERANCE = 0.05


@dataclass(frozen=True)
class Context:
    """What is known of a table from outside it."""

    options: ReadOptions
    sensor: str | None = None  # as its file's name has it
    saved: SavedSensor | None = None
    segments: Sequence[Part] = ()
    whole: bool = False  # a change of label does not end a piece


@dataclass
class Piece:
    part: Part
    signals: dict[str, Signal] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    untimed: set[str] = field(default_factory=set)


def pieces_of(table: Table, context: Context) -> list[Piece]:
    """The table's signals: one piece for each take or labelled segment in it."""
    reader = _Reader(table, context)
    return [reader.piece(part) for part in reader.parts()]


class _Reader:
    def __init__(self, table: Table, context: Context) -> None:
        self.context, self.options = context, context.options
        saved = context.saved
        self.as_saved = saved is not None and list(table.names) == saved.header
        self.table = table if self.as_saved else _named(table, self.options)
        self.notes = list(self.table.notes)
        self.arrivals = False
        self._counted: Part | None = None
        self._first_row = 0
        self.clock: Floats | None
        if saved and self.as_saved:
            found = [SensorColumns(saved.name, saved.layout, tuple(range(1, table.width)))]
            self.clock = table.readings([0])[:, 0]
            if self.options.columns or self.options.time_unit:
                self.notes.append("its sidecar names its columns, so no option did")
        else:
            found = self._find_sensors()
            self.clock = self._find_clock(found[0].name)
        self._found = found
        self.sensors = [replace(sensor, layout=self._with_units(sensor)) for sensor in found]
        self.values = [self.table.readings(sensor.columns) for sensor in found]
        for sensor, values in zip(found, self.values, strict=True):
            if len(sensor.columns) == 768 and not saved:
                refuse_registers(values)

    def parts(self) -> list[Part]:
        if self.as_saved:
            return [Part(0, len(self.table))]
        if self.context.segments:
            parts = checked_segments(self.context.segments, len(self.table))
            return [Part(0, len(self.table), "")] if self.context.whole else parts
        parts = parts_by_columns(self.table, self.clock is not None)
        if self.clock is not None and len(parts) > 1:  # a totals row has no time
            timed = [p for p in parts if np.isfinite(self.clock[p.start : p.stop]).any()]
            self.notes += ["rows without a time were dropped"] if timed != parts else []
            parts = timed
        return without_label_changes(parts) if self.context.whole else parts

    def piece(self, part: Part) -> Piece:
        piece, self.notes = Piece(part, notes=self.notes), []  # the file's notes, once
        for sensor, all_values in zip(self.sensors, self.values, strict=True):
            values = all_values[part.start : part.stop]
            line = self._timeline(sensor.name, values, piece)
            in_order = len(line.rows) == len(values) and (line.rows[1:] > line.rows[:-1]).all()
            signal = Signal(sensor.layout, line.times, values if in_order else values[line.rows])
            piece.signals[sensor.name] = signal
            piece.notes += line.notes + _unlikely_unit(signal)
        return piece

    def _find_sensors(self) -> list[SensorColumns]:
        table, saved = self.table, self.context.saved
        frame = saved.shape if saved else self.options.frame
        if not table.is_log and (rivals := rival_axes(table.names)):
            first, second = (table.names[column] for column in rivals)
            raise FieldelmError(
                f"both {first!r} and {second!r} could be {channel_name(first)}. "
                "Name the columns in order with --columns, using '-' to skip one."
            )
        keeps_all = table.declared or self.options.columns or self.options.keep_all
        keep = {c for c in table.numeric if keeps_all or self._is_asked_for(table.names[c])}
        sensors, notes = find_sensors(table.names, table.numbers, table.numeric, keep, frame)
        self.notes += notes
        if self.options.frame and not self.context.sensor and not sensors[-1].layout.shape:
            self.notes.append(
                "no columns are the pixels of such a frame, so --frame was not applied"
            )
        if texts := _changing_texts(table):
            self.notes.append(
                f"columns of text were left out: {', '.join(texts[:6])}. If one holds the labels, "
                "call it 'label' in the header or in --columns"
            )
        if len(sensors) == 1 and self.context.sensor:
            return [replace(sensors[0], name=self.context.sensor)]
        return sensors

    def _is_asked_for(self, title: str) -> bool:
        return bool(self.options.keep) and plain_name(title) in self.options.keep

    def _find_clock(self, sensor: str) -> Floats | None:
        if self.table.rate_hz:
            return np.arange(len(self.table)) / self.table.rate_hz
        clock, notes = find_clock(self.table, self.options, sensor)
        self.notes += notes
        if clock is None and (stamps := self.table.stamps):
            if any(map(str.isdigit, stamps)):
                return np.array([float(x) / 1000 if x.isdigit() else np.nan for x in stamps])
            self.arrivals = True
            return seconds_of(stamps)
        return clock

    def _with_units(self, sensor: SensorColumns) -> Layout:
        layout, saved = sensor.layout, self.context.saved
        if saved:
            layout = replace(layout, unit=saved.unit, gyro_unit=saved.gyro_unit)
        kinds = {name[0] for name in MOTION_CHANNELS if name in layout.channels[:9]}
        given = self.options.unit_of(sensor.name, motion=bool(kinds), frames=bool(layout.shape))
        given_gyro = self.options.gyro_unit if "g" in kinds else None
        if given == UNSPECIFIED and isinstance(self.options.unit, str) and len(self._found) == 1:
            self.notes += [] if self.context.sensor else [_unfit(self.options.unit, sensor)]
        if self.options.gyro_unit and not given_gyro and not (self.context.sensor or layout.shape):
            self.notes.append(_unfit(self.options.gyro_unit, sensor))
        unit = self._unit(layout.unit, given)
        gyro_unit = self._unit(layout.gyro_unit, given_gyro or UNSPECIFIED)
        return replace(layout, unit=unit, gyro_unit=gyro_unit)

    def _unit(self, stated: str, given: str) -> str:
        if stated == UNSPECIFIED:
            return given
        if given in (UNSPECIFIED, stated):
            return stated
        if self.table.declared:  # Edge Impulse guesses a unit from the channel's name
            self.notes.append(f"--unit {given} replaces the {stated} that the file states")
            return given
        self.notes.append(f"the file states {stated}, so --unit {given} was not applied")
        return stated

    def _timeline(self, sensor: str, values: Floats, piece: Piece) -> RowTimes:
        part, rate_hz = piece.part, self.options.rate_of(sensor)
        rows = np.arange(len(values))
        if self.clock is not None:
            clock = self.clock[part.start : part.stop]
            if len(self.sensors) > 1 and not np.isnan(values).all():
                rows = rows[~np.isnan(values).all(axis=1)]  # rows that only the other one fills
            if self.as_saved and np.isfinite(clock).all() and (np.diff(clock) > 0).all():
                return RowTimes(rows, clock)
            if len(rows) < len(values):
                clock, values = clock[rows], values[rows]
            if line := mend(clock, values, self.arrivals):
                return RowTimes(rows[line.rows], line.times, line.notes + _overruled(line, rate_hz))
        if rate_hz is None and len(rows) > 1:
            if not self.options.allow_untimed:
                why = "no clock" if self.clock is None else "a clock that hardly ticks"
                raise FieldelmError(
                    f"it has {why}, so the rate of {sensor} is open. Give its samples a second, "
                    "as in --rate 100."
                )
            piece.untimed.add(sensor)
        before, self._counted = self._counted, part
        if before is None or (before.group, before.take) != (part.group, part.take):
            self._first_row = part.start  # a change of label alone does not restart the count
        return RowTimes(rows, (part.start - self._first_row + rows) / (rate_hz or 1.0))


def _named(table: Table, options: ReadOptions) -> Table:
    table = without_preamble(table)
    if options.columns:
        table = named_by_user(table, options.columns)
    elif not table.names:
        table = guess_names(as_frames(table, options.frame), options)
    return _without_marks(table)


def _without_marks(table: Table) -> Table:
    """Some loggers mark an event on a row of its own, which holds a word and no reading."""
    roles = columns_by_role(table.names)
    marked = [
        c for c in (*roles.get(Role.PLAIN, ()), *roles.get(Role.SKIPPED, ())) if c in table.words
    ]
    measured = [c for c in table.numeric if c not in roles.get(Role.CLOCK, ())]
    if not marked or not measured:
        return table
    rows = np.flatnonzero(np.isnan(table.numbers[:, measured[0]]))
    rows = rows[np.isnan(table.numbers[rows][:, measured]).all(axis=1)]
    marks = [row for row in rows if any(number_in(table.words[c][row]) is None for c in marked)]
    if not marks:
        return table
    note = f"rows that hold a word and no reading were dropped: {len(marks):,}"
    kept = table.select(np.delete(np.arange(len(table)), marks))
    return replace(kept, notes=(*table.notes, note))


def _unfit(unit: str, sensor: SensorColumns) -> str:
    return f"--unit {unit} fits none of its {sensor.layout.describe()}, and was not applied"


def _changing_texts(table: Table) -> list[str]:
    roles = columns_by_role(table.names)
    unread = [] if Role.LABEL in roles else [*roles.get(Role.PLAIN, ()), *roles.get(Role.AXIS, ())]
    return [table.names[c] for c in unread if len(set(table.words.get(c, ())) - {""}) > 1]


def _unlikely_unit(signal: Signal) -> list[str]:
    """Edge Impulse writes m/s2 for any channel called acc, whatever the board sent."""
    layout = signal.layout
    if layout.channels[:3] != ACCEL_CHANNELS or quantity_of(layout.unit) != "acceleration":
        return []
    axes = np.nan_to_num(signal.values[:100_000, :3]).clip(-1e9, 1e9)
    gravity = float(np.linalg.norm(axes.mean(axis=0)))
    likely = unit_of_gravity(gravity)
    if likely in (None, layout.unit) or len(axes) < 20 or axes.std(axis=0).max() > gravity / 2:
        return []
    return [f"its gravity looks like {likely}, not {layout.unit}: mend its header, or give --unit"]


def _overruled(line: RowTimes, rate_hz: float | None) -> list[str]:
    if rate_hz and line.tick and abs(line.tick * rate_hz - 1) > _RATE_TOLERANCE:
        return [f"the file has a clock, so --rate {rate_hz:g} was not applied"]
    return []
