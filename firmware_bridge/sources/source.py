"""What every source does: it is read in bulk, closed when it fails, and reopened when it is back.

``drain`` only moves bytes out of the system's small buffer, and is called often. ``poll`` decodes
them, and is called when samples are wanted. The two may run on different threads.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from firmware_bridge.errors import FieldelmError
from firmware_bridge.sources.capture import CaptureWriter
from firmware_bridge.sources.handshake import Handshake
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Pace, Samples

READ_SIZE = 64 * 1024
MOST_PER_POLL = 512 * 1024  # bytes, so that a flood cannot hold up the other sources
# Linux stops reading a terminal that has 4 kB unread, and a USB adapter then drops bytes.
SAFE_BYTES = 2000
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.002, 0.15
_PACE_EVERY_S = 1.0
_FIRST_BYTES_PER_S = 200_000.0  # assumed at first, as a USB board may send faster than its baud


class SourceError(FieldelmError):
    """A source cannot be opened, or has gone away."""


@dataclass(frozen=True)
class SourceState:
    """How a source is doing, whatever its samples mean."""

    label: str  # the sensor's name if the user gave one, else the port's
    is_open: bool = False
    problem: str | None = None  # why it is closed, or gives no samples
    format: str | None = None
    baud: int | None = None
    is_silent: bool = False
    reported: Mapping[str, str] = field(default_factory=dict)  # by stream, or "" for them all
    rate_problem: str | None = None  # why the sensor cannot be set to the given rate
    log: Sequence[str] = ()  # a program's latest lines on stderr


class Source(ABC):
    """A serial port or a program, with the decoder for what it sends."""

    first_retry_s, longest_retry_s = 0.1, 1.0

    def __init__(self, setting: SensorSetting) -> None:
        self.setting = setting
        self._handshake: Handshake | None = None  # None while it is closed
        self._problem: str | None = None
        self._lock = threading.RLock()
        self._backlog = bytearray()
        self._failure: SourceError | None = None  # met by a drain, and not yet by a poll
        self._retry_at, self._retry_s = 0.0, self.first_retry_s
        self._read_at, self._bytes_per_s = 0.0, 0.0
        self._last_pace: Pace = "unknown"
        self._pace_due = -math.inf

    @abstractmethod
    def _connect(self) -> Handshake:
        """Open it, or raise SourceError."""

    @abstractmethod
    def _read(self) -> bytes:
        """What has arrived, without waiting. Raises SourceError once it has gone away."""

    @abstractmethod
    def _disconnect(self) -> None:
        """Release what ``_connect`` took."""

    def _pace(self) -> Pace:
        return "unknown"

    @property
    def is_open(self) -> bool:
        """Whether it is connected, be it silent."""
        return self._handshake is not None

    def open(self) -> None:
        """Connect, or raise SourceError."""
        try:
            self._handshake, self._problem = self._connect(), None
            self._bytes_per_s, self._pace_due = _FIRST_BYTES_PER_S, -math.inf
        except SourceError as error:
            self._problem = str(error)
            raise

    def close(self) -> None:
        """Disconnect, and drop what was not yet decoded."""
        with self._lock:
            if self._handshake:
                self._handshake = self._failure = None
                self._backlog.clear()
                self._disconnect()

    def drain(self, now: float) -> float:
        """Read what has arrived. Returns how many seconds may pass before the next call."""
        with self._lock:
            if self._handshake is None or self._failure:
                return LONGEST_PAUSE_S
            fastest = max(self._bytes_per_s, self._handshake.baud / 10)
            pause_s = min(max(SAFE_BYTES / fastest, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)
            if (left_s := self._read_at + pause_s - now) > pause_s / 2:
                return min(left_s, pause_s)
            self._read_waiting(now)
            return pause_s

    def poll(self, now: float, capture: CaptureWriter | None = None) -> list[Samples]:
        """The samples that have arrived. ``now`` is in seconds, on a monotonic clock."""
        if (handshake := self._handshake) is None:
            self._retry(now)
            return []
        with self._lock:
            self._read_waiting(now)
            data, failure = bytes(self._backlog), self._failure
            self._backlog.clear()
        if capture and data:
            capture.write(now, self.setting.name, handshake.baud, data)
        samples = []
        try:
            samples = handshake.hear(data, now)
        except SourceError as error:
            failure = error
        if failure:
            self.close()
            self._problem, self._retry_at = str(failure), now + self._retry_s
        elif samples:
            self._retry_s = self.first_retry_s
            if now >= self._pace_due:
                self._last_pace, self._pace_due = self._pace(), now + _PACE_EVERY_S
        for each in samples:
            each.source, each.pace = self.setting.port, self._last_pace
        return samples

    def state(self) -> SourceState:
        """How it is doing now."""
        if (handshake := self._handshake) is None:
            return SourceState(self.setting.name, problem=self._problem)
        return SourceState(
            self.setting.name,
            is_open=True,
            problem=handshake.problem,
            format=handshake.detector.wire.name if handshake.detector.wire else None,
            baud=handshake.baud,
            is_silent=handshake.is_silent,
            reported=dict(handshake.detector.problems),
            rate_problem=handshake.rate_problem,
        )

    def _read_waiting(self, now: float) -> None:
        """A terminal hands over 4 kB at a time, however much is waiting."""
        self._bytes_per_s *= math.exp(-min(max(now - self._read_at, 0), LONGEST_PAUSE_S))
        self._read_at = now
        try:
            while len(self._backlog) < MOST_PER_POLL and (data := self._read()):
                self._backlog += data
                self._bytes_per_s += len(data)  # it fades over a second
                if len(data) < SAFE_BYTES:
                    break
        except SourceError as error:
            self._failure = error

    def _retry(self, now: float) -> None:
        if now >= self._retry_at:
            self._retry_s = min(2 * self._retry_s, self.longest_retry_s)
            self._retry_at = now + self._retry_s
            with suppress(SourceError):
                self.open()
