"""Works out a model's sensors, rates and window from its training recordings."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec.structs import replace

from edge.contract import MAX_WINDOW_S, MAX_WINDOW_VALUES, Contract, SensorSpec, WindowSpec
from edge.recordings import Recording
from edge.signals.signal import Signal, gap_at
from export.fitting.settings import SHORTEST_S, Settings, Window
from export.methods.auto.rooms import room_of
from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.layout import Layout

USUAL_WINDOW_S, USUAL_HOP_S = 2.0, 0.25
SHORTEST_WATCHING_S = 0.25
FEWEST_SAMPLES, MOST_SAMPLES = 8, 2048  # in a window that is chosen from the data
FEWEST_TAKES = 5  # in each class, for whole takes to be examples enough
MOST_HOPS_PER_WINDOW = 32
CLOCK_ERROR = 0.01

Rates = Mapping[str, float | None]


def contract_of(recordings: Sequence[Recording], settings: Settings) -> Contract:
    """Choose the sensors, their rates and the window."""
    layouts = {name: signal.layout for name, signal in sorted(recordings[0].signals.items())}
    chosen = _chosen_channels(layouts, settings.channels)
    rates = {name: _rate(recordings, name) for name in chosen}
    window = _window(recordings, rates, settings)
    sensors = (_sensor(name, layouts[name], chosen[name], rates[name], window) for name in chosen)
    if not _watches(recordings, settings):  # a watcher must see every change
        sensors = (replace(spec, room=room_of(recordings, spec)) for spec in sensors)
    return Contract(tuple(sensors), window)


def tidy_rate(rate_hz: float) -> float:
    """99.7 Hz is a 100 Hz sensor with a cheap clock; 104 Hz and 62.5 Hz are what they say."""
    step = 10 ** math.floor(math.log10(rate_hz)) / 2
    nearest = round(rate_hz / step) * step
    return float(f"{nearest if abs(nearest / rate_hz - 1) <= CLOCK_ERROR else rate_hz:.3g}")


def watcher_seconds(rate_hz: float) -> float:
    """Give the length of a watcher's window, which must hold several turns of a shaft."""
    return max(_usual_seconds(rate_hz), SHORTEST_WATCHING_S)


def _usual_seconds(rate_hz: float) -> float:
    seconds = USUAL_WINDOW_S
    while seconds * rate_hz > MOST_SAMPLES:
        seconds /= 2
    return max(seconds, min(FEWEST_SAMPLES / rate_hz, MAX_WINDOW_S))


def _watches(recordings: Sequence[Recording], settings: Settings) -> bool:
    return len({one.label for one in recordings} - set(settings.faults)) <= 1


def _chosen_channels(
    layouts: Mapping[str, Layout], wanted: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """The channels to read, by sensor. A sensor's name stands for all of its channels."""
    single = [name for layout in layouts.values() if not layout.shape for name in layout.channels]
    known = list(dict.fromkeys([*single, *layouts]))
    for name in wanted:
        if name.lower() not in map(str.lower, known):
            raise UsageError(
                f"The recordings have no channel or sensor {name!r}. "
                f"Choose --channels from: {', '.join(known[:40])}."
            )
    # A thermometer beside another sensor is held against limits, and tells no class unless asked.
    usual = [name for name, layout in layouts.items() if not layout.is_thermometer] or layouts
    asked = {name.lower() for name in wanted or usual}
    chosen = {
        sensor: tuple(name for name in layout.channels if {name.lower(), sensor.lower()} & asked)
        for sensor, layout in layouts.items()
    }
    return {sensor: channels for sensor, channels in chosen.items() if channels}


def _rate(recordings: Sequence[Recording], sensor: str) -> float | None:
    """None if most recordings hold a single sample."""
    rates = [rate for one in recordings if (rate := one.signals[sensor].rate_hz)]
    return tidy_rate(statistics.median_low(rates)) if 2 * len(rates) > len(recordings) else None


def _window(recordings: Sequence[Recording], rates: Rates, settings: Settings) -> WindowSpec:
    timed = {name: rate for name, rate in rates.items() if rate}
    if not timed:
        if settings.window not in (None, "take"):
            raise FieldelmError(
                f"No recording is as long as the window ({settings.window:g} s): these are "
                "single frames. Leave out --window to classify each frame by itself."
            )
        return WindowSpec("still", 1.0, 1.0)
    lengths = [min(one.signals[name].seconds for name in timed) for one in recordings]
    watches = _watches(recordings, settings)
    window = settings.window or _suitable_window(recordings, lengths, [*timed.values()], watches)
    seconds = _median_take(lengths) if window == "take" else float(window)
    hop = max(USUAL_HOP_S, seconds / MOST_HOPS_PER_WINDOW, 1 / max(timed.values()))
    return WindowSpec("take" if window == "take" else "fixed", seconds, min(seconds, round(hop, 3)))


def _suitable_window(
    recordings: Sequence[Recording], lengths: Sequence[float], rates: Sequence[float], watches: bool
) -> Window:
    """Many short recordings are one gesture each; long ones are cut into windows."""
    seconds = watcher_seconds(max(rates)) if watches else _usual_seconds(max(rates))
    takes = Counter(one.label for one in recordings)
    if statistics.median(lengths) <= 2 * seconds and min(takes.values()) >= FEWEST_TAKES:
        return "take"
    longest = dict.fromkeys(takes, 0.0)
    for one, length in zip(recordings, lengths, strict=True):
        unbroken = (_unbroken_s(x) for x in one.signals.values() if x.rate_hz)
        longest[one.label] = max(longest[one.label], min(length, max(unbroken, default=length)))
    return max(SHORTEST_S, float(f"{min(seconds, min(longest.values()) / 2) or seconds:.2g}"))


def _unbroken_s(signal: Signal) -> float:
    """The longest stretch with no gap, which for a sensor that sends snapshots is one of those."""
    period_s, times = 1 / (signal.rate_hz or 1), signal.times
    gaps = np.flatnonzero(np.diff(times) > gap_at(1 / period_s))
    return float((times[[*gaps, -1]] - times[[0, *(gaps + 1)]]).max()) + period_s


def _median_take(lengths: Sequence[float]) -> float:
    seconds = round(statistics.median_low(lengths), 6)
    if not SHORTEST_S <= seconds <= MAX_WINDOW_S:
        raise FieldelmError(
            f"The median take lasts {seconds:g} s, and a window lasts {SHORTEST_S:g} to "
            f"{MAX_WINDOW_S:g} s. Give --window in seconds, and check the recordings' clock."
        )
    return seconds


def _sensor(
    name: str, layout: Layout, channels: tuple[str, ...], rate: float | None, window: WindowSpec
) -> SensorSpec:
    samples = max(1, round(window.seconds * (rate or 0)))
    if samples * len(channels) > MAX_WINDOW_VALUES:
        raise FieldelmError(
            f"A window of {name} would hold {samples * len(channels):,} values, and the limit is "
            f"{MAX_WINDOW_VALUES:,}. Use a shorter --window."
        )
    return SensorSpec(
        name=name,
        channels=channels,
        recorded_channels=layout.channels,
        shape=layout.shape,
        unit=layout.unit,
        gyro_unit=layout.gyro_unit,
        rate_hz=rate,
        samples=samples,
        is_retimed=True,
        gap_s=gap_at(rate) if rate else 1.0,
    )
