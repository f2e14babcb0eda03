"""A simulated machine, which feeds a Python stream or, with sensors that misbehave, an engine."""

import warnings
from functools import cache

import numpy as np

import fieldelm
from edge.engine.engine import Engine
from edge.model.lesson import Lesson
from edge.signals.signal import Signal
from edge.tuning import Tuning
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


def trained(takes, labels=None, window=2.0, **options):
    """A model of these takes, which are all healthy unless they have labels."""
    data = {
        name: [x[name].values.reshape(-1, *LAYOUTS[name].shape or [3]) for x in takes]
        for name in takes[0]
    }
    rate, unit = {x: RATES[x] for x in data}, {x: LAYOUTS[x].unit for x in data}
    options |= {"groups": ["day"] * len(takes), "options": {"hidden": 32}, "score": False}
    with warnings.catch_warnings(action="ignore"):  # that so little data proves little
        labels = labels or ["healthy"] * len(takes)
        return fieldelm.train(data, labels, window=window, rate=rate, unit=unit, **options)


@cache
def watcher(sensors=("accel",), gains=(1,), window=2.0):
    """A model that holds the machine to be normal at each of these gains."""
    takes = [signals_of(sensors, 40, seed, gain=gain) for seed, gain in enumerate(gains)]
    return trained(takes, window=window)


class _Lines:
    def of_type(self, kind, *fields):
        """The lines of one type, or these fields of each."""
        lines = [line for line in self.lines if line.type == kind]
        return [tuple(getattr(x, name) for name in fields) for x in lines] if fields else lines


class Streamed(_Lines):
    """``lines`` has all that the model's stream gave."""

    def __init__(self, model, **tuning):
        self.stream, self.lines = model.stream(**tuning), []
        self._now, self._random = 0, np.random.default_rng(99)

    def run(self, seconds, gain=1.0, **how):
        """Go on for a while. The gain may be a function of the times."""
        times = self._now + np.arange(seconds * RATES["accel"]) / RATES["accel"]
        gains, self._now = gain(times) if callable(gain) else gain, self._now + seconds
        self.lines += self.stream.feed(values_of("accel", times, self._random, gains, **how))
        return self

    def close(self):
        """Gives the open alarm's end line."""
        return next(line for line in self.stream.close() if line.type == "alarm")

    @property
    def state(self):
        alarms = self.of_type("alarm")
        return alarms[-1].level if alarms and alarms[-1].phase != "end" else "well"


class Machine(_Lines):
    """Polls an engine as the service does. ``lines`` has all that it gave."""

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
        self.model = fieldelm.Model(
            self.model.file.with_lessons([*self.model.file.lessons, lesson])
        )
        self.lines += self.engine.use(self.model.learner.snapshot())
        return self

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
