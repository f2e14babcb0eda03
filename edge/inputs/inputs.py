"""Gives each sensor its stream, and puts all their samples on one clock.

Arrival times decide only where a sensor starts after a break, and whether it has drifted from the
others. They never time a sample.
"""

from collections.abc import Collection, Sequence

import numpy as np

from edge.arrays import Floats
from edge.contract import Contract, SensorSpec
from edge.inputs.matching import Match, match
from edge.inputs.naming import HeardStream
from edge.inputs.sensor import Sensor
from edge.signals.signal import Signal, gap_at
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Samples

MOST_STREAMS = 32  # from one source
TOGETHER_S = 0.5  # sensors that start this close are taken to have started at once
DRIFT_S, DRIFT_HELD_S, JUMP_S = 0.25, 2.0, 3.0
SLEW = 0.1  # the most by which a drifting sensor's time is stretched or squeezed


class Inputs:
    """The sensors: those that the user named, those that a contract reads, or else all heard."""

    def __init__(self, settings: Sequence[SensorSetting] = ()) -> None:
        self.settings = settings
        self.contract: Contract | None = None
        self.specs: tuple[SensorSpec, ...] = ()  # what it wants of each sensor
        self.needed: list[Sensor] = []  # those sensors
        self.sensors = {one.name: Sensor(one.name, one.port, one.rate_hz) for one in settings}
        self.now = 0.0  # of the latest call, on the caller's clock
        self._zero_at: float | None = None  # of the stream, if it began with no sample
        self._streams: dict[tuple[str, str], HeardStream] = {}  # by source and stream
        self._matches: dict[str, Match] = {}
        self._routes: dict[tuple[str, str], Sensor] = {}

    def live(self) -> dict[str, Sensor]:
        """The sensors whose samples are still coming."""
        return {name: x for name, x in self.sensors.items() if x.is_live(self.now)}

    def stream_time(self) -> float | None:
        """The time now, in seconds of the stream. It runs on while the sensors are silent."""
        if live := self.live():
            quick = [sensor for sensor in live.values() if not sensor.layout.is_thermometer]
            return min(sensor.end for sensor in quick or live.values())
        heard = (sensor for sensor in self.sensors.values() if sensor.rate_hz)
        waited_s = None if self._zero_at is None else self.now - self._zero_at
        return max((sensor.end + self.now - sensor.heard_at for sensor in heard), default=waited_s)

    def start_clock(self, at: float) -> None:
        """Let the stream's time run from ``at``, unless it runs already."""
        if self.stream_time() is None:
            self._zero_at = at

    def sources_in_use(self) -> set[str] | None:
        """The sources of the contract's sensors, once every one of them has been found."""
        found = {sensor.name: source for (source, _), sensor in self._routes.items()}
        is_complete = self.specs and all(spec.name in found for spec in self.specs)
        return set(found.values()) if is_complete else None

    def expect(self, contract: Contract | None) -> None:
        """Match the streams to another contract. One that still fits carries on unbroken."""
        self.contract, self.specs = contract, contract.sensors if contract else ()
        self._rematch()
        self.needed = [self.sensors[spec.name] for spec in self.specs]
        kept = {*self._matches, *(x.name for x in self.settings), *(x.name for x in self.specs)}
        self.sensors = {name: sensor for name, sensor in self.sensors.items() if name in kept}

    def matches_for(self, specs: Sequence[SensorSpec]) -> dict[str, Match]:
        """The stream that each sensor would get, under a contract with these."""
        return match(list(self._streams.values()), self.settings, specs, self._matches)

    def add(self, arrived: Sequence[Samples], now: float, sources: Collection[str] | None) -> None:
        """Take what one poll brought. Streams from other than the open ``sources`` end here."""
        self.now = now
        for samples in arrived:
            self._route(samples)
        if sources is not None and (gone := [x for x in self._streams if x[0] not in sources]):
            for key in gone:
                del self._streams[key]
            self._rematch()
        for sensor in self.sensors.values():
            self._place(sensor, sensor.clock.release(now))

    def _route(self, samples: Samples) -> None:
        key, heard = (samples.source, samples.stream), HeardStream.of(samples)
        if self._streams.get(key) != heard:
            self._add_stream(heard)
        if sensor := self._routes.get(key):
            sensor.hear(samples)

    def _add_stream(self, heard: HeardStream) -> None:
        others = [key for key in self._streams if key[0] == heard.source and key[1] != heard.stream]
        for key in others:
            if not (key[1] and heard.stream):  # a board of another format has taken the port
                del self._streams[key]
        if len(others) < MOST_STREAMS or not heard.stream:
            self._streams[heard.source, heard.stream] = heard
            self._rematch()

    def _rematch(self) -> None:
        self._matches = self.matches_for(self.specs)
        rates = {spec.name: spec.rate_hz for spec in self.specs}
        for name in (*rates, *self._matches):
            self.sensors.setdefault(name, Sensor(name))
        self._routes = {}
        for name, sensor in self.sensors.items():
            found = self._matches.get(name)
            if ended := sensor.ending(found):
                self._place(sensor, ended.flush(self.now))
            sensor.follow(found, rates.get(name))
            if found and found.layout:
                self._routes[found.heard.source, found.heard.stream] = sensor

    def _place(self, sensor: Sensor, runs: list[tuple[Signal, bool]]) -> None:
        """Move runs of samples from the sensor's own clock to the common one."""
        for signal, after_break in runs:
            rate_hz = sensor.clock.rate_hz or 1.0
            if after_break:
                sensor.restart(self._start_of(sensor, signal, rate_hz), self.now)
            sensor.rate_hz = rate_hz
            times = self._keep_in_step(sensor, signal.times + sensor.offset)
            sensor.keep(Signal(signal.layout, times, signal.values), self.now)

    def _start_of(self, sensor: Sensor, signal: Signal, rate_hz: float) -> float:
        """Where samples that follow a break begin. The break must be a gap to the model."""
        pause = max(1.0, 1.25 * gap_at(rate_hz), *(2 * spec.gap_s for spec in self.specs))
        others = [other for other in self.live().values() if other is not sensor]
        if not others:
            heard = (each for each in self.sensors.values() if each.rate_hz)
            first = max(0.0, (self.stream_time() or 0.0) - float(signal.times[-1]))
            return max((x.end + max(pause, self.now - x.heard_at) for x in heard), default=first)
        earliest = sensor.end + pause / 2 + 1 / rate_hz if sensor.rate_hz else 0.0
        other = max(others, key=lambda each: each.end)
        estimate = other.end - float(signal.times[-1])
        apart_s = min(self.now - other.started_at, abs(estimate - other.start))
        is_together = apart_s < TOGETHER_S and other.start >= earliest
        return other.start if is_together else max(estimate, earliest)

    def _keep_in_step(self, sensor: Sensor, times: Floats) -> Floats:
        """No rate is quite the true one, so sensors drift apart. The slower then gives way.

        Stretching the fastest one's time would move every tone of the machine.
        """
        others = [x for x in self.sensors.values() if x is not sensor and x.is_live(self.now)]
        if not others:
            sensor.in_step_at = self.now
            return times
        other = max(others, key=lambda each: each.rate_hz)
        behind = other.end - float(times[-1]) - 1 / sensor.rate_hz
        speed = max(1.0, (other.end - other.start) / max(self.now - other.started_at, 1e-3))
        drift_s = (abs(behind) - 1 / min(other.rate_hz, sensor.rate_hz)) / speed
        if drift_s < DRIFT_S:
            sensor.in_step_at = self.now
        if self.now - sensor.in_step_at < DRIFT_HELD_S:
            return times
        if behind > 0 and drift_s > JUMP_S:
            shift: Floats = np.full(len(times), behind)
        elif (sensor.rate_hz, sensor.name) < (other.rate_hz, other.name):
            shift = np.copysign(SLEW, behind) * (times - sensor.end + 1 / sensor.rate_hz)
        else:
            return times
        sensor.offset += float(shift[-1])
        return times + shift
