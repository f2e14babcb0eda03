"""Turns a table into timed signals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise

import numpy as np

from edge.recordings.options import ReadOptions
from edge.recordings.sidecar import SavedSensor
from edge.recordings.tables.naming import named
from edge.recordings.tables.row_times import NO_CLOCK, RESTART_S, RowTimes, mend, seconds_by_clock
from edge.recordings.tables.table import Part, Table, parts_of
from edge.signals.signal import Signal
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import ACCEL_CHANNELS, TEMPERATURE, UNSPECIFIED
from firmware_bridge.text.clocks import find_counter
from firmware_bridge.text.columns import meanings
from firmware_bridge.text.names import Note, Role
from firmware_bridge.text.sensors import SensorColumns, check_turns, find_sensors
from firmware_bridge.units import format_rate, quantity_of, unit_of_gravity


@dataclass
class Piece:
    """The signals of one take, or of one labelled segment of it."""

    part: Part
    signals: dict[str, Signal] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    untimed: set[str] = field(default_factory=set)


def saved_piece(table: Table, saved: SavedSensor, options: ReadOptions) -> Piece:
    """One of our own files, whose sidecar says what it holds."""
    clock, values = table.readings([0])[:, 0], table.readings(range(1, table.width))
    notes = list(table.notes)
    if options.columns or options.time_unit:
        notes.append("its sidecar names its columns, so no option did")
    if not (np.isfinite(clock).all() and (np.diff(clock) > 0).all()):
        if not (line := mend(clock, values)):
            raise FieldelmError(NO_CLOCK)
        clock, values, notes = line.times, values[line.rows], notes + line.notes
    layout, room = options.with_units(saved.name, saved.layout), saved.room
    signal = Signal(layout, clock, values, np.array(room) if room else None)
    return Piece(Part(0, len(table)), {saved.name: signal}, notes)


def pieces_of(
    table: Table, options: ReadOptions, name: str | None, segments: Sequence[Part], whole: bool
) -> list[Piece]:
    """A piece for each take or labelled segment. ``name`` is the sensor's, if a file gives it."""
    table = named(table, options)
    sensors, notes = _sensors(table, options, name)
    rate_hz = options.rate_of(sensors[0].name)
    clock, arrivals, on_clock = seconds_by_clock(table, options, rate_hz)
    if clock is None and not rate_hz and table.hinted_rate:
        where, rate_hz = table.hinted_rate
        notes.append(f"{where} gives {format_rate(rate_hz)}; if that is not its rate, give --rate")
    counts = np.arange(len(table), dtype=np.float64)  # with room for the rows lost
    counter = find_counter(meanings(table.names), table.numbers)
    if counter is not None and (np.diff(table.numbers[:, counter]) >= 1).all():
        counts = table.numbers[:, counter]
    parts = parts_of(table, clock, segments)
    if whole:  # with a gap wherever a take starts the time again, the same for all sensors
        starts = np.array([b.start for a, b in pairwise(parts) if not b.continues(a)], int)
        pause = np.bincount(starts, minlength=len(table)) * RESTART_S
        counts = counts + pause.cumsum() * (rate_hz or 1)
        if clock is not None:
            falls = -np.diff(clock, prepend=np.nan)
            clock += np.where((pause > 0) & (falls >= 0), pause + falls, 0).cumsum()
        label, *others = {"" if segments else part.label for part in parts}
        parts = [Part(0, len(table), "" if others else label, parts[0].group)]
    elif not segments and sum(part.stop - part.start for part in parts) < len(table):
        notes.append("rows without a time were dropped")
    pieces = list(map(Piece, parts))
    pieces[0].notes += [*table.notes, *notes, *on_clock]
    for sensor in sensors:
        values, first = sensor.checked(table.readings(sensor.columns)), pieces[0].part
        own_hz = options.rate_of(sensor.name) or rate_hz
        for piece in pieces:
            first = first if piece.part.continues(first) else piece.part
            rows = np.arange(piece.part.start, piece.part.stop)
            if sensors[1:] and (filled := ~np.isnan(values[rows]).all(axis=1)).any():
                rows = rows[filled]  # not those that only another sensor fills
            own = values if len(rows) == len(values) else values[rows]
            if clock is None or not (line := mend(clock[rows], own, arrivals)):
                times = (counts[rows] - counts[first.start]) / (own_hz or 1.0)
                line = RowTimes(np.arange(len(rows)), times)
                if own_hz is None and len(rows) > 1:
                    piece.untimed.add(sensor.name)
            in_order = np.array_equal(line.rows, np.arange(len(own)))
            signal = Signal(sensor.layout, line.times, own if in_order else own[line.rows])
            piece.signals[sensor.name] = signal
            piece.notes += line.notes + _unlikely_unit(signal, table.declared)
    if untimed := ", ".join(sorted({name for piece in pieces for name in piece.untimed})):
        why = "it has no clock" if clock is None else "its clock hardly ticks"
        if not options.allow_untimed:
            raise FieldelmError(f"{why}. Give the samples a second of {untimed}, as in --rate 100.")
        pieces[0].notes += [] if clock is None else [why]
    return pieces


def _sensors(
    table: Table, options: ReadOptions, name: str | None
) -> tuple[list[SensorColumns], list[str]]:
    find = partial(find_sensors, table.names, table.numbers, table.numeric)
    keep = {at for at in table.numeric if options.asks_for(table.names[at])}
    if table.declared or options.columns:
        keep |= {at for at in table.numeric if table.names[at] != TEMPERATURE}
    sensors, notes = find(keep, options.frame, table.is_log)
    if options.keep_all and sensors[0].name != TEMPERATURE:
        warm = [sensor for sensor in sensors if sensor.name == TEMPERATURE]
        sensors, notes = find(table.numeric, options.frame)
        sensors += warm  # a model may know a thermometer as a sensor, or as a channel
    if name and all(sensor.name == TEMPERATURE for sensor in sensors[1:]):
        sensors[0] = replace(sensors[0], name=name)
    for at, one in enumerate(sensors):
        layout = options.with_units(one.name, one.layout, overrule=table.declared)
        if (stated := one.layout.unit) not in (UNSPECIFIED, layout.unit):
            notes.append(f"--unit {layout.unit} replaces the {stated} that the file states")
        sensors[at] = replace(one, layout=layout)
    return sensors, notes + _unread_texts(table) + check_turns(table.names, table.numbers[:200])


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
