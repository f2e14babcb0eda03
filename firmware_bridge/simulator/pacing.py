"""Sends timed bytes to virtual ports, and loses none of them while there is a reader."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from threading import Event
from typing import NamedTuple

from firmware_bridge.simulator.virtual_port import VirtualPort

_TICK_S = 0.01
_WAIT_S = 0.03
_BATCH_BYTES = 4096
_GAP_S = 1.4  # a reader takes a shorter silence for a delay
_DRAIN_S = 30.0
# Closing makes pyserial drop a read that is still filling, and its timeout is often a second.
_LINGER_S = 1.2


class TimedBytes(NamedTuple):
    """Bytes for one port, and when they are due."""

    time_s: float
    port: VirtualPort
    data: bytes
    after_gap: bool = False  # the reader must notice the silence before it, at any speed


class Pacer:
    """Sends bytes as they fall due, at some multiple of real speed."""

    def __init__(self, greetings: Mapping[VirtualPort, bytes], speed: float, stop: Event) -> None:
        self._greetings, self._speed, self._stop = greetings, speed, stop
        self._greeted: set[VirtualPort] = set()
        self._batches = {port: bytearray() for port in greetings}
        self._start = 0.0  # when the schedule's clock read zero
        self._sent_at = -math.inf
        for port in greetings:
            port.mark(is_replay=speed != 1)

    def play(self, schedule: Iterable[TimedBytes]) -> None:
        """Start once every port has a reader, and pause whenever none has."""
        self._await_readers()
        self._start = time.monotonic()
        for piece in schedule:
            if self._stop.is_set():
                return
            self._wait_until_due(piece)
            self._batches[piece.port] += piece.data
            if len(self._batches[piece.port]) > _BATCH_BYTES:
                self._send_batches()
        self._send_batches()
        self._wait_until(self._is_drained, _DRAIN_S)
        self._wait_until(lambda: not any(port.has_reader() for port in self._greetings), _LINGER_S)

    def _wait_until(self, is_done: Callable[[], bool], timeout_s: float = math.inf) -> None:
        deadline = time.monotonic() + timeout_s
        while not is_done() and time.monotonic() < deadline:
            if self._stop.wait(_WAIT_S):
                return

    def _await_readers(self) -> None:
        self._wait_until(lambda: self._greet_readers() == len(self._greetings))

    def _is_drained(self) -> bool:
        return all(not port.has_reader() or port.is_drained() for port in self._greetings)

    def _greet_readers(self) -> int:
        """Greet each new reader, and return how many ports have one."""
        for port, greeting in self._greetings.items():
            if not port.has_reader():
                self._greeted.discard(port)
            elif port not in self._greeted:
                self._greeted.add(port)
                self._send(port, greeting)
        return len(self._greeted)

    def _wait_until_due(self, piece: TimedBytes) -> None:
        if piece.after_gap:
            self._send_batches()
            self._wait_until(self._is_drained, _DRAIN_S)
            self._start = max(self._start, time.monotonic() + _GAP_S - piece.time_s / self._speed)
        if self._start + piece.time_s / self._speed > time.monotonic():
            self._send_batches()
            # Waking for each sample of a fast stream would cost more than sending it.
            due = max(self._start + piece.time_s / self._speed, self._sent_at + _TICK_S)
            self._stop.wait(due - time.monotonic())

    def _send_batches(self) -> None:
        if not self._greet_readers():
            paused_at = time.monotonic()
            self._await_readers()
            self._start += time.monotonic() - paused_at
        for port, batch in self._batches.items():
            if port in self._greeted:
                self._send(port, bytes(batch))
            batch.clear()
        self._sent_at = time.monotonic()

    def _send(self, port: VirtualPort, data: bytes) -> None:
        while data and not self._stop.is_set():
            data = data[port.write(data, _WAIT_S) :]
            if data and not port.has_reader():
                return
