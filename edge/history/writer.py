"""Turns the stream's results into the log's rows. It does no I/O and reads no clock."""

import itertools
import math
import statistics
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any

from edge.engine.results import Alarm, Event, Knock, Notice, Outage, Output, Span, Unknown, Window
from edge.engine.spans import LULL_S, SpanKey, key_of
from edge.history.log import LogRow

MINUTE_S = 60.0
MAX_UNWRITTEN = 5000  # while the log cannot be written
MARK_EVERY_S, MARKS = 0.5, 2000


class Arrivals:
    """When each recent second of the stream arrived. A replay may run faster than the clock."""

    def __init__(self) -> None:
        self._marks = deque[tuple[float, float]](maxlen=MARKS)  # (stream time, elapsed time)
        self._latest = -math.inf, 0.0

    def note(self, stream_s: float, elapsed_s: float) -> None:
        """Note that the stream has come so far, at so many seconds of the run."""
        if stream_s > self._latest[0]:
            self._latest = stream_s, elapsed_s
            if not self._marks or stream_s >= self._marks[-1][0] + MARK_EVERY_S:
                self._marks.append(self._latest)

    def elapsed_at(self, stream_s: float) -> float:
        """Give the second of the run at which a time of the stream arrived."""
        index = bisect_left(self._marks, (stream_s,))
        after, after_at = self._marks[index] if index < len(self._marks) else self._latest
        at_true_speed = max(0.0, after_at - (after - stream_s))
        if index == 0 or stream_s >= after:
            return min(at_true_speed, after_at)
        before, before_at = self._marks[index - 1]
        share = (stream_s - before) / (after - before)
        return max(at_true_speed, before_at + share * (after_at - before_at))


class _Minute:
    """What the windows of up to a minute of stream said."""

    def __init__(self, number: int, start: float, stream_start: float) -> None:
        self.number, self.start = number, start  # in the run's time
        self.stream_start = self.stream_end = stream_start
        self._classes: dict[str, float] = {}
        self._unknown_s = self._fault_s = self._alarm_s = 0.0
        self._figures: dict[str, list[float]] = {
            name: [] for name in ("anomaly", "rms", "velocity", "max_temperature")
        }

    def add(self, window: Window, seconds: float, is_alarm: bool) -> None:
        self.stream_end = window.time
        self._alarm_s += seconds if is_alarm else 0.0
        if window.faults:
            self._fault_s += seconds
        elif window.unknown and not is_alarm:  # a machine in alarm still runs, and at some speed
            self._unknown_s += seconds
        else:
            self._classes[window.label] = self._classes.get(window.label, 0.0) + seconds
        if window.anomaly is not None or not window.faults:  # or else its figures mean nothing
            for name, values in self._figures.items():
                if (value := getattr(window, name)) is not None:
                    values.append(value)

    def row(self, end: float) -> LogRow:
        anomalies, levels, velocities, temperatures = self._figures.values()
        seconds = sum(self._classes.values()) + self._unknown_s + self._fault_s
        details = {
            "seconds": round(seconds, 3),
            "classes": {label: round(seconds, 3) for label, seconds in self._classes.items()},
            "unknown_s": round(self._unknown_s, 3),
            "fault_s": round(self._fault_s, 3),
            "alarm_s": round(self._alarm_s, 3),
            "anomaly": max(anomalies, default=None),
            "usual_anomaly": statistics.median(anomalies) if anomalies else None,
            "rms": math.hypot(*levels) / math.sqrt(len(levels)) if levels else None,
            "velocity": statistics.median(velocities) if velocities else None,
            "max_temperature": max(temperatures, default=None),
        }
        label = max(self._classes, key=self._classes.__getitem__, default=None)
        is_troubled = self._alarm_s > 0 or self._unknown_s + self._fault_s > seconds / 2
        name = None if is_troubled else label
        return LogRow(self.number, "minute", name, self.start, max(self.start, end), details)


