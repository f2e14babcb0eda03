"""Phones and wearables save each of their sensors as a table, on a clock of its own."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from edge.recordings.tables.signals import Piece
from edge.recordings.tables.table import Table
from edge.signals.signal import Signal
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import ACCEL_CHANNELS, GYRO_CHANNELS
from firmware_bridge.text.names import Note, under_heading, with_unit

# In the order of preference
_ACCELEROMETERS = (
    *("accelerometer", "acceleration", "accel", "acc", "totalacceleration", "rawdata"),
    *("linearacceleration", "linearaccelerometer", "accelerometeruncalibrated", "wristmotion"),
)
_GYROSCOPES = ("gyroscope", "gyroscopeuncalibrated", "gyro", "gyr")
_SENSORS = (*_ACCELEROMETERS, *_GYROSCOPES, "gravity", "magnetometer")
# Sensor Logger's. Its uncalibrated accelerometer is in g on iOS, and in m/s2 on Android.
_UNITS = dict.fromkeys(_GYROSCOPES, "rad/s") | dict.fromkeys(_ACCELEROMETERS[:5], "m/s2")
_FURTHEST_S = 0.5
_ELAPSED = "seconds_elapsed"  # only Sensor Logger has this column
METADATA = "metadata"

Tables = Mapping[str, Callable[[], Table]]  # by sensor; each is read only if it is needed


def is_phone_sensor(name: str) -> bool:
    """Whether phones call a sensor's table so."""
    return _key(name) in _SENSORS


def motion_among(names: Iterable[str]) -> list[str]:
    """The best accelerometer and the best gyroscope, as far as there are any."""
    by_key = {_key(name): name for name in names}
    found = ([key for key in kind if key in by_key] for kind in (_ACCELEROMETERS, _GYROSCOPES))
    return [by_key[keys[0]] for keys in found if keys]


def motion_table(name: str, tables: Tables, gravity: bool) -> Table:
    """One of these tables, with its axes named and, if it is asked for, with gravity."""
    table = tables[name]()
    if gravity and _key(name) == "accelerometer" and _ELAPSED in table.names:
        table = _with_gravity(table, {_key(other): read for other, read in tables.items()})
    unit = _UNITS.get(_key(name)) if _ELAPSED in table.names else None
    heading = with_unit(name, unit) if is_phone_sensor(name) else ""
    return replace(table, names=tuple(under_heading(title, heading) for title in table.names))


def _with_gravity(table: Table, tables: Tables) -> Table:
    """Sensor Logger's accelerometer has none. Android saves the total, and iOS the gravity."""
    if "totalacceleration" in tables:
        return tables["totalacceleration"]()
    gravity = tables["gravity"]() if "gravity" in tables else None
    if gravity is None or not {_ELAPSED, *"xyz"} <= set(gravity.names) & set(table.names):
        note = "it lacks the gravity that a board measures. Export Gravity too, and name the folder"
        return table.noting(note)
    facts = tables[METADATA]() if METADATA in tables else Table((), np.empty((1, 0)))
    said = {name: facts.texts(column)[0].lower() for column, name in enumerate(facts.names)}
    is_reversed = said.get("platform") == "ios" and said.get("standardisation") not in ("true", "1")
    times, *pulls = gravity.readings([gravity.names.index(x) for x in (_ELAPSED, *"xyz")]).T
    numbers, order, clock = table.numbers.copy(), times.argsort(), table.names.index(_ELAPSED)
    for axis, pull in zip(map(table.names.index, "xyz"), pulls, strict=True):
        numbers[:, axis] += np.interp(numbers[:, clock], times[order], pull[order])
        numbers[:, axis] *= -1 if is_reversed else 1
    doubt = () if "platform" in said else ("with no Metadata, an iPhone's signs stay reversed",)
    return replace(table, numbers=numbers).noting(*doubt)


def add_gyroscope(piece: Piece, other: Piece) -> None:
    """Make one six-axis sensor, as a board would be, with the accelerometer's times."""
    (name, accel), gyro = next(iter(piece.signals.items())), next(iter(other.signals.values()))
    if gyro.layout.channels not in (GYRO_CHANNELS, ACCEL_CHANNELS) or "gx" in accel.layout.channels:
        piece.notes.append(Note("its gyroscope's file was left out", gyro.layout.describe()))
        return
    after = np.searchsorted(gyro.times, accel.times)
    neighbours = gyro.times[np.clip([after - 1, after], 0, len(gyro) - 1)]
    covered = np.abs(neighbours - accel.times).min(axis=0) <= _FURTHEST_S
    if not covered.any():
        raise FieldelmError("its accelerometer and gyroscope never ran together. Remove one file.")
    times = accel.times[covered]
    rotation = [np.interp(times, gyro.times, column) for column in gyro.values.T]
    channels = accel.layout.channels + GYRO_CHANNELS
    layout = replace(accel.layout, channels=channels, gyro_unit=gyro.layout.gyro_unit)
    piece.signals[name] = Signal(layout, times, np.column_stack([accel.values[covered], *rotation]))
    piece.notes.append("the gyroscope was interpolated to the accelerometer's times")
    if dropped := int((~covered).sum()):
        piece.notes.append(Note("samples without a gyroscope reading were dropped", dropped))


def _key(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower())
