"""One sensor's raw samples, and several sensors recorded together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edge.arrays import Floats
from firmware_bridge.layout import Layout

DELIVERY_S = 0.8  # USB, Bluetooth or the scheduler may hold samples back for this long


@dataclass(eq=False)
class Signal:
    """Samples before any conversion, repair or resampling. A gap is a jump in ``times``."""

    layout: Layout
    times: Floats  # (n,) seconds, finite and strictly rising
    values: Floats  # (n, channels)
    room: Floats | None = None  # (channels,) a camera's empty room then, if that was followed

    def __len__(self) -> int:
        return len(self.times)

    @cached_property
    def rate_hz(self) -> float | None:
        """Samples a second, gaps aside; None for a single sample."""
        steps = np.diff(self.times)
        if not len(steps):
            return None
        # The mean, because a rounded or jittery clock biases the median.
        return float(1 / steps[steps <= 4 * np.median(steps)].mean())

    @property
    def seconds(self) -> float:
        """The time covered, counting the last sample's period."""
        return float(self.times[-1] - self.times[0] + 1 / self.rate_hz) if self.rate_hz else 0.0

    def rows(self, start: int, stop: int) -> "Signal":
        """Give the samples from ``start`` up to ``stop``."""
        return Signal(self.layout, self.times[start:stop], self.values[start:stop], self.room)

    def between(self, start_s: float, end_s: float) -> "Signal":
        """The samples from ``start_s`` up to, but not including, ``end_s``."""
        start, stop = np.searchsorted(self.times, np.array([start_s, end_s]) - 1e-9)
        return self.rows(int(start), int(stop))


# Sensor name -> its signal, all on one clock
Signals = Mapping[str, Signal]


def gap_at(rate_hz: float) -> float:
    """The gap rule: the longest pause, in seconds, between samples of an unbroken stream."""
    return max(0.1, 4 / rate_hz)


def silence_at(rate_hz: float) -> float:
    """The gap rule for samples that carry no time, so that only their arrival shows a pause."""
    return max(DELIVERY_S, gap_at(rate_hz))


def joined(parts: Sequence[Signals]) -> Signals:
    """Consecutive pieces of a stream as one take, with time counted from its first sample."""
    pieces: dict[str, list[Signal]] = {}
    for name, signal in (item for part in parts for item in part.items() if len(item[1])):
        pieces.setdefault(name, []).append(signal)
    start = min((signals[0].times[0] for signals in pieces.values()), default=0.0)
    whole = {name: concatenated(signals) for name, signals in pieces.items()}
    return {name: replace(x, times=(x.times - start).round(9)) for name, x in whole.items()}


def concatenated(signals: Sequence[Signal]) -> Signal:
    """Consecutive pieces of one sensor's stream as one."""
    if len(signals) == 1:
        return signals[0]
    times = np.concatenate([signal.times for signal in signals])
    return replace(signals[0], times=times, values=np.concatenate([x.values for x in signals]))
