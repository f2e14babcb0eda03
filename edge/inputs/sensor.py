"""One named sensor: the stream that feeds it, its place in time, and its recent samples."""

from dataclasses import replace

import numpy as np

from edge.inputs.buffer import Buffer
from edge.inputs.clock import SampleClock
from edge.inputs.matching import Match
from edge.inputs.rates import OSCILLATOR_ERROR
from edge.signals.resample import slots_around_losses
from edge.signals.signal import Signal, gap_at, silence_at
from firmware_bridge.layout import Layout
from firmware_bridge.wire.base import Samples

RATE_SLACK = 0.05
_RECENT_S = 10.0
LATE_S = 1.2  # past a silence, in which samples that were only delayed may still come


class Sensor:
    """One sensor's state. Times named ``_at`` are the caller's, and the rest the stream's."""

    def __init__(self, name: str, source: str | None = None, given_hz: float | None = None) -> None:
        self.name, self.given_hz = name, given_hz
        self.source = source  # where it was given, or last heard
        self.match: Match | None = None
        self.clock = SampleClock(given_hz)
        self.buffer = Buffer(Layout(("",)))
        self.rate_hz = 0.0  # until the first samples are kept
        self.start = self.end = 0.0  # of the current unbroken run, with its last sample's period
        self.offset = 0.0  # from its own clock to the stream's
        self.started_at = self.heard_at = self.in_step_at = 0.0
        self.samples = self.lost = self.gaps = self.connections = 0
        self.notes: tuple[str, ...] = ()  # on what its stream leaves out
        # Up to here, samples were missing or their rate was unsure. That smears a spectrum.
        self.doubted_until = -np.inf
        self._lost_by_then = 0  # when samples were last kept
        self._is_running = False

    @property
    def layout(self) -> Layout:
        """What the kept samples' values mean."""
        return self.buffer.layout

    @property
    def is_misfit(self) -> bool:
        """True if its stream was heard, and refused."""
        return bool(self.match and self.match.problem)

    @property
    def timing_problem(self) -> str | None:
        """What is wrong with its rate or its losses, and the fix."""
        clock = self.clock
        if clock.is_guess:
            return "Too few samples have come to measure the rate. Give it with rate=."
        if not (clock.rate_hz and clock.measured) or (clock.is_replay and not clock.is_timed):
            return None
        if clock.may_lose_samples and not self.layout.shape:
            return (
                f"{clock.rate_hz:.3g} samples a second arrive, not "
                f"{clock.declared_hz or clock.expected_hz:g}, so that rate is used. Lines may be "
                "getting lost: print millis() on each, which shows where. If the sensor is just "
                f"slower, give rate={clock.rate_hz:.3g}."
            )
        if self.given_hz and abs(clock.rate_hz / self.given_hz - 1) > OSCILLATOR_ERROR:
            return (
                f"It runs at {clock.rate_hz:g} Hz, so rate={self.given_hz:g} is not used. Leave "
                "rate= out, or set the sensor to that rate."
            )
        is_slow = clock.measured.rate_hz < clock.rate_hz * (1 - RATE_SLACK - clock.measured.error)
        if is_slow and not clock.is_replay and (clock.is_timed or clock.is_uneven):
            return (
                f"Only {clock.measured.rate_hz:.3g} samples a second arrive, not "
                f"{clock.rate_hz:g}. Check the cable, the baud, and that its sketch never pauses."
            )
        if self.lost and self.doubted_until > self.end - _RECENT_S:
            return "Samples are being lost. Check the cable, and that the baud is high enough."
        return None

    def is_live(self, now: float) -> bool:
        """Whether its samples are still coming."""
        quiet_s = now - self.heard_at - self.clock.delay_s
        return self._is_running and quiet_s < silence_at(self.rate_hz) + LATE_S

    def is_settling(self, now: float, seconds: float) -> bool:
        """True while its stream is newer than this, or its rate is still to be measured."""
        is_measuring = self.match is not None and not self.is_misfit and not self.clock.rate_hz
        return is_measuring or (self._is_running and now - self.started_at < seconds)

    def is_stuttering(self, window_s: float) -> bool:
        """Whether gaps have lately cut its stream into pieces that are all shorter than this."""
        if self.gaps < 2:
            return False
        times = self.buffer.between(self.end - max(_RECENT_S, 3 * window_s), self.end).times
        gaps = np.flatnonzero(np.diff(times) > gap_at(self.rate_hz))
        lengths = times[[*gaps, -1]] - times[[0, *(gaps + 1)]] + 1 / self.rate_hz
        return len(gaps) >= 2 and bool(lengths.max() < window_s)

    def is_doubted(self, start_s: float, end_s: float) -> bool:
        """Whether bad timing may have smeared the spectrum of this span."""
        times = self.buffer.latest.between(start_s, end_s).times
        return start_s < self.doubted_until or slots_around_losses(times) is not None

    def recent(self, seconds: float) -> Signal:
        """The latest samples since the last break."""
        return self.buffer.between(max(self.start, self.end - seconds), self.end)

    def ending(self, match: Match | None) -> SampleClock | None:
        """The clock of a stream that ``match`` would end, as it may still hold samples."""
        is_same = match and self.match and match.heard == self.match.heard
        return None if is_same else self.clock

    def follow(self, match: Match | None, expected_hz: float | None) -> None:
        """Take a new match. A stream that goes on under it is not broken."""
        was_fed, is_fed = bool(self.match and self.match.layout), bool(match and match.layout)
        if was_fed and (self.ending(match) or not is_fed):
            self.clock, self._is_running = SampleClock(self.given_hz), False
        if match and is_fed:
            self.source = match.heard.source
        if is_fed and not was_fed:
            self.connections += 1
        self.match, self.clock.expected_hz = match, expected_hz

    def hear(self, samples: Samples) -> None:
        """Hand samples of its stream to its clock."""
        if self.match and self.match.layout:
            self.notes = samples.notes
            if self.match.is_printed and samples.printed:
                samples, self.notes = samples.printed, ()
            if self.match.columns is not None:
                samples = replace(samples, values=samples.values[:, self.match.columns])
            self.samples += len(samples.values)
            self.lost += self.clock.add(self.match.layout, samples)

    def restart(self, start: float, now: float) -> None:
        """Begin a new run after a break."""
        if self.rate_hz:
            self.gaps += 1
        self.start = self.end = self.offset = start
        self.started_at = self.in_step_at = now

    def keep(self, signal: Signal, now: float) -> None:
        """Keep samples that are on the stream's clock."""
        if signal.layout is not self.layout and signal.layout != self.layout:
            self.buffer = Buffer(signal.layout)
        self.buffer.append(signal.times, signal.values)
        end, gap_s = float(signal.times[-1]) + 1 / self.rate_hz, gap_at(self.rate_hz)
        if end - self.end > len(signal) / self.rate_hz + gap_s / 2:
            self.gaps += int(np.count_nonzero(np.diff(signal.times, prepend=self.end) > gap_s))
        has_lost, self._lost_by_then = self.lost > self._lost_by_then, self.lost
        if (has_lost or self.clock.is_doubtful) and not self.layout.shape:
            self.doubted_until = end
        self.end, self.heard_at, self._is_running = end, now, True
