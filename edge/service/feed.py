"""Hands the engine's results to whoever listens. A slow listener never holds up the stream."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from edge.engine.results import (
    Alarm,
    Event,
    Notice,
    Outage,
    Output,
    Result,
    Span,
    Unknown,
    Window,
    shown,
)

TICK_S, FAREWELL_S = 1.0, 15.0
FIRST_RETRY_S, LONGEST_RETRY_S = 0.1, 5.0
BACKLOG = 5000  # past it windows are skipped, and past twice as many, everything
RECENT_EVENTS = 50

T = TypeVar("T", bound=Output)
_log = logging.getLogger(__name__)


class Listener(Protocol):
    """A part of the service that is told every result, on a thread of its own."""

    def hear(self, results: Sequence[Output]) -> None:
        """Take the results that have come, if any. Only windows wait for its next tick."""

    def close(self) -> None:
        """Finish, after the last results."""


class Backlog(Generic[T]):
    """The results that wait for one reader. Setting ``wake`` ends the reader's wait."""

    def __init__(self, tick_s: Callable[[], float | None] = lambda: 0.0) -> None:
        self.wake, self.tick_s = threading.Event(), tick_s
        self.is_resting = False  # the reader waits with no tick to wake it
        self._results: deque[T | Notice] = deque()
        self._missed = 0

    def offer(self, result: T) -> None:
        """Queue a result, unless it is a window that is not wanted, or the reader is far behind."""
        is_window = result.type == "window"
        if (tick_s := self.tick_s() if is_window else 0.0) is None:
            return
        waiting = len(self._results)
        if waiting >= (BACKLOG if is_window else 2 * BACKLOG):
            self._missed += 1
            return
        if self._missed and waiting < BACKLOG:
            self._results.append(
                Notice(f"{self._missed} lines were skipped: the reader is too slow.")
            )
            self._missed = 0
        self._results.append(result)
        if not tick_s or self.is_resting:
            self.wake.set()

    def get(self, timeout_s: float) -> T | Notice | None:
        """The next result, or None if none comes in time."""
        self.wake.clear()
        if not self._results:
            self.wake.wait(timeout_s)
        return self._results.popleft() if self._results else None

    def drain(self) -> list[T | Notice]:
        """The results that are waiting now."""
        return [self._results.popleft() for _ in range(len(self._results))]


Subscription = Backlog[Result]


class Feed:
    """Hands results to every listener and subscription. Safe from any thread."""

    def __init__(self) -> None:
        self.latest: Window | None = None  # the engine's, while it is current
        self.events: deque[Event] = deque(maxlen=RECENT_EVENTS)  # an end replaces its start
        self.spans: Sequence[Span] = ()  # the engine's open ones, with their current values
        self.last_unknown: Unknown | None = None  # the latest line of an unknown stretch
        self._readers: list[Subscription] = []
        self._listeners: list[Backlog[Output]] = []
        self._lock = threading.Lock()

    @property
    def under_way(self) -> list[Event | Alarm | Outage]:
        """The open spans that users see."""
        return [span for span in self.spans if isinstance(span, Event | Alarm | Outage)]

    @contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        """Give the lines that users see, after the starts of what is under way."""
        subscription = Subscription()
        with self._lock:
            for start in self.under_way:
                subscription.offer(start)
            self._readers.append(subscription)
        try:
            yield subscription
        finally:
            with self._lock:
                self._readers.remove(subscription)

    @contextmanager
    def attach(
        self, name: str, listener: Listener, tick_s: Callable[[], float | None] = lambda: TICK_S
    ) -> Iterator[None]:
        """Tell a listener every result until the block ends, and then close it.

        While ``tick_s`` gives None, it gets no windows, and wakes only for other results.
        """
        stop, backlog = threading.Event(), Backlog[Output](tick_s)

        def tell() -> None:
            while not stop.is_set():
                backlog.is_resting = (wait_s := tick_s()) is None
                if backlog.wake.wait(wait_s):
                    backlog.wake.clear()
                listener.hear(backlog.drain())
            try:
                listener.hear(backlog.drain())
            finally:
                listener.close()

        with self._lock:
            self._listeners.append(backlog)
        thread = supervised(name, tell, stop)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(backlog)
            stop.set()
            backlog.wake.set()
            thread.join(FAREWELL_S)

    def publish(self, results: Sequence[Output], spans: Sequence[Span] | None = None) -> None:
        """Hand results to everyone. ``spans`` are those that the engine has open after them."""
        with self._lock:
            self.spans = self.spans if spans is None else spans
            for result in results:
                self._remember(result)
                for listener in self._listeners:
                    listener.offer(result)
            for result in shown(results):
                for reader in self._readers:
                    reader.offer(result)

    def _remember(self, result: Output) -> None:
        if result.type == "unknown":
            self.last_unknown = result
        elif result.type == "event":
            if result.phase == "end" and self.events:
                self.events.pop()
            self.events.append(result)


def supervised(name: str, work: Callable[[], object], stop: threading.Event) -> threading.Thread:
    """Start a thread that runs ``work`` until it returns. A fault is logged, and it runs again."""

    def run() -> None:
        retry_s = FIRST_RETRY_S
        while True:
            try:
                work()
                return
            except Exception:
                _log.exception("The %s thread failed, and starts again.", name)
            if stop.wait(retry_s):
                return
            retry_s = min(2 * retry_s, LONGEST_RETRY_S)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread
