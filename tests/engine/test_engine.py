"""The engine, on a clock that the test turns."""

import numpy as np
import pytest

from edge.engine.engine import Engine
from edge.engine.results import shown
from edge.inputs.buffer import KEPT_S, Buffer
from edge.inputs.inputs import DRIFT_S
from edge.model.learner import Learner
from export.demo.rig import RATES
from firmware_bridge.layout import Layout
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.wire.base import Samples
from tests.support.models import model_file, take

BOTH = ("accel", "thermal")
ONE_CHANNEL = Layout(("x",))


def engine_of(rates, model=None):
    settings = [SensorSetting(name, name, rate_hz=rate) for name, rate in rates.items()]
    return Engine(model and Learner.of(model).snapshot(), settings=settings)


def counted(name, count):
    return [Samples(np.zeros((count, 1)), ONE_CHANNEL, source=name)] * (count > 0)


def play(engine, signals, start, end):
    """Each half second of ``signals`` in this span, as it would arrive."""
    results = []
    for now in np.arange(start, end, 0.5) + 0.5:
        parts = {name: signal.between(now - 0.5, now) for name, signal in signals.items()}
        arrived = [Samples(x.values, x.layout, source=name) for name, x in parts.items()]
        results += engine.feed(arrived, now)
    return shown(results)


def kinds(results):
    return [(each.type, each.phase) for each in results if each.type != "window"]


def test_sensors_stay_in_step_when_a_stated_rate_is_a_little_wrong():
    engine, sent = engine_of({"fast": 100, "slow": 8}), {"fast": 0, "slow": 0}
    for now in np.arange(0.2, 600, 0.2):
        due = {"fast": int(100 * now), "slow": int(7.8 * now)}
        engine.feed([x for name in due for x in counted(name, due[name] - sent[name])], now)
        sent = due
    fast, slow = engine.inputs.sensors.values()
    assert abs(fast.end - slow.end) < 2 * DRIFT_S + 1 / 8  # unaided, it would be 15 s
    assert slow.gaps == 0


def test_a_replugged_sensor_resumes_after_a_gap_as_long_as_it_was_away():
    engine = engine_of({"a": 100})
    engine.feed(counted("a", 100), 1.0, ["a"])
    engine.feed([], 2.0, [])
    engine.feed(counted("a", 100), 31.0, ["a"])
    assert np.diff(engine.between(0, 99)["a"].times).max() == pytest.approx(30, abs=1)
    assert engine.inputs.sensors["a"].gaps == 1


def test_the_buffer_keeps_the_last_two_minutes_and_little_more():
    buffer = Buffer(ONE_CHANNEL)
    for second in range(1000):
        times = second + np.arange(100) / 100
        buffer.append(times, times[:, None])
        kept = buffer.between(0, 1000)
        assert min(second, KEPT_S) <= kept.seconds <= 1.1 * KEPT_S
    assert kept.values[:, 0] == pytest.approx(1000 - np.arange(len(kept), 0, -1) / 100)


def test_a_dead_sensor_that_the_model_does_not_use_replays_nothing():
    signals = take("running", 21, sensors=BOTH)
    engine, accel = engine_of(RATES, model_file()), {"accel": signals["accel"]}
    play(engine, signals, 0, 5)
    play(engine, accel, 5, 20)
    engine.use(Learner.of(model_file(window=2.0)).snapshot())
    times = [each.time for each in engine.feed([], 20.0) if each.type == "window"]
    assert times == [20.0]


def test_a_sensor_that_dies_ends_the_event_as_a_fault_and_its_return_is_told():
    signals, engine = take("running", 30), engine_of({"accel": RATES["accel"]}, model_file())
    assert kinds(play(engine, signals, 0, 5)) == [("event", "start")]
    ended, outage = play(engine, {}, 5, 15)
    assert (ended.phase, ended.reason) == ("end", "fault")
    assert (outage.sensor, outage.cause, outage.start) == ("accel", "silent", 5)
    assert kinds(play(engine, signals, 15, 30)) == [("event", "start"), ("outage", "end")]


def test_a_sensor_that_never_speaks_is_an_outage():
    engine = engine_of({"accel": 100}, model_file())
    assert play(engine, {}, 0, 15) == []
    assert kinds(play(engine, {}, 15, 30)) == [("outage", "start")]
