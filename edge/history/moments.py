"""Chooses, from the stream's results alone, the moments that may be worth a clip."""

from collections import deque
from dataclasses import dataclass
from heapq import nlargest
from typing import NamedTuple

import numpy as np

from edge.arrays import Floats
from edge.contract import WindowSpec
from edge.engine.results import Alarm, Event, Knock, Output, Unknown, Window
from edge.protocol.history import Reason

# A clip is so many windows long, within these bounds in seconds, and never under one window.
CLIP_WINDOWS, SHORTEST_WINDOWS, LONGEST_S = 2.5, 1.25, 30.0
LEAST_S: dict[Reason, float] = {"unsure": 2.0, "event": 5.0, "unknown": 10.0, "alarm": 10.0}
LASTING_TAKES = 4
SETTLING = 1.5  # a lasting state is cut from the middle of this many clip lengths
AGAIN_S = 60.0  # a lasting alarm or unknown stretch may have changed, so it is looked at again
DRIFT_WEIGHT, LEAST_DOUBT = 0.4, 0.2
DOUBT_STEPS = 8  # spans that are judged within one clip's length


class Moment(NamedTuple):
    """A part of the stream that may be worth a clip."""

    reason: Reason
    start: float  # in stream time
    end: float
    label: str | None = None  # of the event
    change: str | None = None  # the alarm's words
    began: float | None = None  # when its alarm or unknown stretch did


@dataclass
class _Followed:
    """An open span, and when it is next cut."""

    span: Event | Alarm | Unknown
    due: float
    was_cut: bool = False


def doubt(scores: Floats) -> float:
    """How torn the model is over consecutive windows' scores: 1 if two classes tie throughout.

    Scores that drift from the first windows to the last count against it. They mark a change from
    one state to another, and no one label would be right for that.
    """
    if scores.shape[1] < 2:
        return 0.0
    top = np.sort(scores, axis=1)
    part = max(1, len(scores) // 4)
    drift = np.linalg.norm(scores[:part].sum(axis=0) - scores[-part:].sum(axis=0)) / part
    return float(1 - (top[:, -1] - top[:, -2]).mean() - DRIFT_WEIGHT * drift)


class Chooser:
    """Finds the moments of one stream of windows and spans."""

    def __init__(self, window: WindowSpec) -> None:
        self.window = window
        self._is_take = window.kind == "take"
        self._window_s = 0.0 if window.kind == "still" else window.seconds
        self._gap_s = max(1.5 * window.hop_s, 2.0)
        self._recent: deque[Window] = deque()  # with no gap or fault among them
        self._followed: dict[str, _Followed] = {}
        self._unsure: tuple[float, Moment] | None = None  # the best so far, and its doubt
        self._judged_at = self._event_end = -np.inf
        self._unsure_s = self._length("unsure")
        self._kept_s = SETTLING * self._length("unknown")

    def add(self, result: Output) -> list[Moment]:
        """Give the moments that fall due with any result."""
        match result:
            case Window():
                return self.add_window(result)
            case Event() | Alarm() | Unknown():
                return self.add_span(result)
            case Knock(start=start):
                return [Moment("knock", start, result.end, change=result.change, began=start)]
        return self.close() if result.type == "outage" else []

    def add_window(self, window: Window) -> list[Moment]:
        """Give the moments that fall due with a window."""
        moments, recent = [], self._recent
        is_spoilt = bool(window.faults) and window.anomaly is None
        if recent and (
            is_spoilt
            or not 0 < window.time - recent[-1].time <= self._gap_s
            or len(window.scores) != len(recent[-1].scores)
        ):
            recent.clear()
        if not is_spoilt:
            recent.append(window)
            while recent[0].time < window.time - self._kept_s:
                recent.popleft()
        if self._unsure and window.time >= self._unsure[1].end + self._unsure_s - 1e-6:
            moments += self.close()
        if recent and window.time >= self._judged_at + self._unsure_s / DOUBT_STEPS - 1e-6:
            self._judge(window.time)
        for state in self._followed.values():
            if window.time >= state.due:
                moments += self._cut(state, window.time)
        return moments

    def add_span(self, span: Event | Alarm | Unknown) -> list[Moment]:
        """Follow a span's line. One that ends before it was cut is cut now."""
        if span.end is None:
            since = span.time if span.phase == "rise" else max(span.start, 0.0)
            self._followed[span.type] = _Followed(span, since + SETTLING * self._length(span.type))
            return []
        state = self._followed.pop(span.type, None)
        return self._cut(_Followed(span, span.end), span.end) if state and not state.was_cut else []

    def close(self) -> list[Moment]:
        """The unsure moment that is waiting to see whether a better one overlaps it."""
        waiting, self._unsure = self._unsure, None
        return [waiting[1]] if waiting else []

    def _length(self, reason: Reason) -> float:
        if self._is_take:  # one take, unless something lasts for many
            return self._window_s * (LASTING_TAKES if reason in ("unknown", "alarm") else 1)
        wanted = min(max(CLIP_WINDOWS * self._window_s, LEAST_S[reason]), LONGEST_S)
        return max(wanted, SHORTEST_WINDOWS * self._window_s)

    def _judge(self, end: float) -> None:
        start = end - self._unsure_s
        first_end = start + self._window_s
        if self._recent[0].time > first_end + 1e-6 or "alarm" in self._followed:
            return
        self._judged_at = end
        windows = [window for window in self._recent if window.time >= first_end - 1e-6]
        if 2 * sum(window.unknown for window in windows) > len(windows) or _are_sure(windows):
            return
        found = doubt(np.array([list(window.scores.values()) for window in windows]))
        if found > (self._unsure[0] if self._unsure else LEAST_DOUBT):
            self._unsure = found, Moment("unsure", start, end)

    def _cut(self, state: _Followed, now: float) -> list[Moment]:
        span, length = state.span, self._length(state.span.type)
        state.was_cut, state.due = True, np.inf if isinstance(span, Event) else now + AGAIN_S
        if "alarm" in self._followed and not isinstance(span, Alarm):
            return []  # the alarm's clip is the same question
        start, end = self._middle(max(span.start, now - SETTLING * length), now, length)
        if isinstance(span, Event):
            if start < self._event_end:
                return []
            self._event_end = end
            return [Moment("event", start, end, label=span.label)]
        change = span.change if isinstance(span, Alarm) else None
        return [Moment(span.type, start, end, change=change, began=span.start)]

    def _middle(self, start: float, end: float, longest: float) -> tuple[float, float]:
        """The ends of a stretch hold some of what came before and after it."""
        inside = [x for x in self._recent if start + self._window_s - 1e-6 <= x.time <= end + 1e-6]
        if (
            self._is_take
            and inside
            and (end - start < SETTLING * longest - 1e-6 or longest == self._window_s)
        ):
            central = inside[len(inside) // 4 : len(inside) - len(inside) // 4]
            busiest = max(central, key=lambda window: window.rms or window.novelty)
            return busiest.time - self._window_s, busiest.time
        shortest = min(longest, max(SHORTEST_WINDOWS * self._window_s, 0.5))
        length = min(longest, max(shortest, end - start - self._window_s))
        last = (start + end + length) / 2
        if self._recent:
            last = min(last, max(end, self._recent[-1].time))
        return last - length, last


def _are_sure(windows: list[Window]) -> bool:
    """A quick look at three windows spares most of a steady stream the full judgement."""
    for window in (windows[0], windows[len(windows) // 2], windows[-1]):
        best, *second = nlargest(2, window.scores.values())
        if second and best - second[0] < 1 - LEAST_DOUBT:
            return False
    return True
