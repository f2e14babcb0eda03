"""Turns the stream's results into the log's entries. It does no I/O and reads no clock."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

from msgspec import Struct

from edge.contract import WindowSpec
from edge.engine.results import Alarm, Event, Outage, Phase, Window
from edge.history.log import LogRow
from edge.service.clock import Arrivals
from edge.service.feed import LULL_S

MINUTE_S = 60.0
MAX_UNWRITTEN = 5000  # while the log cannot be written


class Unknown(Struct, frozen=True):
    """The start or the end of a stretch of windows that are unlike anything learned."""

    type: ClassVar[Literal["unknown"]] = "unknown"
    phase: Phase
    label: str  # the nearest class
    start: float
    end: float | None


Span = Event | Alarm | Outage | Unknown


class UnknownStretches:
    """Finds them in the windows. A window with a sensor fault is no part of one."""

    def __init__(self, window: WindowSpec) -> None:
        self._seconds = 0.0 if window.kind == "still" else window.seconds
        self._lull_s = max(LULL_S, window.seconds, 1.5 * window.hop_s)
        self._nearest = Counter[str]()
        self._start = self.last_s = 0.0

    def feed(self, window: Window) -> list[Unknown]:
        is_over = window.faults or window.time - self.last_s > self._lull_s
        found = self.close() if is_over else []
        if window.unknown and not window.faults:
            if not self._nearest:
                self._start = window.time - self._seconds
                found.append(Unknown("start", window.label, self._start, None))
            self._nearest[window.label] += 1
            self.last_s = window.time
        return found

    def close(self) -> list[Unknown]:
        nearest, self._nearest = self._nearest.most_common(1), Counter()
        return [Unknown("end", label, self._start, self.last_s) for label, _ in nearest]


@dataclass
class _Minute:
    """What the windows of up to a minute of stream said."""

    number: int
    start: float  # in the run's time
    stream_start: float
    stream_end: float = 0.0
    classes: dict[str, float] = field(default_factory=dict)
    unknown_s: float = 0.0
    fault_s: float = 0.0
    anomaly: float | None = None
    max_temperature: float | None = None
    rms_squares: list[float] = field(default_factory=list)

    def add(self, window: Window, seconds: float) -> None:
        self.stream_end = window.time
        if window.faults:  # its figures mean nothing
            self.fault_s += seconds
            return
        if window.unknown:
            self.unknown_s += seconds
        else:
            self.classes[window.label] = self.classes.get(window.label, 0.0) + seconds
        self.anomaly = highest(self.anomaly, window.anomaly)
        self.max_temperature = highest(self.max_temperature, window.max_temperature)
        if window.rms is not None:
            self.rms_squares.append(window.rms**2)

    def entry(self, end: float) -> LogRow:
        squares = self.rms_squares
        details = {
            "seconds": round(sum(self.classes.values()) + self.unknown_s + self.fault_s, 3),
            "classes": {label: round(seconds, 3) for label, seconds in self.classes.items()},
            "unknown_s": round(self.unknown_s, 3),
            "fault_s": round(self.fault_s, 3),
            "anomaly": self.anomaly,
            "rms": math.sqrt(sum(squares) / len(squares)) if squares else None,
            "max_temperature": self.max_temperature,
        }
        label = max(self.classes, key=self.classes.__getitem__, default=None)
        return LogRow(self.number, "minute", label, self.start, max(self.start, end), details)


class LogWriter:
    """What is under way is an entry too, so that a power cut loses only its latest part."""

    def __init__(self) -> None:
        self.arrivals = Arrivals()
        self._numbers = itertools.count(1)
        self._ended: list[LogRow] = []
        self._open: dict[tuple[str, str | None], tuple[LogRow, Span]] = {}
        self._minute: _Minute | None = None
        self._latest_s = -math.inf  # the stream time of the last window

    def add_window(self, window: Window, hop_s: float, elapsed_s: float) -> None:
        self.arrivals.note(window.time, elapsed_s)
        step, self._latest_s = window.time - self._latest_s, window.time
        seconds = step if 0 < step <= max(1.5 * hop_s, LULL_S) else hop_s
        if self._minute and window.time - self._minute.stream_start > MINUTE_S + 1e-3:
            self._keep(self._minute_entry(self._minute))
            self._minute = None
        if self._minute is None:
            start = window.time - seconds
            self._minute = _Minute(next(self._numbers), self.arrivals.elapsed_at(start), start)
        self._minute.add(window, seconds)

    def add_span(self, span: Span, elapsed_s: float) -> None:
        if not isinstance(span, Unknown):
            self.arrivals.note(span.time, elapsed_s)
        key = span.type, span.sensor if isinstance(span, Outage) else None
        if key in self._open:
            entry, _ = self._open.pop(key)
        else:
            start = self.arrivals.elapsed_at(span.start)
            entry = LogRow(next(self._numbers), span.type, None, start, start, {})
        if span.end is None:
            self._open[key] = entry, span
        else:
            self._keep(_completed(entry, span, self.arrivals.elapsed_at(span.end), span.end))

    def unwritten(self, elapsed_s: float) -> list[LogRow]:
        """What has ended since ``mark_written``, and all that is under way."""
        entries = self._ended + ([self._minute_entry(self._minute)] if self._minute else [])
        for entry, span in self._open.values():
            if isinstance(span, Outage):  # no window need come while it lasts
                end, stream_end = elapsed_s, span.start + elapsed_s - entry.start
            else:
                end, stream_end = self.arrivals.elapsed_at(self._latest_s), self._latest_s
            entries.append(_completed(entry, span, end, stream_end))
        return entries

    def mark_written(self) -> None:
        self._ended = []

    def forget(self) -> None:
        """Drop all but the spans that are still under way."""
        self._ended, self._minute = [], None

    def under_way(self) -> set[int]:
        """The numbers of the entries that have not ended."""
        return {entry.number for entry, _ in self._open.values()}

    def _minute_entry(self, minute: _Minute) -> LogRow:
        return minute.entry(self.arrivals.elapsed_at(minute.stream_end))

    def _keep(self, entry: LogRow) -> None:
        self._ended.append(entry)
        del self._ended[:-MAX_UNWRITTEN]


def highest(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)


def _completed(entry: LogRow, span: Span, end: float, stream_end: float) -> LogRow:
    details: dict[str, Any] = {"seconds": round(max(0.0, stream_end - span.start), 3)}
    label = None
    match span:
        case Event():
            label, details["confidence"] = span.label, round(span.confidence, 3)
        case Alarm():
            label = span.label
            details |= {"peak": span.peak, "change": span.change}
        case Outage():
            details |= {"sensor": span.sensor, "cause": span.cause}
        case Unknown():
            details["nearest"] = span.label
    return entry._replace(label=label, end=max(entry.start, end), details=details)
