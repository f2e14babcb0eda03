"""Turns the framed protocol's packets into timed samples, and counts what went missing."""

from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
import numpy as np

from firmware_bridge.wire.base import Decoder, Samples
from firmware_bridge.wire.framed_messages import MAX_SENSORS, Condition, Description
from firmware_bridge.wire.framed_packets import (
    CLOCK_WRAP,
    SEQUENCE_WRAP,
    VERSION,
    Kind,
    Packet,
    PacketSplitter,
)

# A clock that goes back, or skips ahead by more than this, belongs to a board that restarted.
LONGEST_SILENCE_US = 60_000_000
# The samples that may wait for their sensor's description
MAX_WAITING_SAMPLES = 1024
MAX_WAITING_BYTES = 1 << 18
_MEASURE_US, _FETCH_DOUBT_US = 1_000_000, 20_000
_CHIP_SLACK, _CHIP_DRIFT = 0.02, 0.003  # by which a declared, and a measured, rate may be off

_REPLACE_FIRMWARE = "Correct the board's sketch, or upload ours with 'fieldelm firmware'."


class _Sample(NamedTuple):
    """One packet's sample, or its burst of several."""

    sequence: int
    time_us: int
    body: bytes
    is_burst: bool


@dataclass
class _Run:
    """Samples of one sensor with none missing between them."""

    description: Description
    lost: int
    after_break: bool
    rate_hz: float
    bodies: list[bytes] = field(default_factory=list)
    times_us: list[float] = field(default_factory=list)

    def decoded(self) -> Samples:
        """The samples, in their sensor's units."""
        return Samples(
            values=self.description.values(self.bodies),
            layout=self.description.layout,
            stream=self.description.name,
            times=np.array(self.times_us) / 1e6,
            rate_hz=self.rate_hz,
            lost=self.lost,
            after_break=self.after_break,
        )


@dataclass
class _Sensor:
    after_break: bool
    description: Description | None = None
    described_as: bytes | None = None
    last: _Sample | None = None
    next_sequence: int = 0
    next_us: float = 0.0  # when the sample after the last burst was taken
    chip_hz: float = 0.0  # at which bursts' samples are truly taken
    since_us: int = 0  # with ``count_since``, the span over which that is measured
    count_since: int = 0
    run: _Run | None = None
    waiting: list[_Sample] = field(default_factory=list)
    waiting_bytes: int = 0
    faulty_as: str | None = None  # its key in the decoder's problems

    def wait(self, sample: _Sample) -> None:
        if len(self.waiting) >= MAX_WAITING_SAMPLES or self.waiting_bytes >= MAX_WAITING_BYTES:
            self.take_waiting()
        self.waiting.append(sample)
        self.waiting_bytes += len(sample.body)

    def take_waiting(self) -> list[_Sample]:
        waiting, self.waiting, self.waiting_bytes = self.waiting, [], 0
        return waiting

    def lost_before(self, sample: _Sample, rate_hz: float) -> int | None:
        """None if the sequence numbers and the clock cannot both be right."""
        if self.last is None:
            return None if self.after_break else 0
        lost = (sample.sequence - self.next_sequence) % SEQUENCE_WRAP
        due = (sample.time_us - self.last.time_us) / 1e6 * rate_hz
        return lost if due > 0 and lost <= 2 * due + 2 and due < SEQUENCE_WRAP else None

    def time_burst(self, burst: _Sample, count: int, lost: int | None, hz: float) -> list[float]:
        """Space samples by their count. The board's clock tells only when it fetched them."""
        if self.last is None or lost is None:
            self.chip_hz, self.next_us = hz, max(burst.time_us, self.next_us)
        if self.last is None or lost != 0:
            self.since_us, self.count_since = burst.time_us, 0
        else:
            self.count_since += count
            self._measure_chip(burst.time_us - self.since_us, hz)
        step_us = 1e6 / self.chip_hz
        first_us = self.next_us + (lost or 0) * step_us
        self.next_us = first_us + count * step_us
        return [first_us + index * step_us for index in range(count)]

    def _measure_chip(self, span_us: int, declared_hz: float) -> None:
        """A chip's oscillator may be a tenth off. The board's clock shows by how much."""
        if span_us < _MEASURE_US:
            return
        measured_hz = 1e6 * self.count_since / span_us
        error = (_FETCH_DOUBT_US + 1e6 / declared_hz) / span_us
        error += _CHIP_SLACK if self.chip_hz == declared_hz else _CHIP_DRIFT
        if abs(measured_hz / self.chip_hz - 1) > error and 0.8 < measured_hz / declared_hz < 1.25:
            self.chip_hz = float(f"{measured_hz:.4g}")


