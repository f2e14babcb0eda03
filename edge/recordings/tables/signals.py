"""Turns a table into timed signals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge.arrays import Floats
from edge.recordings.options import ReadOptions
from edge.recordings.sidecar import SavedSensor
from edge.recordings.tables.naming import named, refuse_registers
from edge.recordings.tables.parts import Part, parts_of
from edge.recordings.tables.row_times import NO_CLOCK, RowTimes, mend, seconds_by_clock
from edge.recordings.tables.table import Table
from edge.signals.signal import Signal
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import ACCEL_CHANNELS, TEMPERATURE, UNSPECIFIED, Layout
from firmware_bridge.text.clocks import find_counter
from firmware_bridge.text.columns import meanings
from firmware_bridge.text.names import Note, Role, channel_name
from firmware_bridge.text.sensors import SensorColumns, find_sensors, rival_axes
from firmware_bridge.units import format_rate, quantity_of, unit_of_gravity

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
    """The signals of one take, or of one labelled segment of it."""

    part: Part
    signals: dict[str, Signal] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    untimed: set[str] = field(default_factory=set)


def pieces_of(table: Table, context: Context) -> list[Piece]:
    """The table's signals: one piece for each take or labelled segment in it."""
    if (saved := context.saved) and list(table.names) == saved.header:
        return [_as_saved(table, saved, context.options)]
    reader = _Reader(named(table, context.options), context)
    parts = parts_of(reader.table, reader.clock, context.segments, context.whole, reader.notes)
    pieces, first_row = list[Piece](), 0
    for part in parts:
        if pieces and not part.continues(pieces[-1].part):
            first_row = part.start  # a change of label alone does not restart the count
        pieces.append(reader.piece(part, first_row))
    pieces[0].notes[:0] = reader.notes
    return pieces


def _as_saved(table: Table, saved: SavedSensor, options: ReadOptions) -> Piece:
    """One of our own files, whose sidecar says what it holds."""
    clock, values = table.readings([0])[:, 0], table.readings(range(1, table.width))
    piece = Piece(Part(0, len(table)), notes=list(table.notes))
    if options.columns or options.time_unit:
        piece.notes.append("its sidecar names its columns, so no option did")
    if not (np.isfinite(clock).all() and (np.diff(clock) > 0).all()):
        if not (line := mend(clock, values)):
            raise FieldelmError(NO_CLOCK)
        clock, values, piece.notes = line.times, values[line.rows], piece.notes + line.notes
    layout = _with_units(saved.name, saved.layout, options, piece.notes, overrule=False)
    room = np.array(saved.room) if saved.room else None
    piece.signals[saved.name] = Signal(layout, clock, values, room)
    return piece


class _Reader:
    def __init__(self, table: Table, context: Context) -> None:
        self.table, self.options, self.notes = table, context.options, list(table.notes)
        self.sensors = self._find_sensors(context)
        self.rate_hz = self.options.rate_of(self.sensors[0].name)
        self.clock, self.arrivals, notes = seconds_by_clock(table, self.options, self.rate_hz)
        self.notes += notes
        if self.clock is None and not self.rate_hz and table.hinted_rate:
            where, self.rate_hz = table.hinted_rate
            rate = format_rate(self.rate_hz)
            self.notes.append(f"{where} gives {rate}; if that is not its rate, give --rate")
        counter = find_counter(meanings(table.names), table.numbers)
        self.counts = np.arange(len(table), dtype=np.float64)  # with room for the rows lost
        if counter is not None and (np.diff(table.numbers[:, counter]) >= 1).all():
            self.counts = table.numbers[:, counter]
        self.values = [one.checked(table.readings(one.columns)) for one in self.sensors]
        for values in self.values:
            if values.shape[1] == 768 and not context.saved:
                refuse_registers(values)

    def piece(self, part: Part, first_row: int) -> Piece:
        piece = Piece(part)
        for sensor, all_values in zip(self.sensors, self.values, strict=True):
            values = all_values[part.start : part.stop]
            line = self._row_times(sensor.name, values, piece, first_row)
            in_order = len(line.rows) == len(values) and (line.rows[1:] > line.rows[:-1]).all()
            signal = Signal(sensor.layout, line.times, values if in_order else values[line.rows])
            piece.signals[sensor.name] = signal
            piece.notes += line.notes + _unlikely_unit(signal, self.table.declared)
        return piece

    def _find_sensors(self, context: Context) -> list[SensorColumns]:
        table, options, saved = self.table, self.options, context.saved
        if not table.is_log and (rivals := rival_axes(table.names)):
            first, second = (table.names[column] for column in rivals[:2])
            raise FieldelmError(
                f"both {first!r} and {second!r} could be {channel_name(first)}. "
                "Name the columns in order with --columns, using '-' to skip one."
            )
        frame, given = saved.shape if saved else options.frame, table.declared or options.columns
        keep = {at for at in table.numeric if options.asks_for(table.names[at])}
        keep |= {at for at in table.numeric if given and table.names[at] != TEMPERATURE}
        sensors, notes = find_sensors(table.names, table.numbers, table.numeric, keep, frame)
        if options.keep_all:  # a model may know a thermometer as a sensor, or as a channel
            warm = [sensor for sensor in sensors[1:] if sensor.name == TEMPERATURE]
            keep = set(table.numeric) if warm or sensors[0].name != TEMPERATURE else keep
            sensors, notes = find_sensors(table.names, table.numbers, table.numeric, keep, frame)
            sensors += warm
        self.notes += notes + _unread_texts(table)
        if context.sensor and all(sensor.name == TEMPERATURE for sensor in sensors[1:]):
            sensors[0] = replace(sensors[0], name=context.sensor)
        if saved:
            layout = replace(sensors[0].layout, unit=saved.unit, gyro_unit=saved.gyro_unit)
            sensors[0] = replace(sensors[0], layout=layout)
        for at, one in enumerate(sensors):
            layout = _with_units(one.name, one.layout, options, self.notes, table.declared)
            sensors[at] = replace(one, layout=layout)
        if not context.sensor:
            self.notes += _unfit_options(sensors, options)
        return sensors

    def _row_times(self, sensor: str, values: Floats, piece: Piece, first_row: int) -> RowTimes:
        rows, span = np.arange(len(values)), slice(piece.part.start, piece.part.stop)
        rate_hz = self.options.rate_of(sensor) or self.rate_hz
        if self.sensors[1:] and not np.isnan(values).all():
            rows = rows[~np.isnan(values).all(axis=1)]  # not those that only another one fills
        filled = values[rows] if len(rows) < len(values) else values
        if self.clock is not None and (line := mend(self.clock[span][rows], filled, self.arrivals)):
            differs = rate_hz and line.tick and abs(line.tick * rate_hz - 1) > _RATE_TOLERANCE
            if differs and filled is values:  # a slower sensor's rate was never meant
                line.notes.append(f"the file has a clock, so --rate {rate_hz:g} was not applied")
            return RowTimes(rows[line.rows], line.times, line.notes)
        if rate_hz is None and len(rows) > 1:
            if not self.options.allow_untimed:
                why = "no clock" if self.clock is None else "a clock that hardly ticks"
                raise FieldelmError(
                    f"it has {why}, so the rate of {sensor} is open. Give its samples a second, "
                    "as in --rate 100."
                )
            piece.untimed.add(sensor)
            piece.notes += [] if self.clock is None else ["its clock hardly ticks"]
        return RowTimes(rows, (self.counts[span][rows] - self.counts[first_row]) / (rate_hz or 1.0))


