"""Brings a signal to a model's channels and units, or refuses it."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from edge.arrays import Bools, Floats
from edge.contract import Contract, ContractError, SensorSpec
from edge.signals.repair import FAILED_READ, beyond_repair, dead_pixels, fill_pixels, half_read
from edge.signals.signal import Signal, Signals
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import UNSPECIFIED, Layout
from firmware_bridge.text.names import find_channels
from firmware_bridge.units import conversion, format_rate, quantity_of

CELSIUS_RANGE = (-60.0, 480.0)  # a wrongly decoded frost reads about 500
FROSTY_CELSIUS, HOT_CELSIUS = 10.0, 100.0
MOST_STUCK_PIXELS = 4  # that a camera may have been sold with
LARGEST_VALUE = 1e18  # its square still fits a float32
RATE_SLACK = 0.9
CHECKED_VALUES = 1_000_000  # of a recording, at a time


class Conformed(NamedTuple):
    """Samples as a model reads them, and what was wrong with each row."""

    times: Floats
    values: Floats  # the model's channels in the model's units, all finite
    spoilt: Bools  # rows that are not to be believed
    half_read: Bools  # the spoilt rows that are start-up frames
    repaired: Bools  # rows in which a dead pixel was filled
    out_of_range: Bools  # rows with a pixel outside any thermal array's range
    is_clean: bool = False  # no row is any of those, which spares a stream most checks
    too_hot: Bools | None = None  # rows in which real heat is what puts a pixel out of range

    @classmethod
    def clean(cls, times: Floats, values: Floats) -> "Conformed":
        """Wrap samples with which nothing is wrong."""
        none = np.zeros(len(values), dtype=bool)
        return cls(times, values, none, none, none, none, True)

    def sound_rows(self, rows: slice) -> tuple[Floats, Floats]:
        """The times and values of these rows, less the spoilt ones unless all are."""
        times, values = self.times[rows], self.values[rows]
        if not self.is_clean and 0 < np.count_nonzero(spoilt := self.spoilt[rows]) < len(spoilt):
            return times[~spoilt], values[~spoilt]
        return times, values


def match_sensors(signals: Signals, contract: Contract) -> dict[str, Signal]:
    """The signal for each input: the one of its name, or else the only one with its channels."""
    names = {spec.name for spec in contract.sensors}
    spare = {name: signal for name, signal in signals.items() if name not in names}
    matched = {}
    for spec in contract.sensors:
        fitting = [name for name, signal in spare.items() if spec.is_in(signal.layout)]
        if spec.name in signals:
            matched[spec.name] = signals[spec.name]
        elif len(fitting) == 1:
            matched[spec.name] = spare.pop(fitting[0])
        else:
            found = ", ".join(f"{name} with {s.layout.describe()}" for name, s in signals.items())
            raise ContractError(
                f"The model needs the sensor {spec.name} with {spec.layout.describe()}, but got "
                f"{found or 'nothing'}. Give it the sensors that it was trained on."
            )
    return matched


def check_fit(layout: Layout, rate_hz: float | None, spec: SensorSpec, seconds: float) -> None:
    """Raise ContractError unless such a stream can feed this input, in windows of ``seconds``."""
    if not spec.is_in(layout):
        raise ContractError(
            f"{spec.name} has {layout.describe()}, but the model needs {spec.layout.describe()}. "
            "Use the sensor that it was trained on, or train on this one."
        )
    _conversions(layout, spec)
    if rate_hz is None or spec.min_rate_hz is None:
        return
    needed = min(spec.min_rate_hz, RATE_SLACK * spec.samples / seconds)
    if rate_hz < needed * (1 - 1e-6):
        raise ContractError(
            f"{spec.name} runs at {format_rate(rate_hz)}, but the model was trained at "
            f"{format_rate(spec.rate_hz or needed)} and needs at least {format_rate(needed)}. "
            "Raise the sensor's rate, or train on recordings made at this one."
        )


def conform(signal: Signal, spec: SensorSpec) -> Conformed:
    """Pick and convert the input's channels, and repair what can be repaired."""
    if spec.shape:
        return _conform_frames(signal, spec, spec.shape)
    scales, offsets, is_same = _scaling(signal.layout, spec)
    values = _select(signal, spec)
    if np.vdot(values, values) < LARGEST_VALUE**2:
        return Conformed.clean(signal.times, values if is_same else values * scales + offsets)
    missing = ~(np.abs(values) < LARGEST_VALUE)
    values = np.where(missing, 0.0, values) * scales + offsets
    none = np.zeros(len(values), dtype=bool)
    return Conformed(signal.times, values, _any_in_row(missing), none, none, none)


def frame_scale(layout: Layout, spec: SensorSpec) -> float:
    """What a difference between two pixels is multiplied by, to be in the model's unit."""
    return _conversions(layout, spec)[0][0]


