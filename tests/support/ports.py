"""Sources and an engine on real pseudo-terminals, polled on a clock that the test turns."""

import fcntl
import os
import sys
import termios
import time
import tty
from collections import namedtuple
from contextlib import closing, suppress
from itertools import pairwise

import numpy as np

from edge.contract import Contract, Profile, SensorSpec, WindowSpec
from edge.engine.engine import Engine
from edge.service.pump import Pump
from edge.signals.signal import gap_at
from firmware_bridge.sources.settings import parse_sensors
from tests.support.service import wait_for
from tests.support.wires import ACCEL, CAMERA

POLL_S = 0.04
Block = namedtuple("Block", "sensor layout times values rate_hz after_break")


def spec(name, layout, rate_hz, recorded=None):
    """One sensor of a model that takes any rate."""
    return SensorSpec(
        name=name,
        channels=layout.channels,
        recorded_channels=recorded or layout.channels,
        shape=layout.shape,
        unit=layout.unit,
        rate_hz=rate_hz,
        min_rate_hz=0.1,
        samples=round(10 * rate_hz),
        profile=Profile(),
    )


def contract(*specs):
    return Contract(specs, WindowSpec("fixed", 10, 10)) if specs else None


MOTION, THERMAL = spec("accel", ACCEL, 100), spec("thermal", CAMERA, 8)


class Board:
    """The far end of a port."""

    def __init__(self, link):
        self.link = link
        self.plug()

    def __str__(self):
        return str(self.link)

    def plug(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.device = os.ttyname(self._slave)
        self.link.symlink_to(self.device)
        self._expected = 0

    def unplug(self):
        if self._master is not None:
            self.link.unlink(missing_ok=True)
            os.close(self._master)
            os.close(self._slave)
            self._master = None

    def send(self, data):
        self._expected = (self._expected or self.unread()) + len(data)
        assert os.write(self._master, data) == len(data)

    def unread(self):
        return int.from_bytes(fcntl.ioctl(self._slave, termios.FIONREAD, bytes(4)), sys.byteorder)

    def settle(self):
        """Waits for what was sent: the kernel hands bytes on a moment after they are written."""
        deadline = time.monotonic() + 10
        while self._master is not None and self.unread() < min(self._expected, 4095):
            assert time.monotonic() < deadline
            time.sleep(0)
        self._expected = 0

    def received(self):
        data = b""
        with suppress(BlockingIOError):
            while True:
                data += os.read(self._master, 4096)
        return data

    def is_read_at(self, baud):
        return termios.tcgetattr(self._slave)[4] == getattr(termios, f"B{baud}")

    def send_at(self, baud, data):
        """At any other baud a receiver makes nonsense of it."""
        self.send(data if self.is_read_at(baud) else bytes(byte * 7 % 128 + 128 for byte in data))


class Rig:
    def __init__(self, folder):
        self._folder, self._boards = folder, []
        self.pump, self.blocks, self.now = None, [], 0.0
        self.results, self.poll_s = [], POLL_S
        self._runs = {}  # by sensor: the first and last time of its latest run

    def board(self, name="ttyUSB0"):
        self._boards.append(Board(self._folder / name))
        return self._boards[-1]

    def open(self, *sensors, wanted=(), wait=False, capture=None):
        self.engine = Engine(settings=parse_sensors(sensors))
        self.engine.expect(contract(*wanted))
        self.pump = Pump(
            self.engine, capture, lambda *poll: self.results.extend(self.engine.feed(*poll))
        )
        self.pump.open(wait)

    def use(self, model):
        self.engine.use(model.learner.snapshot())

    def poll(self, now=None):
        for board in self._boards:
            board.settle()
        self.now = now or self.now + self.poll_s
        self.pump.poll(self.now)
        for sensor in self.engine.inputs.sensors.values():
            self._note_new_samples(sensor)

    def _note_new_samples(self, sensor):
        """Splits them at each gap, and times them from the last one."""
        start, last = self._runs.get(sensor.name, (0.0, -np.inf))
        new = sensor.buffer.between(last + 1e-7, np.inf)
        if not len(new):
            return
        follows_gap = np.diff(new.times, prepend=last) > gap_at(sensor.rate_hz)
        for first, stop in pairwise(sorted({0, *np.flatnonzero(follows_gap), len(new)})):
            run = new.rows(first, stop)
            start = run.times[0] if follows_gap[first] else start
            facts = run.layout, run.times - start, run.values, sensor.rate_hz
            self.blocks.append(Block(sensor.name, *facts, bool(follows_gap[first])))
        self._runs[sensor.name] = start, new.times[-1]

    def wait(self, seconds):
        self.stream(seconds)

    def stream(self, seconds, *senders):
        """Each sender is a rate, and a function to call with the number of each sample."""
        sent = [0] * len(senders)
        for step in range(1, round(seconds / self.poll_s) + 1):
            for index, (rate_hz, send) in enumerate(senders):
                while sent[index] < step * self.poll_s * rate_hz - 1e-9:
                    send(sent[index])
                    sent[index] += 1
            self.poll()

    def of(self, sensor="accel"):
        return [block for block in self.blocks if block.sensor == sensor]

    def values(self, sensor="accel"):
        return np.concatenate([block.values for block in self.of(sensor)])

    def times(self, sensor="accel"):
        return np.concatenate([block.times for block in self.of(sensor)])

    def segments(self, sensor="accel"):
        """The number of samples from each break to the next."""
        counts = []
        for block in self.of(sensor):
            counts += [0] * block.after_break
            counts[-1] += len(block.times)
        return counts

    def health(self, sensor="accel"):
        return {health.name: health for health in self.pump.health()}[sensor]

    def close(self):
        if self.pump:
            self.pump.close()
        for board in self._boards:
            board.unplug()


def read_until(enough, *sensors, capture=None):
    """The blocks that come, on the real clock, until there are ``enough``."""
    with closing(Rig(None)) as rig:
        rig.open(*sensors, capture=capture)
        wait_for(lambda: rig.poll(time.monotonic()) or enough(rig.blocks), "samples")
        return rig.blocks


def lines(board, rate_hz=100, width=3):
    """Lines that start with their own number, after the newline that makes the first one whole."""
    return rate_hz, lambda n: board.send(b"\n" * (n == 0) + b"%d" % n + b",1" * (width - 1) + b"\n")


def pieces(send, spoken, rate_hz):
    """What ``speak`` gave, over and over."""
    greeting, *samples = spoken
    return rate_hz, lambda n: send(greeting * (n == 0) + samples[n % len(samples)])