def _with_units(
    sensor: str, layout: Layout, options: ReadOptions, notes: list[str], overrule: bool
) -> Layout:
    """Fill in the user's units. They ``overrule`` Edge Impulse, which guesses from a name."""
    units = {}
    for key, given in zip(("unit", "gyro_unit"), options.units_of(sensor, layout), strict=True):
        stated = getattr(layout, key)
        if given and stated not in (UNSPECIFIED, given):
            replaced = f"--unit {given} replaces the {stated} that the file states"
            kept = f"the file states {stated}, so --unit {given} was not applied"
            notes.append(replaced if overrule else kept)
        units[key] = given if given and (overrule or stated == UNSPECIFIED) else stated
    return replace(layout, unit=units["unit"], gyro_unit=units["gyro_unit"])


def _unfit_options(sensors: list[SensorColumns], options: ReadOptions) -> list[str]:
    fitting = {unit for one in sensors for unit in options.units_of(one.name, one.layout)}
    given, what = (options.unit, options.gyro_unit), sensors[0].layout.describe()
    unfit = [unit for unit in given if isinstance(unit, str) and unit not in fitting]
    notes = [f"--unit {unit} fits none of its {what}, and was not applied" for unit in unfit]
    if options.frame and not any(sensor.layout.shape for sensor in sensors):
        notes.append("no columns are the pixels of such a frame, so --frame was not applied")
    return notes


def _unread_texts(table: Table) -> list[str]:
    roles = [column.role for column in meanings(table.names)]
    unread = [at for at in table.words if roles[at] in (Role.PLAIN, Role.AXIS)]
    changing = [table.names[at] for at in unread if len(set(table.words[at]) - {""}) > 1]
    if not changing or Role.LABEL in roles:
        return []
    fix = "If one holds the labels, call it 'label' in the header or in --columns"
    return [Note("columns of text were left out", f"{', '.join(changing[:6])}. {fix}")]


def _unlikely_unit(signal: Signal, is_declared: bool) -> list[str]:
    """Edge Impulse writes m/s2 for any channel called acc, whatever the board sent."""
    layout = signal.layout
    if layout.channels[:3] != ACCEL_CHANNELS or quantity_of(layout.unit) != "acceleration":
        return []
    axes = np.nan_to_num(signal.values[:100_000, :3]).clip(-1e9, 1e9)
    gravity = float(np.linalg.norm(axes.mean(axis=0)))
    likely = unit_of_gravity(gravity, layout.unit)
    if likely in (None, layout.unit) or len(axes) < 20 or axes.std(axis=0).max() > gravity / 2:
        return []
    fix = f"give --unit {likely}" if is_declared else "correct what its header or --unit states"
    return [Note(f"its gravity looks like {likely}, not {layout.unit}", fix)]
