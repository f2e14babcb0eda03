"""Hands the engine's results to whoever listens. A slow listener never holds up the stream."""

import logging
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from edge.engine.results import Alarm, Event, Notice, Outage, Result, Window

TICK_S, FAREWELL_S = 0.5, 15.0
FIRST_RETRY_S, LONGEST_RETRY_S = 0.1, 5.0
BACKLOG = 5000  # past it windows are skipped, and past twice as many, everything
RECENT_EVENTS = 50
LULL_S = 2.0  # an unknown stretch goes on through known windows for this long

_log = logging.getLogger(__name__)


class Listener(Protocol):
    """A part of the service that is told every result, on a thread of its own."""

    def hear(self, results: Sequence[Result]) -> None:
        """Take the results that have come. It is called at least every ``TICK_S``, with none."""

    def close(self) -> None:
        """Finish, after the last results."""


class Subscription:
    """The results that wait for one reader."""

    def __init__(self) -> None:
        # Not SimpleQueue: in Python 3.11 its wait never ends if a signal outlasts the timeout.
        self._results: queue.Queue[Result] = queue.Queue()
        self._missed = 0

    def offer(self, result: Result) -> None:
        """Queue a result, unless the reader is too far behind."""
        waiting = self._results.qsize()
        if waiting >= (BACKLOG if result.type == "window" else 2 * BACKLOG):
            self._missed += 1
            return
        if self._missed and waiting < BACKLOG:
            self._results.put(Notice(f"{self._missed} lines were skipped: the reader is too slow."))
            self._missed = 0
        self._results.put(result)

    def get(self, timeout_s: float) -> Result | None:
        """The next result, or None if none comes in time."""
        try:
            return self._results.get(timeout=timeout_s)
        except queue.Empty:
            return None

    def drain(self) -> list[Result]:
        """The results that are waiting now."""
        return [self._results.get() for _ in range(self._results.qsize())]


class Feed:
    """Hands results to every listener and subscription. Safe from any thread."""

    def __init__(self) -> None:
        self.latest: Window | None = None  # the last window, while the sensors are live
        self.events: deque[Event] = deque(maxlen=RECENT_EVENTS)  # an end replaces its start
        self.under_way: tuple[Event | Alarm | Outage, ...] = ()  # the starts that have no end yet
        self.unknown: tuple[float, float] | None = (
            None  # the latest stretch's first and last window
        )
        self._subscriptions: list[Subscription] = []
        self._lock = threading.Lock()

    @contextmanager
    def subscribe(self) -> Iterator[Subscription]:
        """Give a subscription that first holds the starts of what is under way."""
        subscription = Subscription()
        with self._lock:
            for start in self.under_way:
                subscription.offer(start)
            self._subscriptions.append(subscription)
        try:
            yield subscription
        finally:
            with self._lock:
                self._subscriptions.remove(subscription)

    @contextmanager
    def attach(self, name: str, listener: Listener) -> Iterator[None]:
        """Tell a listener every result until the block ends, and then close it."""
        stop = threading.Event()

        def tell() -> None:
            while not stop.is_set():
                first = subscription.get(TICK_S)
                listener.hear([first, *subscription.drain()] if first else [])
            try:
                listener.hear(subscription.drain())
            finally:
                listener.close()

        with self.subscribe() as subscription:
            thread = supervised(name, tell, stop)
            try:
                yield
            finally:
                stop.set()
                thread.join(FAREWELL_S)

    def publish(self, results: Sequence[Result]) -> None:
        """Hand results to every subscription."""
        with self._lock:
            for result in results:
                self._remember(result)
                for subscription in self._subscriptions:
                    subscription.offer(result)

    def _remember(self, result: Result) -> None:
        if result.type == "window":
            if result.unknown and not result.faults:
                first, last = self.unknown or (result.time, result.time)
                goes_on = result.time - last <= LULL_S or (self.latest and self.latest.time == last)
                self.unknown = first if goes_on else result.time, result.time
            self.latest = result
        elif result.type != "notice":
            others = tuple(x for x in self.under_way if _subject(x) != _subject(result))
            self.under_way = (*others, result) if result.phase == "start" else others
        if result.type == "event" and result.phase == "start":
            self.events.append(result)
        elif result.type == "event":
            self.events[-1] = result


def _subject(result: Event | Alarm | Outage) -> tuple[str, str]:
    """There is one event and one alarm at a time, and one outage for each sensor."""
    return result.type, result.sensor if result.type == "outage" else ""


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
