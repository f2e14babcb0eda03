"""Gives one sensor's samples their times, for as long as one connection lasts.

Samples are timed by the board's clock if it sends one, and otherwise by their count and the rate:
never by when they arrived. Arrival shows where the stream fell silent, and decides what to believe:

- A printed clock is believed once its rate agrees with the given, the model's or the measured one.
  One that never does, as when its unit was guessed wrongly, still counts the lost lines.
- A given rate is believed until arrivals steadily contradict it, unless the stream is a replay.
  A board that stores a snapshot and then sends it, far slower or faster, replays it too.
- Once a given rate is contradicted the timing stays in doubt, as the sensor is not set up as its
  owner thinks.
- Where fewer samples come than should, and nothing numbers them, the sensor may be slow or may
  lose them. The two look alike, so the timing stays in doubt.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from edge.arrays import Floats
from edge.inputs.rates import (
    OSCILLATOR_ERROR,
    MeanRate,
    Measurement,
    PrintedClock,
    RateMeter,
    rounded,
)
from edge.signals.signal import Signal, concatenated, gap_at, silence_at
from firmware_bridge.layout import Layout
from firmware_bridge.wire.base import Samples

MEASURE_S = 2.0
_LONGEST_HOLD_S = 6.0  # of waiting for the arrivals that would show the rate
_SHORTEST_MEASURE_S = 0.25
_REMEASURE_S, _LATELY_S = 1.0, 3.0
_REMEASURE_FRAMES_S = 4.0  # a picture has no tones that a wrong rate could move
_UNREAD_S = 5.0  # without a poll, after which the port's buffer may have overflowed
_LONGEST_DELAY_S = 10.0  # between the bursts of an unbroken stream
_NEW_PACE = 0.1  # a rate that moves by this share makes a break
_REFINED_BY = 0.001  # well under the 1% by which a tone may move before it alarms
_CONTRADICTED_S = 600.0  # a given rate stays in doubt so long, as losses come and go
_LAST_RESORT_HZ = 1.0
_REPLAY_SPEED = 1.8  # from which a program or a virtual port is taken to be replaying
_LONGEST_SNAPSHOT_S = 60.0  # that sending one takes
_CLOCK_SLACK = 0.25  # by which a printed clock's rate may differ from the one that confirms it
_MOST_LOSS = 0.25  # a stream that is slower than that is not the same one with losses


@dataclass
class _Arrival:
    """What one poll brought."""

    at: float
    wait_s: float  # since the arrival before
    quiet_s: float  # the part of that wait in which polls found nothing
    runs: list[tuple[Layout, Samples]]

    @property
    def count(self) -> int:
        """The samples that it accounts for, be they lost."""
        return sum(len(samples.values) + samples.lost for _, samples in self.runs)


class SampleClock:
    """Holds a stream's samples until its rate is known, and then times them."""

    def __init__(self, given_hz: float | None) -> None:
        self.declared_hz = self.rate_hz = given_hz
        self.expected_hz: float | None = None  # the model's
        self.measured: Measurement | None = None
        self.is_guess = False  # the samples came in one burst, so their rate is unknown
        self.is_timed = False  # by the board's clock
        self.is_counted = False  # so that every loss is known
        self.is_replay = False
        self.is_uneven = False  # samples have lately not come at the rate in use
        self.delay_s = 0.0  # for which samples were lately held back, and then came all at once
        self._delayed_at = self._contradicted_at = -math.inf
        self._may_be_replay = self._has_paused = False
        self._resumed_at = math.inf  # when samples began, or came again after a silence
        self._meter, self._mean = RateMeter(), MeanRate()
        self._printed: PrintedClock | None = None
        self._measure_at = -math.inf
        self._held: list[_Arrival] = []
        self._runs: list[tuple[Layout, Samples]] = []
        self._arrived_at: float | None = None
        self._quiet_s = self._poll_s = 0.0
        self._polled_at = math.inf
        self._layout: Layout | None = None  # None until the first samples, and for a break
        self._origin = 0.0  # the board's time at the last break, or else ours at index 0
        self._index: int | None = 0  # of the next sample; None after one with its own time
        self._last_time = 0.0

    @property
    def is_silent(self) -> bool:
        """Whether nothing has come for longer than a delay would explain."""
        return self._quiet_s > self._patience_s() + self.delay_s

    @property
    def may_lose_samples(self) -> bool:
        """Whether fewer come than the given or the model's rate, with nothing to number them."""
        due_hz = self.declared_hz or self.expected_hz
        if self.is_counted or not (due_hz and self.rate_hz):
            return False
        return 1 - _MOST_LOSS < self.rate_hz / due_hz < 1 - OSCILLATOR_ERROR

    @property
    def is_doubtful(self) -> bool:
        """Whether a change in the spectrum could come from the timing, and not from the machine."""
        was_contradicted = self._polled_at - self._contradicted_at < _CONTRADICTED_S
        return self.is_uneven or self.may_lose_samples or (was_contradicted and not self.is_timed)

    def add(self, layout: Layout, samples: Samples) -> int:
        """Take samples, and return how many were lost before or among them."""
        self.is_replay = self.is_replay or samples.pace == "replay"
        self._may_be_replay = samples.pace != "real"
        if samples.times is not None and not samples.rate_hz:
            return self._add_printed(layout, samples)
        if samples.rate_hz and samples.rate_hz != self.declared_hz:
            if samples.times is None:  # the count so far was at another rate
                samples = replace(samples, after_break=True)
            self.declared_hz = self.rate_hz = samples.rate_hz
        self._printed, self.is_timed = None, samples.times is not None
        self.is_counted = self.is_timed or samples.is_counted
        self._runs.append((layout, samples))
        return samples.lost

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
            elif self._printed and self._printed.rate_hz:
                self.rate_hz, self.is_timed = self._printed.rate_hz, True
            else:
                self.rate_hz, self.is_guess = self.expected_hz or _LAST_RESORT_HZ, True
        return self._time_held(self.rate_hz) if self.rate_hz else []

    def _add_printed(self, layout: Layout, samples: Samples) -> int:
        if self._printed is None:
            self._printed, self.is_timed = PrintedClock(), False
        parts = self._printed.split(samples)
        self.is_counted = samples.is_counted or self._printed.rate_hz is not None
        self.is_timed = self.is_timed and self._printed.rate_hz is not None
        self._weigh_printed_clock()
        rate_hz, lost = self.rate_hz or self._printed.rate_hz or _LAST_RESORT_HZ, 0
        for part in parts:
            pause_s = (part.lost + 1) / rate_hz
            if pause_s > silence_at(rate_hz):  # or a garbled digit, so arrival places what follows
                part = replace(part, lost=0, after_break=True)
            elif pause_s <= gap_at(rate_hz):
                lost += part.lost
            self._runs.append((layout, part))
        return lost

    def _weigh_printed_clock(self) -> None:
        if not (self._printed and (printed_hz := self._printed.rate_hz)):
            return
        if not self.is_timed:
            others = self.declared_hz, self.expected_hz, self.measured and self.measured.rate_hz
            is_confirmed = any(hz and abs(printed_hz / hz - 1) < _CLOCK_SLACK for hz in others)
            if not (is_confirmed or (self.is_replay and not self.declared_hz)):
                return
            if self.rate_hz and abs(printed_hz / self.rate_hz - 1) > _NEW_PACE:
                self._layout = None
        self.rate_hz, self.is_timed, self.is_guess = printed_hz, True, False

    def _arrive(self, now: float) -> None:
        wait_s = 0.0 if self._arrived_at is None else now - self._arrived_at
        arrival = _Arrival(now, wait_s, self._quiet_s, self._runs)
        self._held.append(arrival)
        self._resumed_at = min(self._resumed_at, now)
        if arrival.quiet_s > self._patience_s():
            self._resumed_at, self._has_paused = now, True
        self._meter.add(now, arrival.count)
        self._runs, self._arrived_at, self._quiet_s = [], now, 0.0
        if now >= self._measure_at or (self.measured is None and not self.is_replay):
            is_settled_camera = self.measured and self._layout and self._layout.shape
            self._measure_at = now + (_REMEASURE_FRAMES_S if is_settled_camera else _REMEASURE_S)
            measured = self._meter.measure(self._poll_s)
            if measured and measured.span_s >= MEASURE_S:
                self._adopt(measured)
            self.is_uneven = measured is not None and self._is_uneven(measured)

    def _is_uneven(self, measured: Measurement) -> bool:
        if self.is_timed or not self.rate_hz or self._is_sped_up(measured):
            return False
        if self._may_be_snapshot(measured):
            return not self._has_paused
        if abs(measured.rate_hz / self.rate_hz - 1) > OSCILLATOR_ERROR:  # be it not yet sure
            return True
        lately = self._meter.measure(self._poll_s, _LATELY_S) or measured
        return abs(lately.rate_hz / measured.rate_hz - 1) > lately.error

    def _is_sped_up(self, measured: Measurement) -> bool:
        if not (self.declared_hz and self._may_be_replay):
            return False
        return self.is_replay or measured.rate_hz > _REPLAY_SPEED * self.declared_hz

    def _may_be_snapshot(self, measured: Measurement) -> bool:
        if not self.declared_hz or self._polled_at - self._resumed_at > _LONGEST_SNAPSHOT_S:
            return False
        speed = measured.rate_hz / self.declared_hz
        return speed < 1 / _REPLAY_SPEED or (self._has_paused and speed > _REPLAY_SPEED)

    def _adopt(self, measured: Measurement) -> None:
        self.measured, self.is_replay = measured, self.is_replay or self._is_sped_up(measured)
        self._weigh_printed_clock()
        if self.is_timed:
            return
        if self.declared_hz and (self.is_replay or self._may_be_snapshot(measured)):
            self._retime(self.declared_hz)
        elif measured.is_steady or not self.declared_hz:
            self._follow(measured)

    def _follow(self, measured: Measurement) -> None:
        likely = self.declared_hz or self.expected_hz
        current = None if self.is_guess else self.rate_hz
        # Stricter once a rate is in use, so that one at the edge does not flip back and forth.
        if likely and measured.agrees_with(likely, 0.5 if current else 1.0):
            self._retime(likely)
        elif not (current and measured.agrees_with(current)):
            self._mean = MeanRate()
            self._retime(rounded(self._mean.add(measured)))
        elif current != likely and abs(self._mean.add(measured) / current - 1) > _REFINED_BY:
            self._retime(rounded(self._mean.rate_hz))
        if self.declared_hz and self.rate_hz != self.declared_hz:
            self._contradicted_at = self._polled_at

    def _retime(self, rate_hz: float) -> None:
        if self.rate_hz and abs(rate_hz / self.rate_hz - 1) > _NEW_PACE:
            self._layout = None
        elif rate_hz != self.rate_hz and self._index is not None:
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

    def _note_delay(self, arrival: _Arrival, rate_hz: float) -> None:
        """A program's buffer, or a radio link, may always pass samples on in bursts."""
        is_late = silence_at(rate_hz) < arrival.wait_s < _LONGEST_DELAY_S
        if is_late and abs(arrival.count / rate_hz / arrival.wait_s - 1) < 0.2:
            self.delay_s, self._delayed_at = arrival.wait_s, arrival.at
        elif arrival.at - self._delayed_at > _LONGEST_DELAY_S:
            self.delay_s = 0.0

    def _time_held(self, rate_hz: float) -> list[tuple[Signal, bool]]:
        held, self._held = self._held, []
        runs: list[tuple[list[Signal], bool]] = []
        for arrival in held:
            self._note_delay(arrival, rate_hz)
            if not self.is_timed and self._follows_gap(arrival, rate_hz):
                self._layout = None
            for layout, samples in arrival.runs:
                signal, after_break = self._timed(layout, samples, rate_hz)
                if after_break or not runs:
                    runs.append(([], after_break))
                runs[-1][0].append(signal)
        return [(concatenated(signals), after_break) for signals, after_break in runs]

    def _timed(self, layout: Layout, samples: Samples, rate_hz: float) -> tuple[Signal, bool]:
        after_break = samples.after_break or (layout is not self._layout and layout != self._layout)
        if samples.times is None or not self.is_timed:
            after_break = after_break or self._index is None
            times = self._by_count(samples, rate_hz, after_break)
        else:
            if self._index is not None and not after_break:  # the clock takes over from the count
                step_s = (samples.lost + 1) / rate_hz
                self._origin = float(samples.times[0]) - self._last_time - step_s
            after_break = after_break or samples.times[0] - self._origin <= self._last_time
            self._origin = float(samples.times[0]) if after_break else self._origin
            times, self._index = samples.times - self._origin, None
        self._layout, self._last_time = layout, float(times[-1])
        return Signal(layout, times, samples.values), bool(after_break)

    def _by_count(self, samples: Samples, rate_hz: float, after_break: bool) -> Floats:
        if after_break or self._index is None:
            self._origin, self._index = 0.0, -samples.lost
        first = self._index + samples.lost
        self._index = first + len(samples.values)
        return self._origin + np.arange(first, self._index, dtype=np.float64) / rate_hz
