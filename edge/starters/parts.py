"""The parts that starters are joined from, and the choice of one for each sensor.

A part reads one kind of sensor. The host makes them all from simulated signals; see
``export.starters``.
"""

import lzma
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edge.arrays import Floats
from edge.contract import Contract, ContractError, Profile, SensorSpec, WindowSpec
from edge.inputs.sensor import Sensor
from edge.model.manifest import Level
from edge.signals.conform import RATE_SLACK, conform
from edge.signals.faults import FEWEST_COUNTS, STILL_RANGE
from edge.signals.signal import Signal, Signals, gap_at
from firmware_bridge.layout import UNSPECIFIED
from firmware_bridge.units import STANDARD_GRAVITY, format_rate, quantity_of

PARTS_FILE = Path(__file__).with_name("parts.xz")
PREFIX = "_part0_"  # of every name in a part's graphs
MOST_SENSORS = 8
USUAL_WINDOW_S, FEWEST_SAMPLES, HOPS = 2.0, 4, 8  # where no motion sensor sets the window
HOTTEST_DEGREES = 200.0  # a picture with a higher median is in raw counts
# A gyroscope in rad/s reads less than this for each g of swing, whether it moves or lies still.
MOST_RADIANS_PER_G = 15.0
GYRO_SCALES = 1.0, 57.3, 4000.0, 57_300.0  # 1 rad/s, and that in deg/s, counts and mdeg/s


class Part(Struct, frozen=True):
    """Both graphs read ``input``, in g, rad/s or °C, and lack their inputs and outputs."""

    spec: SensorSpec  # only motion has a rate
    window: WindowSpec | None  # that motion needs
    features: bytes  # gives ``hidden``, whose mean squared length is about 1
    width: int  # of those
    meter: bytes  # gives ``levels``
    levels: tuple[Level, ...]  # {0} in a name stands for the first channel


class Choice(NamedTuple):
    """A sensor and the part that reads it."""

    spec: SensorSpec
    part: Part
    one_g: float = 1.0  # in the sensor's own numbers
    one_radian: float = 1.0  # a second, likewise


def read_parts() -> list[Part]:
    """Load the parts that come with the package."""
    return msgspec.msgpack.decode(lzma.decompress(PARTS_FILE.read_bytes()), type=list[Part])


def latest_signals(sensors: Collection[Sensor]) -> Signals:
    """Give the samples by which to choose. Raises ContractError until every sensor has some."""
    silent = [sensor.name for sensor in sensors if sensor.source and not sensor.rate_hz]
    signals = {sensor.name: _evenly_timed(sensor) for sensor in sensors if sensor.rate_hz}
    if silent or not signals:
        raise ContractError(
            f"No samples have come from {' or '.join(silent) or 'any sensor'} yet. Try again in a "
            "moment, or check it with 'fieldelm doctor'.",
            "sensor_offline",
        )
    return signals


def _evenly_timed(sensor: Sensor) -> Signal:
    """Its latest samples at the rate that it has now. Its first ones may be timed by a guess."""
    if sensor.clock.is_guess:
        raise ContractError(
            f"Too few samples have come from {sensor.name} to measure its rate. Try again after a "
            "few more, or give the rate with rate=.",
            "sensor_offline",
        )
    values = sensor.buffer.latest.values
    return Signal(sensor.layout, np.arange(len(values)) / sensor.rate_hz, values)


def choose(signals: Signals, parts: Sequence[Part]) -> tuple[Contract, list[Choice], list[str]]:
    """Give the contract for the sensors that fit, their parts, and why the others are left out."""
    chosen, left_out = list[Choice](), list[str]()
    window = None
    for name, signal in sorted(signals.items(), key=lambda x: (-round(x[1].rate_hz or 0), x[0])):
        fitting = [part for part in parts if not window or part.window in (None, window)]
        choice = _choice(name, signal, fitting)
        if choice is None or len(chosen) == MOST_SENSORS:
            left_out.append(_misfit(name, signal, parts))
            continue
        chosen.append(choice)
        window = window or choice.part.window
    if not chosen:
        raise ContractError(" ".join(left_out), "no_starter")
    specs = tuple(choice.spec for choice in chosen)
    return Contract(specs, window or _slow_window(specs[0].rate_hz)), chosen, left_out


