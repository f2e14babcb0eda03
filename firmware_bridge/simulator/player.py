"""Plays samples in a wire format as boards would, or captured bytes as they came."""

import heapq
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from threading import Event, Thread
from typing import Self

import numpy as np

from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.layout import Floats, Layout
from firmware_bridge.simulator.pacing import Pacer, TimedBytes
from firmware_bridge.simulator.virtual_port import VirtualPort
from firmware_bridge.sources.capture import read_capture
from firmware_bridge.wire.base import EncodedSensor
from firmware_bridge.wire.formats import find_format

LONG_PAUSE_S = 0.8  # a longer one in a recording stays noticeable at any speed
STILL_RATE_HZ = 4.0  # for a lone frame, which has no rate
_BETWEEN_LOOPS_S = 0.04  # of a capture


@dataclass(frozen=True, eq=False)
class Track:
    """One sensor's samples. Tracks that are played together share a clock."""

    name: str
    layout: Layout
    times: Floats  # (n,) seconds
    values: Floats  # (n, channels)
    rate_hz: float | None = None

    @property
    def period_s(self) -> float:
        """The usual time between its samples."""
        if self.rate_hz or len(self.times) == 1:
            return 1 / (self.rate_hz or STILL_RATE_HZ)
        return float(np.median(np.diff(self.times)))


class Player:
    """Plays each track into the port of its name. ``with Player(...):`` plays in a thread."""

    def __init__(
        self,
        ports: Mapping[str, VirtualPort],
        tracks: Sequence[Track],
        format: str = "text",
        speed: float = 1.0,
        loop: bool = False,
    ) -> None:
        wire = find_format(format)
        streams: dict[VirtualPort, list[EncodedSensor]] = {}
        self._places: dict[str, tuple[VirtualPort, int]] = {}
        for track in tracks:
            on_port = streams.setdefault(ports[track.name], [])
            self._places[track.name] = ports[track.name], len(on_port)
            on_port.append(EncodedSensor(track.name, track.layout, round(1 / track.period_s, 6)))
        if len(streams) < len(tracks) and not wire.shares_port:
            raise UsageError(f"The {wire.name} format carries one sensor a port. Use framed.")
        self._encoders = {port: wire.encoder(on_port) for port, on_port in streams.items()}
        self._coming = deque([tracks], maxlen=1)
        self._loop = loop
        self._stop = Event()
        greetings = {port: encoder.greeting() for port, encoder in self._encoders.items()}
        self._pacer = Pacer(greetings, speed, self._stop)
        self._thread = Thread(target=self.run, name="simulator", daemon=True)
        self.samples = dict.fromkeys(self._places, 0)  # played so far

    def run(self) -> None:
        """Wait for readers, play, and return once they have read it all, or at ``stop``."""
        self._pacer.play(self._schedule())

    def change(self, tracks: Sequence[Track]) -> None:
        """Go straight on to other samples of the same sensors."""
        self._coming.append(tracks)

    def stop(self) -> None:
        """End the playing, from any thread."""
        self._stop.set()

    def wait(self, timeout_s: float | None = None) -> bool:
        """True once the thread has played everything."""
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self.wait()

    def _schedule(self) -> Iterator[TimedBytes]:
        tracks = self._coming.pop()
        due = dict.fromkeys(self._places, 0.0)  # when each sensor's next sample would come
        while True:
            yield from self._pass(tracks, due)
            if not (self._coming or self._loop):
                return
            tracks = self._coming.pop() if self._coming else tracks

    def _pass(self, tracks: Sequence[Track], due: dict[str, float]) -> Iterator[TimedBytes]:
        """Once through the tracks, or until others are asked for."""
        shift = max(due.values()) - min(float(track.times[0]) for track in tracks)
        periods = [track.period_s for track in tracks]
        rows_in_order = [
            zip((track.times + shift).tolist(), repeat(number), range(len(track.times)))
            for number, track in enumerate(tracks)
        ]
        silence_s = max(LONG_PAUSE_S, 4 * min(periods))
        last_s = max(due.values())
        for time_s, number, row in heapq.merge(*rows_in_order):
            if self._coming:
                return
            track = tracks[number]
            port, stream = self._places[track.name]
            data = self._encoders[port].encode(stream, time_s, track.values[row])
            yield TimedBytes(time_s, port, data, after_gap=time_s - last_s > silence_s)
            self.samples[track.name] += 1
            last_s, due[track.name] = time_s, time_s + periods[number]


def captured_sources(path: Path) -> list[str]:
    """The names of the sources whose bytes a capture holds."""
    sources = list(dict.fromkeys(chunk.source for chunk in read_capture(path)))
    if not sources:
        raise FieldelmError(f"{path} holds no bytes. Capture again while the sensor is sending.")
    return sources


def replay(
    ports: Mapping[str, VirtualPort], path: Path, speed: float, loop: bool
) -> dict[str, int]:
    """Play captured bytes at the pace at which they came. Gives how many each source had."""
    played = dict.fromkeys(ports, 0)

    def schedule() -> Iterator[TimedBytes]:
        start_s = time_s = 0.0
        while True:
            for chunk in read_capture(path):
                if chunk.source in ports:
                    time_s = start_s + chunk.time
                    yield TimedBytes(time_s, ports[chunk.source], chunk.data)
                    played[chunk.source] += len(chunk.data)
            if not loop:
                return
            start_s = time_s + _BETWEEN_LOOPS_S

    Pacer(dict.fromkeys(ports.values(), b""), speed, Event()).play(schedule())
    return played
