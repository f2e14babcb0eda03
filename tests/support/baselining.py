"""A device, its engine and its baseline, fed signals as fast as they take them."""

import threading
from contextlib import closing, contextmanager

import numpy as np

from edge.baseline import Baseline
from edge.device.device import Device
from edge.engine.engine import Engine
from edge.protocol.baseline import StartBaseline
from firmware_bridge.wire.base import Samples

POLL_S = 1.0


class Baselining:
    def __init__(self, device):
        self.device, self.now, self.notices = device, 0.0, []
        self._model = device.view.model
        self.engine = Engine(self._model)
        self.baseline = Baseline(device, self.engine, threading.RLock(), self.notices.extend)

    def start(self, seconds):
        return self.baseline.start(StartBaseline(seconds))

    def play(self, signals, pause_s=0.0):
        """Stream signals after those before, and give the results."""
        results, began = [], self.now + pause_s
        for start in np.arange(0, max(x.seconds for x in signals.values()) - 1e-6, POLL_S):
            samples = []
            for name, signal in signals.items():
                part = signal.between(signal.times[0] + start, signal.times[0] + start + POLL_S)
                if len(part):
                    times, rate_hz = part.times - signal.times[0] + began, round(signal.rate_hz, 3)
                    samples.append(Samples(part.values, part.layout, name, times, rate_hz))
                    self.now = max(self.now, times[-1] + 1 / rate_hz)
            results += self.poll(samples)
        return results

    def poll(self, samples, after_s=0.0):
        results, self.now = [], self.now + after_s
        if self.device.view.model is not self._model:
            self._model = self.device.view.model
            results += self.engine.use(self._model)
        heard = self.engine.feed(samples, self.now)
        self.baseline.hear(heard)
        return results + heard


@contextmanager
def baselining(folder):
    with closing(Device(folder)) as device:
        run = Baselining(device)
        yield run
        run.baseline.close()


def alarms(results):
    """The starts of the alarms."""
    return [x for x in results if x.type == "alarm" and x.phase == "start"]