def _choice(name: str, signal: Signal, parts: Sequence[Part]) -> Choice | None:
    """Of the parts that read a sensor, the one that reads the most of it."""
    fitting = [part for part in parts if _reads(part.spec, signal)]
    if not fitting:
        return None
    part = max(fitting, key=lambda x: (x.spec.rate_hz or 0, len(x.spec.channels)))
    layout, rate_hz = signal.layout, float(f"{signal.rate_hz:.3g}") if signal.rate_hz else None
    is_stated = quantity_of(layout.unit) == quantity_of(part.spec.unit)
    spec = replace(
        part.spec,
        name=name,
        channels=part.spec.channels if part.spec.is_in(layout) else layout.channels,
        recorded_channels=layout.channels,
        unit=part.spec.unit if is_stated else layout.unit,
        gyro_unit="rad/s" if quantity_of(layout.gyro_unit) == "rotation" else layout.gyro_unit,
        rate_hz=rate_hz,
        gap_s=gap_at(rate_hz) if rate_hz else 1.0,
    )
    return _scaled(spec, part, conform(signal, spec).values) if part.window else Choice(spec, part)


def _scaled(spec: SensorSpec, part: Part, values: Floats) -> Choice:
    """Guess the units of motion that states none. The features need them only roughly."""
    axes, turning, one_g, one_radian = values[:, :3], values[:, 3:], 1.0, 1.0
    size = float(np.median(np.linalg.norm(axes, axis=1)))
    if spec.unit != "g" and size > FEWEST_COUNTS:
        one_g = float(2 ** round(np.log2(size)))
    elif spec.unit != "g" and size > STANDARD_GRAVITY**0.5:
        one_g = STANDARD_GRAVITY
    if spec.gyro_unit != "rad/s":
        most = MOST_RADIANS_PER_G * np.linalg.norm(axes - axes.mean(axis=0)) / one_g
        one_radian = next((x for x in GYRO_SCALES if np.linalg.norm(turning) <= x * most), 1.0)
    has_gravity = STILL_RANGE[0] < np.linalg.norm(axes.mean(axis=0)) / one_g < STILL_RANGE[1]
    profile = Profile(one_g if has_gravity else None, lacks_gravity=False)
    return Choice(replace(spec, profile=profile), part, one_g, one_radian)


def _reads(spec: SensorSpec, signal: Signal) -> bool:
    layout = signal.layout
    if spec.shape or layout.shape:
        is_stated = quantity_of(layout.unit) == "temperature"
        is_degrees = is_stated or np.nanmedian(signal.values[-1]) < HOTTEST_DEGREES
        is_clip = signal.rate_hz is not None
        return spec.shape == layout.shape and (spec.samples > 1) == is_clip and bool(is_degrees)
    if spec.rate_hz is None:
        return layout.is_thermometer and len(spec.channels) == len(layout.channels)
    if layout.is_thermometer or (signal.rate_hz or 0) < RATE_SLACK * spec.rate_hz:
        return False
    return len(layout.channels) == 1 if len(spec.channels) == 1 else spec.is_in(layout)


def _slow_window(rate_hz: float | None) -> WindowSpec:
    if rate_hz is None:
        return WindowSpec("still", 1.0, 1.0)
    seconds = float(np.clip(round(FEWEST_SAMPLES / rate_hz), USUAL_WINDOW_S, 300))
    return WindowSpec("fixed", seconds, seconds / HOPS)


def _misfit(name: str, signal: Signal, parts: Sequence[Part]) -> str:
    layout, rate = signal.layout, f" at {format_rate(signal.rate_hz)}" if signal.rate_hz else ""
    unit = "" if layout.unit == UNSPECIFIED else f" in {layout.unit}"
    if layout.shape:
        shapes = dict.fromkeys("{}x{}".format(*x.spec.shape) for x in parts if x.spec.shape)
        known = f"pictures in degrees, of {', '.join(shapes)} pixels"
    else:
        slowest = min(part.spec.rate_hz or np.inf for part in parts)
        known = (
            f"ax,ay,az or a single channel from {format_rate(slowest)} up, and thermometers; name "
            "the numbers with channels= and unit=, where - skips one"
        )
    return (
        f"No starter model reads {name}, which has {layout.describe()}{unit}{rate}. Starters read "
        f"{known}. For any other sensor, use 'fieldelm record', 'train' and 'push'."
    )
