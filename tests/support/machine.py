"""A simulated machine whose sensors can misbehave, feeding an engine on a clock of its own."""

from functools import cache

import numpy as np

from edge.api.model import Model
from edge.engine.engine import Engine
from edge.model.lesson import Lesson
from edge.recordings import Recording
from edge.signals.signal import Signal
from edge.tuning import Tuning
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.training.trainer import train_model
from firmware_bridge.layout import Layout, pixel_names
from firmware_bridge.wire.base import Samples

RATES = {"accel": 100, "thermal": 4, "temperature": 1}
LAYOUTS = {
    "accel": Layout(("ax", "ay", "az"), unit="g"),
    "thermal": Layout(pixel_names(64), (8, 8), "degC"),
    "temperature": Layout(("temperature",), unit="degC"),
}
# When a sensor sends, for each of its habits
SENDING = {
    "dead": lambda times: times < 0,
    "stutter": lambda times: times % 2.6 < 1.5,
    "drop-outs": lambda times: times % 1.9 < 1.75,
    "flapping": lambda times: times % 7 < 4,
    "snapshots": lambda times: times % 60 < 3,
}


def values_of(name, times, random, gain=1.0, hz=24.0, heat=30.0, axes=(0, 1, 2)):
    """``gain`` scales the hum, and ``heat`` is the temperature of the hottest spot."""
    if name == "accel":
        hum = 0.1 * np.sin(2 * np.pi * hz * times[:, None] + np.arange(3))
        noise = random.normal(0, 0.005, hum.shape)
        shaking = np.reshape(gain, (-1, 1)) * (hum + random.normal(0, 0.02, hum.shape))
        return (shaking + noise + [0, 0, 1])[:, axes]
    if name == "temperature":
        return np.full((len(times), 1), heat)
    frames = random.normal(22, 0.2, (len(times), 64))
    frames[:, [27, 28]] = heat + random.normal(0, 0.2, (len(times), 2))
    return frames


def signals_of(sensors, seconds, seed=0, **how):
    random, signals = np.random.default_rng(seed), {}
    for name in sensors:
        times = np.arange(round(seconds * RATES[name])) / RATES[name]
        signals[name] = Signal(LAYOUTS[name], times, values_of(name, times, random, **how))
    return signals


@cache
def watcher(sensors=("accel",), gains=(1,), window=2.0):
    """A model that holds the machine to be normal at each of these gains."""
    recordings = [
        Recording(signals_of(sensors, 40, seed, gain=gain), f"take{seed}", "healthy", "day")
        for seed, gain in enumerate(gains)
    ]
    settings = Settings(window=window, options={"hidden": "32"})
    return train_model(Dataset(recordings, [], []), settings, score=False).model


class Machine:
    """``lines`` has all that the engine gave."""

    def __init__(self, model, sensors=None, is_framed=False, poll_s=0.25, **tuning):
        self.model, self.tuning, self.is_framed = model, Tuning(**tuning), is_framed
        self.engine = Engine(model.learner.snapshot(), self.tuning)
        self.sensors = sensors or [spec.name for spec in model.manifest.contract.sensors]
        self.now, self.lines, self._random = 0.0, [], np.random.default_rng(99)
        self._poll_s, self._rates = poll_s, dict(RATES)

    def run(self, seconds, habits=None, gain=1.0, **how):
        """Go on for a while. ``habits`` says, by sensor, how it misbehaves."""
        for _ in range(round(seconds / self._poll_s)):
            self.now += self._poll_s
            arrived = (self._samples(x, (habits or {}).get(x), gain, how) for x in self.sensors)
            self.lines += self.engine.feed([x for x in arrived if len(x.values)], self.now)
        return self

    def teach(self, label, seconds):
        """Teach what it did last."""
        end = self.engine.inputs.stream_time()
        lesson = Lesson.of(label, self.engine.between(end - seconds, end))
        self.model = Model(self.model.file.with_lessons([*self.model.file.lessons, lesson]))
        self.lines += self.engine.use(self.model.learner.snapshot())
        return self

    def of_type(self, kind, *fields):
        """The lines of one type, or these fields of each."""
        lines = [line for line in self.lines if line.type == kind]
        return [tuple(getattr(x, name) for name in fields) for x in lines] if fields else lines

    @property
    def state(self):
        return self.engine.condition().state

    def _samples(self, name, habit, gain, how):
        rate = RATES[name] / (10 if habit == "slow" else 1)
        times = (
            np.arange(np.ceil((self.now - self._poll_s) * rate), np.ceil(self.now * rate)) / rate
        )
        times = times[SENDING[habit](times)] if habit in SENDING else times
        gains = gain(times) if callable(gain) else gain
        values = values_of(name, times, self._random, gains, **how)
        if habit == "nan":
            values[times % 4 == 0] = np.nan
        elif habit == "frozen":
            values[:] = values_of(name, np.zeros(1), np.random.default_rng(0))
        board_times = times if self.is_framed else None
        is_replugged = len(times) > 0 and self._rates[name] != rate
        self._rates[name] = rate if is_replugged else self._rates[name]
        facts = {"rate_hz": rate, "after_break": is_replugged, "source": name}
        return Samples(values, LAYOUTS[name], name, board_times, **facts)
