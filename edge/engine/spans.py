"""The one table of what is under way: an event, an alarm, an unknown stretch, and outages.

- There is one span of each type at a time, but an outage for each sensor.
- A span gives one ``start`` line, then any ``rise`` lines, then exactly one ``end`` line.
- The table holds each open span with its current values, as a ``start`` line.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any, TypeVar

from msgspec.structs import replace

from edge.contract import WindowSpec
from edge.engine.results import Alarm, Outage, Span, Unknown, Window

LULL_S = 2.0  # an unknown stretch goes on through known windows for this long

SpanKey = tuple[str, str]
S = TypeVar("S", bound=Span)


def key_of(span: Span) -> SpanKey:
    """Give what all the lines of a span share, and no other span has while it is open."""
    return span.type, span.sensor if span.type == "outage" else ""


class Spans:
    """Holds the spans that have started and not ended. Change them only by its methods."""

    def __init__(self) -> None:
        self.alarm: Alarm | None = None
        self.unknown: Unknown | None = None
        self.outages: dict[str, Outage] = {}  # by sensor
        self._open: dict[SpanKey, Span] = {}

    @property
    def under_way(self) -> tuple[Span, ...]:
        """The open spans, oldest first."""
        return tuple(self._open.values())

    def keep(self, span: S) -> S:
        """Open a span, or bring an open one up to date, and return it."""
        self._open[key_of(span)] = span
        self._sort()
        return span

    def end(self, span: S, time: float, end: float, **values: Any) -> S:
        """Close an open span, and return its end line."""
        self._close(span)
        end = round(max(end, span.start), 6)
        return replace(span, phase="end", time=round(time, 6), end=end, **values)

    def follow(self, lines: Iterable[S]) -> list[S]:
        """Open and close spans as these start and end lines say, and return the lines."""
        lines = list(lines)
        for line in lines:
            if line.phase == "end":
                self._close(line)
            else:
                self.keep(line)
        return lines

    def _close(self, span: Span) -> None:
        del self._open[key_of(span)]
        self._sort()

    def _sort(self) -> None:
        spans = self._open.values()
        self.alarm = next((span for span in spans if span.type == "alarm"), None)
        self.unknown = next((span for span in spans if span.type == "unknown"), None)
        self.outages = {span.sensor: span for span in spans if span.type == "outage"}


class UnknownDetector:
    """Finds the unknown stretches. A window with a sensor fault is no part of one."""

    def __init__(self, window: WindowSpec, spans: Spans) -> None:
        self._spans = spans
        self._seconds = 0.0 if window.kind == "still" else window.seconds
        self._lull_s = max(LULL_S, window.seconds, 1.5 * window.hop_s)
        self._nearest = Counter[str]()
        self._last_s = 0.0  # of the latest unknown window

    def feed(self, window: Window) -> list[Unknown]:
        """Give the start and the end that this window causes."""
        if not (window.unknown or self._spans.unknown):
            return []
        is_over = window.faults or window.time - self._last_s > self._lull_s
        lines = self.close(window.time) if is_over else []
        if window.unknown and not window.faults:
            self._nearest[window.label] += 1
            self._last_s, label = window.time, self._nearest.most_common(1)[0][0]
            if not (stretch := self._spans.unknown):
                start = round(window.time - self._seconds, 6)
                lines.append(self._spans.keep(Unknown("start", window.time, label, start, None)))
            elif label != stretch.label:
                self._spans.keep(replace(stretch, label=label))
        return lines

    def close(self, time: float | None = None) -> list[Unknown]:
        """End the open stretch at its last unknown window."""
        if not (stretch := self._spans.unknown):
            return []
        self._nearest.clear()
        return [self._spans.end(stretch, self._last_s if time is None else time, self._last_s)]
