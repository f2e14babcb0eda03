"""Two witnesses of a stream's rate: when its samples arrive, and the clock that it prints."""

import math
from collections import deque
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from edge.arrays import Floats
from edge.signals.signal import silence_at
from firmware_bridge.wire.base import Samples

OSCILLATOR_ERROR = 0.02
_SPAN_S, _FEWEST_ARRIVALS = 10.0, 8  # over which the rate is measured
_LEAST_DOUBT_S = 0.04
_STEADY_S = 0.15  # how far a steady stream's arrivals stray from an even pace
_FEWEST_STEPS, _MOST_STEPS = 3, 256  # of a printed clock, from which its rate is taken
_MOST_REPEATS = 0.02  # of its times, if it is to time each line
_SHORTEST_PAUSE_S = 0.1


@dataclass(frozen=True)
class Measurement:
    """A rate, as arrivals show it."""

    rate_hz: float
    span_s: float
    doubt_s: float  # about when a sample arrived
    is_steady: bool  # samples came at that pace throughout

    @property
    def error(self) -> float:
        """The relative error that the doubt at both ends of the span makes."""
        return 2 * self.doubt_s / self.span_s

    def agrees_with(self, rate_hz: float, share_of_error: float = 1.0) -> bool:
        """Whether a board that is set to this rate could have given the measurement."""
        return abs(self.rate_hz / rate_hz - 1) <= share_of_error * (OSCILLATOR_ERROR + self.error)


class RateMeter:
    """Measures a stream's rate from when its samples arrive."""

    def __init__(self) -> None:
        self._arrivals: deque[tuple[float, int]] = deque()  # when, and how many by then

    def add(self, now: float, count: int) -> None:
        """Note that this many samples arrived, or are known to be lost."""
        arrivals = self._arrivals
        total = count + (arrivals[-1][1] if arrivals else 0)
        if arrivals and arrivals[-1][0] >= now:
            now = arrivals.pop()[0]
        arrivals.append((now, total))
        while len(arrivals) > _FEWEST_ARRIVALS and now - arrivals[0][0] > _SPAN_S:
            arrivals.popleft()

    def measure(self, poll_s: float, last_s: float = math.inf) -> Measurement | None:
        """The rate since the last silence, if three arrivals in the ``last_s`` show it."""
        if len(self._arrivals) < 3:
            return None
        times, counts = np.array(self._arrivals).T
        waits = np.diff(times)
        usual = np.sort(waits)[(len(waits) - 1) // 2]
        silences = np.flatnonzero(waits > silence_at(1 / usual))
        start = max(silences.max(initial=-1) + 1, times.searchsorted(times[-1] - last_s))
        times, counts = times[start:], counts[start:]
        if len(times) < 3:
            return None
        # The median of long slopes: one late poll does not move it.
        half = (len(times) + 1) // 2
        rate_hz = _median((counts[half:] - counts[:-half]) / (times[half:] - times[:-half]))
        doubt_s = max(_LEAST_DOUBT_S, min(poll_s, 1 / rate_hz))
        lateness = np.sort(times - counts / rate_hz)
        spread_s = lateness[int(0.9 * len(times))] - lateness[int(0.1 * len(times))]
        is_steady = bool(spread_s < _STEADY_S + doubt_s)
        return Measurement(rate_hz, float(times[-1] - times[0]), doubt_s, is_steady)


class MeanRate:
    """The mean of about the last fifty measurements, in which the longer ones count for more."""

    def __init__(self) -> None:
        self.rate_hz = self._weight = 0.0

    def add(self, measured: Measurement) -> float:
        """Take a measurement, and give the new mean."""
        self._weight = 0.98 * self._weight + measured.error**-2
        self.rate_hz += (measured.rate_hz - self.rate_hz) * measured.error**-2 / self._weight
        return self.rate_hz


class PrintedClock:
    """Finds the rate of a clock that a sketch prints, and the lines that went missing by it."""

    def __init__(self) -> None:
        self.rate_hz: float | None = None  # None while it ticks less often than lines come
        self._steps = np.empty(0)
        self._last = math.nan
        self._longest_step = math.inf  # between two lines with none missing

    def split(self, samples: Samples) -> list[Samples]:
        """Cut samples where their clock skips or goes back. Within each part, the times rise."""
        assert samples.times is not None
        steps = np.diff(samples.times, prepend=self._last)
        self._last = float(samples.times[-1])
        self._learn(steps[steps >= 0])
        if self.rate_hz is None:  # it still shows the pauses
            cuts = np.flatnonzero(steps > max(self._longest_step, _SHORTEST_PAUSE_S))
        else:
            cuts = np.flatnonzero(~((steps > 0) & (steps <= self._longest_step)))
        parts = []
        for first, stop in pairwise(sorted({0, *cuts.tolist(), len(steps)})):
            part = replace(samples, values=samples.values[first:stop], times=None)
            part = replace(part, lost=0, after_break=False) if first else part
            if self.rate_hz:
                parts += self._timed(part, samples.times[first:stop], steps[first], self.rate_hz)
            else:
                parts.append(replace(part, after_break=part.after_break or first in cuts))
        return parts

    def _timed(self, part: Samples, times: Floats, step: float, rate_hz: float) -> list[Samples]:
        if step == 0 or math.isnan(times[0]):  # a line with no time of its own has no place
            part, times = replace(part, values=part.values[1:]), times[1:]
        lost = round(min(step * rate_hz, 1e9)) - 1 if step > self._longest_step else 0
        part = replace(part, times=times, lost=lost, after_break=part.after_break or bool(step < 0))
        return [part] if len(times) else []

    def _learn(self, new_steps: Floats) -> None:
        self._steps = np.concatenate([self._steps, new_steps])[-_MOST_STEPS:]
        steps = self._steps[self._steps > 0]
        if len(steps) < _FEWEST_STEPS:
            self.rate_hz = None
            return
        # Whole seconds or milliseconds make the steps uneven, by one of them.
        usual = _median(steps)
        tick = next((x for x in (1, 1e-3) if abs(steps - x * np.rint(steps / x)).max() < 1e-6), 0)
        self._longest_step = max(1.6 * usual, usual + 1.5 * tick)
        rate_hz = 1 / steps[steps <= self._longest_step].mean()
        if len(steps) < (1 - _MOST_REPEATS) * len(self._steps):
            self.rate_hz = None
        elif self.rate_hz is None or abs(rate_hz / self.rate_hz - 1) > OSCILLATOR_ERROR / 2:
            self.rate_hz = rounded(rate_hz)


def rounded(rate_hz: float) -> float:
    """A measured rate, to the four digits that are shown."""
    return float(f"{rate_hz:.4g}")


def _median(values: Floats) -> float:
    """numpy's own is ten times slower on so few, and loads its masked arrays."""
    ordered = np.sort(values)
    return float(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2
