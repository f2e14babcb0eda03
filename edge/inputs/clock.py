"""Gives one sensor's samples their times, for as long as one connection lasts.

Samples are timed by the board's clock if it sends one, and otherwise by their count and the rate:
never by when they arrived. Arrival only shows the rate, and where the stream fell silent.
"""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats
from edge.signals.signal import Signal, concatenated, silence_at
from firmware_bridge.layout import Layout
from firmware_bridge.wire.base import Samples

MEASURE_S = 2.0
_LONGEST_HOLD_S = 6.0  # of waiting for the arrivals that would show the rate
_SHORTEST_MEASURE_S = 0.25
_REMEASURE_S = 2.0
_UNREAD_S = 5.0  # without a poll, after which the port's buffer may have overflowed
_NEW_PACE = 0.1  # a rate that moves by this share makes a break
_LAST_RESORT_HZ = 1.0
_SPAN_S, _FEWEST_ARRIVALS = 10.0, 8  # over which the rate is measured
_LEAST_DOUBT_S = 0.04


@dataclass(frozen=True)
class Measurement:
    rate_hz: float
    span_s: float
    doubt_s: float  # about when a sample arrived

    @property
    def error(self) -> float:
        """Relative: a board's oscillator, plus the doubt at both ends of the span."""
        return 0.02 + 2 * self.doubt_s / self.span_s

    def agrees_with(self, rate_hz: float, share_of_error: float = 1.0) -> bool:
        return abs(self.rate_hz / rate_hz - 1) <= share_of_error * self.error