class LogWriter:
    """Makes the log's rows. What is under way has one too, so a power cut loses only its tail."""

    def __init__(self) -> None:
        self.arrivals = Arrivals()
        self._numbers = itertools.count(1)
        self._ended: list[LogRow] = []
        self._rows: dict[SpanKey, tuple[LogRow, Span]] = {}  # of the open spans
        self._minute: _Minute | None = None
        self._latest_s = -math.inf  # the stream time of the last window

    def add(
        self, results: Sequence[Output], under_way: Iterable[Span], hop_s: float, elapsed_s: float
    ) -> None:
        """Take the results that have come by so many seconds of the run."""
        for span in under_way:  # one that began before this run has no start line in it
            if span.start < 0 and key_of(span) not in self._rows:
                self._add_span(span, 0.0)
        if last := next((x for x in reversed(results) if isinstance(x, Window)), None):
            self.arrivals.note(last.time, elapsed_s)  # the rest came earlier
        for result in results:
            if isinstance(result, Window):
                self._add_window(result, hop_s)
            elif isinstance(result, Knock):
                self._add_knock(result, elapsed_s)
            elif not isinstance(result, Notice):
                self._add_span(result, elapsed_s)

    def unwritten(self, elapsed_s: float, under_way: Iterable[Span] = ()) -> list[LogRow]:
        """Give what has ended since ``mark_written``, and what is under way as it is now."""
        rows = self._ended + ([self._minute_row(self._minute)] if self._minute else [])
        current = {(key_of(span), span.start): span for span in under_way}
        for key, (row, line) in self._rows.items():
            span, stream_end = current.get((key, line.start), line), max(self._latest_s, line.time)
            is_lasting = span.type in ("alarm", "outage")  # it goes on while there are no windows
            end = elapsed_s if is_lasting else self.arrivals.elapsed_at(stream_end)
            rows.append(_completed(row, span, end, stream_end))
        return rows

    def mark_written(self) -> None:
        """Note that the rows of ``unwritten`` are stored."""
        self._ended = []

    def forget(self) -> None:
        """Drop all but the spans that are still under way."""
        self._ended, self._minute = [], None

    def under_way(self) -> set[int]:
        """Give the numbers of the rows that have not ended."""
        return {row.number for row, _ in self._rows.values()}

    def _add_window(self, window: Window, hop_s: float) -> None:
        step, self._latest_s = window.time - self._latest_s, window.time
        seconds = step if 0 < step <= max(1.5 * hop_s, LULL_S) else hop_s
        if self._minute and window.time - self._minute.stream_start > MINUTE_S + 1e-3:
            self._keep(self._minute_row(self._minute))
            self._minute = None
        if self._minute is None:
            start = window.time - seconds
            self._minute = _Minute(next(self._numbers), self.arrivals.elapsed_at(start), start)
        self._minute.add(window, seconds, ("alarm", "") in self._rows)

    def _add_span(self, span: Span, elapsed_s: float) -> None:
        is_resumed = span.start < 0 and span.type in ("alarm", "outage")
        if key_of(span) in self._rows:
            row, _ = self._rows.pop(key_of(span))
        elif span.end is not None and not is_resumed:
            return  # the run in which it began has its row
        else:
            start = self._elapsed_at(span.start, span, elapsed_s)
            if span.type == "outage" and span.start <= 0:  # since before the first sample
                start = 0.0
            details = {"resumed": True} if is_resumed else {}
            row = LogRow(next(self._numbers), span.type, None, start, start, details)
        if span.end is None:
            self._rows[key_of(span)] = row, span
        else:
            end = self._elapsed_at(span.end, span, elapsed_s)
            self._keep(_completed(row, span, end, span.end))

    def _add_knock(self, knock: Knock, elapsed_s: float) -> None:
        self.arrivals.note(knock.time, elapsed_s)
        start, end = map(self.arrivals.elapsed_at, (knock.start, knock.end))
        seconds = round(knock.end - knock.start, 3)
        details = {"seconds": seconds, "peak": knock.peak, "change": knock.change}
        self._keep(LogRow(next(self._numbers), "knock", None, start, end, details))

    def _elapsed_at(self, stream_s: float, line: Span, elapsed_s: float) -> float:
        if line.type == "outage":  # the stream may not have begun, so count back from now
            return max(0.0, elapsed_s - max(0.0, line.time - stream_s))
        if line.time > 0:  # a resumed span's is not of this stream
            self.arrivals.note(line.time, elapsed_s)
        return self.arrivals.elapsed_at(stream_s)

    def _minute_row(self, minute: _Minute) -> LogRow:
        return minute.row(self.arrivals.elapsed_at(minute.stream_end))

    def _keep(self, row: LogRow) -> None:
        self._ended.append(row)
        del self._ended[:-MAX_UNWRITTEN]


def _completed(row: LogRow, span: Span, end: float, stream_end: float) -> LogRow:
    end, label = max(row.start, end), None
    details: dict[str, Any] = {"seconds": round(max(0.0, stream_end - span.start), 3)}
    match span:
        case Event():
            label = span.label
            details |= {"confidence": round(span.confidence, 3), "count": span.count}
        case Alarm():
            label = span.label
            details |= {"peak": span.peak, "change": span.change, "level": span.level}
        case Outage():
            seconds = round(end - row.start, 3)
            details |= {"sensor": span.sensor, "cause": span.cause, "seconds": seconds}
        case Unknown():
            details["nearest"] = span.label
    return row._replace(label=label, end=end, details=row.details | details)