def require_numbers(signals: Signals, contract: Contract, source: str) -> None:
    """Refuse a recording with missing values. Dead pixels are repaired, so they pass."""
    matched = match_sensors(signals, contract)
    for spec in contract.sensors:
        signal = matched[spec.name]
        check_fit(signal.layout, None, spec, contract.window.seconds)
        step = max(1, CHECKED_VALUES // signal.values.shape[1])
        parts = (conform(signal.rows(at, at + step), spec) for at in range(0, len(signal), step))
        spoilt = np.concatenate([part.spoilt & ~part.half_read for part in parts])
        if spoilt.any() and not (spec.shape and spoilt.mean() < 0.5):
            first = int(spoilt.argmax())
            what = "a frame with too many NaN or dead pixels" if spec.shape else "NaN or no number"
            raise FieldelmError(
                f"{source}: {spec.name} has {what} in sample {first + 1} (time "
                f"{signal.times[first]:g} s; {spoilt.sum()} in all). Mend or delete those rows."
            )


def _any_in_row(flags: Bools) -> Bools:
    return np.asarray(flags.any(axis=1))


def _select(signal: Signal, spec: SensorSpec) -> Floats:
    if signal.layout.channels == spec.channels:
        return signal.values
    return signal.values[:, find_channels(spec.channels, signal.layout.channels) or []]


@lru_cache(maxsize=16)
def _scaling(layout: Layout, spec: SensorSpec) -> tuple[Floats, Floats, bool]:
    pairs = _conversions(layout, spec)
    scales, offsets = np.array(pairs).T
    return scales, offsets, set(pairs) == {(1, 0)}


def _conversions(layout: Layout, spec: SensorSpec) -> list[tuple[float, float]]:
    """A scale and an offset for each channel; one pair for all the pixels of a frame."""
    pairs, columns = [], [0] if spec.shape else find_channels(spec.channels, layout.channels) or []
    for channel, column in zip(spec.channels, columns, strict=False):
        source, target = layout.unit_of(layout.channels[column]), spec.layout.unit_of(channel)
        pair = conversion(source, target)
        if pair is None:
            raise ContractError(
                f"{spec.name} is in {source}, which cannot be converted to the model's {target}. "
                f"Have the sensor send {target}, or correct the stated unit."
            )
        pairs.append(pair)
    return pairs


def _conform_frames(signal: Signal, spec: SensorSpec, shape: tuple[int, int]) -> Conformed:
    [(scale, offset)] = _conversions(signal.layout, spec)
    raw, (low, high) = signal.values, _possible_range(signal.layout.unit, spec.unit)
    values = raw if (scale, offset) == (1, 0) else raw * scale + offset
    least, most = (float(raw.min()), float(raw.max())) if len(raw) else (0.0, 0.0)
    is_possible = low <= least * scale + offset and most * scale + offset <= high
    may_be_half_read = least <= 0 and not raw[:, :2].all()
    if is_possible and least > FAILED_READ and most < LARGEST_VALUE and not may_be_half_read:
        return Conformed.clean(signal.times, values)
    dead = dead_pixels(raw) | (np.abs(raw) >= LARGEST_VALUE)
    outside = ((values < low) | (values > high)) & ~dead
    dead |= outside
    starting, too_hot = half_read(raw, shape), _too_hot(values, dead, outside, (low, high), spec)
    if dead.any():
        values = fill_pixels(values, dead, shape)
    spoilt = beyond_repair(dead) | starting
    flags = spoilt, starting, _any_in_row(dead), _any_in_row(outside)
    return Conformed(signal.times, values, *flags, too_hot=too_hot)


def _too_hot(
    frames: Floats, dead: Bools, outside: Bools, possible: tuple[float, float], spec: SensorSpec
) -> Bools | None:
    """Misread frost lies in a cold scene, and a failing camera gives NaN as well."""
    if not outside.any():
        return None
    frost, heat = np.interp((FROSTY_CELSIUS, HOT_CELSIUS), CELSIUS_RANGE, possible)
    coldest = frames.min(axis=1, where=~dead, initial=np.inf)
    hottest = frames.max(axis=1, where=~dead, initial=-np.inf)
    stuck = MOST_STUCK_PIXELS if "out of range" in spec.profile.usual_faults else 0
    is_over = (outside & (frames > possible[1])).sum(axis=1) > stuck
    is_warm = ((frost < coldest) & (coldest < np.inf)) | (hottest > heat)
    too_hot: Bools = is_over & is_warm & ~beyond_repair(dead & ~outside)
    return too_hot


@lru_cache(maxsize=16)
def _possible_range(sensor_unit: str, model_unit: str) -> tuple[float, float]:
    """Of a thermal array's pixels, in the model's unit."""
    unit = sensor_unit if model_unit == UNSPECIFIED else model_unit
    from_celsius = conversion("degC", unit)
    if quantity_of(unit) != "temperature" or from_celsius is None:
        return -np.inf, np.inf
    low, high = (limit * from_celsius[0] + from_celsius[1] for limit in CELSIUS_RANGE)
    return low, high