class RateMeter:
    """Measures a stream's rate from when its samples arrive."""

    def __init__(self) -> None:
        self._arrivals: deque[tuple[float, int]] = deque()  # when, and how many by then

    def add(self, now: float, count: int) -> None:
        arrivals = self._arrivals
        total = count + (arrivals[-1][1] if arrivals else 0)
        if arrivals and arrivals[-1][0] >= now:
            now = arrivals.pop()[0]
        arrivals.append((now, total))
        while len(arrivals) > _FEWEST_ARRIVALS and now - arrivals[0][0] > _SPAN_S:
            arrivals.popleft()

    def measure(self, poll_s: float) -> Measurement | None:
        """The rate since the last silence, if three arrivals show it."""
        if len(self._arrivals) < 3:
            return None
        times, counts = np.array(self._arrivals).T
        waits = np.diff(times)
        usual = np.sort(waits)[(len(waits) - 1) // 2]
        silences = np.flatnonzero(waits > silence_at(1 / usual))
        start = silences[-1] + 1 if len(silences) else 0
        times, counts = times[start:], counts[start:]
        if len(times) < 3:
            return None
        # The median of long slopes: one late poll does not move it.
        half = (len(times) + 1) // 2
        slopes = np.sort((counts[half:] - counts[:-half]) / (times[half:] - times[:-half]))
        median = (slopes[len(slopes) // 2] + slopes[(len(slopes) - 1) // 2]) / 2
        doubt_s = max(_LEAST_DOUBT_S, min(poll_s, 1 / median))
        return Measurement(float(median), float(times[-1] - times[0]), doubt_s)


@dataclass
class _Arrival:
    """What one poll brought."""

    at: float
    wait_s: float  # since the arrival before
    quiet_s: float  # the part of that wait in which polls found nothing
    runs: list[tuple[Layout, Samples]]

    @property
    def count(self) -> int:
        return sum(len(samples.values) + samples.lost for _, samples in self.runs)


class SampleClock:
    def __init__(self, given_hz: float | None) -> None:
        self.declared_hz = self.rate_hz = given_hz
        self.expected_hz: float | None = None  # the model's
        self.measured: Measurement | None = None
        self.is_guess = False  # the samples came in one burst, so their rate is unknown
        self._meter = RateMeter()
        self._measure_at = -math.inf
        self._held: list[_Arrival] = []
        self._runs: list[tuple[Layout, Samples]] = []
        self._arrived_at: float | None = None
        self._quiet_s = self._poll_s = 0.0
        self._polled_at = math.inf
        self._layout: Layout | None = None  # None until the first samples, and for a break
        self._origin = 0.0  # the board's time at the last break, or else ours at index 0
        self._index = 0
        self._last_time = 0.0

    @property
    def is_silent(self) -> bool:
        return self._quiet_s > self._patience_s()

    def add(self, layout: Layout, samples: Samples) -> None:
        self._runs.append((layout, samples))
        if samples.rate_hz:
            self.declared_hz = self.rate_hz = samples.rate_hz

    def release(self, now: float) -> list[tuple[Signal, bool]]:
        """The runs of samples that can be timed by now, each with whether it follows a break.

        Times start at 0 after a break. Call it on every poll, after ``add``.
        """
        self._poll_s = max(0.9 * self._poll_s, now - self._polled_at)
        self._polled_at = now
        if self._runs:
            self._arrive(now)
        elif self._arrived_at is not None:
            self._quiet_s = now - self._arrived_at
        if self.rate_hz is None and self._held and now - self._held[0].at > _LONGEST_HOLD_S:
            return self.flush(now)
        return self._time_held(self.rate_hz) if self.rate_hz and self._held else []

    def flush(self, now: float) -> list[tuple[Signal, bool]]:
        """Time whatever is held, by the best rate there is."""
        if self._runs:
            self._arrive(now)
        if self.rate_hz is None and self._held:
            rough = self._meter.measure(self._poll_s)
            if rough and rough.span_s >= _SHORTEST_MEASURE_S:
                self._adopt(rough)
            else:
                self.rate_hz, self.is_guess = self.expected_hz or _LAST_RESORT_HZ, True
        return self._time_held(self.rate_hz) if self.rate_hz else []

    def _arrive(self, now: float) -> None:
        wait_s = 0.0 if self._arrived_at is None else now - self._arrived_at
        arrival = _Arrival(now, wait_s, self._quiet_s, self._runs)
        self._held.append(arrival)
        self._meter.add(now, arrival.count)
        self._runs, self._arrived_at, self._quiet_s = [], now, 0.0
        if now >= self._measure_at or self.measured is None:
            self._measure_at = now + _REMEASURE_S
            measured = self._meter.measure(self._poll_s)
            if measured and measured.span_s >= MEASURE_S:
                self._adopt(measured)

    def _adopt(self, measured: Measurement) -> None:
        self.measured = measured
        if self.declared_hz:
            return
        expected, current = self.expected_hz, None if self.is_guess else self.rate_hz
        # Stricter once a rate is in use, so that one at the edge does not flip back and forth.
        if expected and measured.agrees_with(expected, 0.5 if current else 1.0):
            self._retime(expected)
        elif not (current and measured.agrees_with(current)):
            self._retime(float(f"{measured.rate_hz:.4g}"))

    def _retime(self, rate_hz: float) -> None:
        if self.rate_hz and abs(rate_hz / self.rate_hz - 1) > _NEW_PACE:
            self._layout = None
        elif rate_hz != self.rate_hz:
            self._origin, self._index = self._last_time, 1
        self.rate_hz, self.is_guess = rate_hz, False

    def _patience_s(self) -> float:
        if self.rate_hz is None:
            return _LONGEST_HOLD_S
        slowest = min(self.rate_hz, self.measured.rate_hz if self.measured else math.inf)
        return silence_at(slowest)

    def _follows_gap(self, arrival: _Arrival, rate_hz: float) -> bool:
        """A late burst that makes up for the wait was only delayed."""
        if arrival.quiet_s > self._patience_s():
            due = self.measured.rate_hz * arrival.wait_s if self.measured else 0.0
            return abs(arrival.count - due) > 0.2 * due
        unread_s = arrival.wait_s - arrival.quiet_s
        return unread_s > _UNREAD_S and arrival.count / rate_hz < 0.8 * unread_s

    def _time_held(self, rate_hz: float) -> list[tuple[Signal, bool]]:
        held, self._held = self._held, []
        runs: list[tuple[list[Signal], bool]] = []
        for arrival in held:
            if arrival.runs[0][1].times is None and self._follows_gap(arrival, rate_hz):
                self._layout = None
            for layout, samples in arrival.runs:
                signal, after_break = self._timed(layout, samples, rate_hz)
                if after_break or not runs:
                    runs.append(([], after_break))
                runs[-1][0].append(signal)
        return [(concatenated(signals), after_break) for signals, after_break in runs]

    def _timed(self, layout: Layout, samples: Samples, rate_hz: float) -> tuple[Signal, bool]:
        after_break = samples.after_break or (layout is not self._layout and layout != self._layout)
        if samples.times is None:
            times = self._by_count(samples, rate_hz, after_break)
        else:
            after_break = after_break or samples.times[0] - self._origin <= self._last_time
            self._origin = float(samples.times[0]) if after_break else self._origin
            times = samples.times - self._origin
        self._layout, self._last_time = layout, float(times[-1])
        return Signal(layout, times, samples.values), bool(after_break)

    def _by_count(self, samples: Samples, rate_hz: float, after_break: bool) -> Floats:
        if after_break:
            self._origin, self._index = 0.0, -samples.lost
        first = self._index + samples.lost
        self._index = first + len(samples.values)
        return self._origin + np.arange(first, self._index, dtype=np.float64) / rate_hz