class FramedDecoder(Decoder):
    """Reads the packets of all the sensors on one board."""

    def __init__(self) -> None:
        super().__init__()
        self._splitter = PacketSplitter()
        self._sensors = [_Sensor(after_break=False) for _ in range(MAX_SENSORS)]
        self._clock_us: int | None = None  # as last sent
        self._time_us = 0  # the same, unwrapped
        self._runs: list[_Run] = []

    def feed(self, data: bytes) -> list[Samples]:
        for packet in self._splitter.feed(data):
            self._take(packet)
        for sensor in self._sensors:
            sensor.run = None
        runs, self._runs = self._runs, []
        return [run.decoded() for run in runs]

    def _take(self, packet: Packet) -> None:
        if packet.version != VERSION:
            self.problems[""] = (
                f"The board speaks version {packet.version} of the framed protocol, and this "
                f"fieldelm reads version {VERSION}. Upgrade fieldelm, or run 'fieldelm firmware'."
            )
        elif packet.sensor >= MAX_SENSORS:
            self._refuse(f"numbers a sensor {packet.sensor}, and the most is {MAX_SENSORS - 1}")
        else:
            self._follow_clock(packet.clock_us)
            try:
                self._read_body(self._sensors[packet.sensor], packet)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                self._refuse(f"describes sensor {packet.sensor} wrongly ({error})")

    def _read_body(self, sensor: _Sensor, packet: Packet) -> None:
        """Other kinds are left for later releases to add."""
        if packet.kind in (Kind.SAMPLE, Kind.BURST):
            is_burst = packet.kind == Kind.BURST
            self._add(sensor, _Sample(packet.sequence, self._time_us, packet.body, is_burst))
        elif packet.kind == Kind.DESCRIPTION and packet.body != sensor.described_as:
            self._describe(sensor, packet.body)
        elif packet.kind == Kind.CONDITION:
            self._note(sensor, msgspec.json.decode(packet.body, type=Condition))

    def _follow_clock(self, clock_us: int) -> None:
        if self._clock_us is None:
            self._time_us = clock_us
        elif (step_us := (clock_us - self._clock_us) % CLOCK_WRAP) <= LONGEST_SILENCE_US:
            self._time_us += step_us
        else:
            # It may have come back with other sensors. Time goes on, by a nominal second.
            self._sensors = [_Sensor(after_break=True) for _ in range(MAX_SENSORS)]
            self.problems.clear()
            self._time_us += 1_000_000
        self._clock_us = clock_us

    def _describe(self, sensor: _Sensor, body: bytes) -> None:
        sensor.after_break |= sensor.last is not None
        sensor.description = sensor.described_as = sensor.last = None
        description = msgspec.json.decode(body, type=Description)
        if any(s.description and s.description.name == description.name for s in self._sensors):
            self._refuse(f"has two sensors named {description.name}")
            return
        sensor.description, sensor.described_as = description, body
        for sample in sensor.take_waiting():
            self._add(sensor, sample)

    def _add(self, sensor: _Sensor, sample: _Sample) -> None:
        description = sensor.description
        if description is None:
            sensor.wait(sample)
            return
        count = max(len(sample.body) // description.sample_bytes, 1) if sample.is_burst else 1
        if len(sample.body) != count * description.sample_bytes:
            self._refuse(
                f"sends {len(sample.body)} bytes for a sample of {description.name}, "
                f"which it describes as {description.sample_bytes}"
            )
            return
        lost = sensor.lost_before(sample, description.rate_hz)
        if sensor.run is None or lost != 0:
            sensor.run = _Run(description, lost or 0, lost is None, description.rate_hz)
            self._runs.append(sensor.run)
        sensor.run.bodies.append(sample.body)
        if sample.is_burst:
            sensor.run.times_us += sensor.time_burst(sample, count, lost, description.rate_hz)
            sensor.run.rate_hz = sensor.chip_hz
        else:
            sensor.run.times_us.append(sample.time_us)
        sensor.last, sensor.next_sequence = sample, sample.sequence + count

    def _note(self, sensor: _Sensor, condition: Condition) -> None:
        if sensor.faulty_as:
            self.problems.pop(sensor.faulty_as, None)
        if problem := condition.problem:
            sensor.faulty_as = condition.name
            self.problems[condition.name] = problem

    def _refuse(self, what: str) -> None:
        self.problems[""] = f"The board {what}. {_REPLACE_FIRMWARE}"
