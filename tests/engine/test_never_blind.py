"""Whatever the sensors do, a fault that stands gives an alarm or an outage."""

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from msgspec.structs import replace

import fieldelm
from edge.engine.engine import Engine, classify_recording
from edge.engine.spans import key_of
from edge.model.lesson import Lesson
from edge.signals.signal import concatenated
from tests.support.machine import Machine, signals_of, watcher

BOTH = ("accel", "thermal")
WITHIN_S = 30  # the manual's promise, for windows of up to 2 s


@pytest.mark.parametrize(("habit", "is_framed"), [("stutter", False), ("drop-outs", True)])
def test_a_stream_too_broken_for_a_window_is_an_outage_and_shows_no_old_score(habit, is_framed):
    machine = Machine(watcher(), is_framed=is_framed, poll_s=0.125).run(10)
    assert (machine.state, machine.engine.latest.label) == ("well", "healthy")
    machine.run(16, {"accel": habit})
    assert (machine.state, machine.engine.latest) == ("not watching", None)
    machine.run(30, {"accel": habit}).run(15)
    assert machine.of_type("outage", "phase", "cause") == [("start", "gaps"), ("end", "gaps")]
    assert machine.state == "well"


@pytest.mark.parametrize("habit", ["flapping", "nan"])
def test_a_sensor_that_keeps_failing_is_one_outage_and_still_alarms(habit):
    machine = Machine(watcher()).run(7).run(70, {"accel": habit}, gain=2)
    assert machine.of_type("outage", "phase") == machine.of_type("alarm", "phase") == [("start",)]
    machine.run(30)
    assert (machine.state, machine.engine.spans.outages) == ("well", {})


@pytest.mark.parametrize("habit", ["dead", "frozen", "stutter"])
def test_with_the_camera_gone_the_vibration_is_still_watched(habit):
    machine = Machine(watcher(BOTH), is_framed=True).run(5).run(20, {"thermal": habit})
    assert (machine.state, list(machine.engine.condition().unwatched)) == (
        "not watching",
        ["thermal"],
    )
    assert not machine.of_type("alarm")
    machine.run(10, {"thermal": habit}, gain=10)
    assert machine.state == "danger"
    times = [time for (time,) in machine.run(25).of_type("window", "time")]
    assert (machine.state, times) == ("well", sorted(set(times)))


def test_a_hot_spot_stays_an_alarm_while_the_camera_that_saw_it_is_dead():
    machine = Machine(watcher(BOTH)).run(10, heat=60).run(40, {"thermal": "dead"})
    assert machine.of_type("alarm", "phase", "level") == [("start", "danger")]


@pytest.mark.parametrize("chunk_s", [None, 0.5, 15])
@pytest.mark.parametrize("gap", [(0.25, 99), (5, 50), (0, 50)])
def test_recordings_and_python_streams_are_watched_through_a_cameras_silence(gap, chunk_s):
    signals = signals_of(BOTH, 75, 7, gain=np.repeat([1, 2, 1], [2000, 2000, 3500]))
    camera = signals["thermal"]
    signals["thermal"] = concatenated([camera.between(0, gap[0]), camera.between(gap[1], 99)])
    if chunk_s is None:
        lines = list(classify_recording(watcher(BOTH).learner.snapshot(), signals))
    else:
        stream, lines = watcher(BOTH).stream(), []
        for start in np.arange(0, 75, chunk_s):
            for name, signal in signals.items():
                part = signal.between(start, start + chunk_s)
                lines += stream.feed({name: part.values}, {name: part.times})
    alarms, outages = ([x for x in lines if x.type == kind] for kind in ("alarm", "outage"))
    assert [(x.phase, round(x.start / 5)) for x in alarms] == [("start", 4), ("end", 4)]
    assert (outages[0].cause, outages[0].start) == ("silent", pytest.approx(gap[0], abs=0.3))
    ends = [50 <= x.end <= 51 + (chunk_s or 0) for x in outages[1:] if x.reason == "normal"]
    assert ends == [True] * (gap[1] == 50)


def test_a_counted_camera_that_comes_back_is_watched_again():
    stream, lines, signals = watcher(BOTH).stream(), [], signals_of(BOTH, 60)
    for second in range(60):
        names = BOTH[:1] if 5 <= second < 30 else BOTH
        lines += stream.feed({x: signals[x].between(second, second + 1).values for x in names})
    assert [x.end for x in lines if x.type == "outage"] == [None, pytest.approx(30, abs=2)]
    assert {x.unknown for x in lines if x.type == "window" and x.time > 58} == {False}


def test_sensors_that_pause_together_or_are_fed_in_turn_are_no_outage():
    stream, lines = watcher(BOTH).stream(), []
    for start in (0, 100):
        for name, signal in signals_of(BOTH, 30).items():
            lines += stream.feed({name: signal.values}, {name: signal.times + start})
    assert {(x.type, x.unknown) for x in lines if x.type != "event"} == {("window", False)}


@pytest.mark.parametrize("heat", [470, 500, 2000])
def test_too_hot_to_read_is_a_danger(heat):
    machine = Machine(watcher(("thermal",))).run(5).run(8, heat=heat)
    assert (machine.state, machine.engine.latest.anomaly > 50) == ("danger", True)
    assert ("too hot to read" in machine.engine.spans.alarm.change) == (heat > 480)


def test_samples_that_did_not_fit_are_never_classified():
    machine = Machine(watcher()).run(5).run(20, {"accel": "slow"}).run(20)
    assert machine.of_type("outage", "cause") == [("mismatch",)] * 2
    assert not [time for (time,) in machine.of_type("window", "time") if 6 < time < 25]
    assert not machine.of_type("alarm")


def test_a_sensor_that_is_absent_at_first_is_an_outage_for_as_long():
    machine = Machine(watcher()).run(72, {"accel": "dead"}).run(15)
    [(start, _), (_, end)] = machine.of_type("outage", "start", "end")
    assert (start, end) == (0, pytest.approx(72, abs=1))


def test_a_sensor_that_is_gone_at_the_first_push_is_silent():
    machine = Machine(watcher(), poll_s=1)
    machine.engine = Engine()
    machine.run(30).run(5, {"accel": "dead"}).engine.use(watcher().learner.snapshot())
    assert machine.run(9, {"accel": "dead"}).run(15).of_type("outage", "cause") == [("silent",)] * 2


def test_snapshots_at_a_steady_pace_are_no_outage_until_one_is_missed():
    machine = Machine(watcher()).run(300, {"accel": "snapshots"})
    assert machine.of_type("outage", "phase") == [("start",), ("end",)]  # while the pace is new
    assert machine.state == "well"
    machine.run(120, {"accel": "snapshots"}, gain=2)
    assert machine.state == "warning"
    assert machine.run(60, {"accel": "dead"}).engine.spans.outages["accel"].cause == "silent"


def test_the_pace_of_snapshots_is_learned_before_there_is_a_model():
    machine = Machine(watcher(), poll_s=1)
    machine.engine = Engine()
    machine.run(150, {"accel": "snapshots"}).engine.use(watcher().learner.snapshot())
    assert machine.run(180, {"accel": "snapshots"}).of_type("outage") == []


def test_the_pace_of_snapshots_outlives_a_restart():
    machine = Machine(watcher(), poll_s=1).run(190, {"accel": "snapshots"})
    pauses_s, machine.lines = machine.engine.pauses_s, []
    machine.engine = Engine(watcher().learner.snapshot())
    machine.engine.pauses_s = pauses_s
    assert machine.run(180, {"accel": "snapshots"}).of_type("outage") == []
    assert machine.run(90, {"accel": "dead"}).of_type("outage", "cause") == [("silent",)]


def test_a_point_thermometer_has_limits_and_outages_of_its_own():
    sensors = ["accel", "temperature"]
    machine = Machine(watcher(), sensors, temperature_warning=60, temperature_danger=80).run(5)
    assert (machine.state, machine.engine.latest.max_temperature) == ("well", 30)
    machine.run(10, heat=65).run(15, {"accel": "dead"}, heat=90)
    assert machine.of_type("alarm", "phase", "change") == [
        ("start", "temperature 65 °C, over the limit of 60"),
        ("rise", "temperature 90 °C, over the limit of 80"),
    ]
    machine.run(40).run(10, {"temperature": "dead"})
    assert machine.engine.condition().unwatched == {"temperature": "silent"}
    assert machine.engine.spans.alarm is None


GAINS = st.sampled_from([2, 1, 20])
HABITS = st.sampled_from(
    ["drop-outs", None, None, "dead", "stutter", "flapping", "nan", "frozen", "slow"]
)


class Weathering(RuleBasedStateMachine):
    """Faults come and go while the sensors misbehave, and the model and the engine change."""

    @initialize(
        sensors=st.sampled_from([("accel",), BOTH]),
        is_framed=st.sampled_from([True, True, False]),
        gain=GAINS,
    )
    def begin(self, sensors, is_framed, gain):
        self.model = watcher(sensors)
        self.machine = Machine(self.model, is_framed=is_framed)
        self.gain, self.checked, self.open = gain, 0, set()
        self.untold_s = self.blind_s = 0.0

    @rule(gain=GAINS)
    def wear_or_repair(self, gain):
        self.gain, self.untold_s = gain, self.untold_s if min(gain, self.gain) > 1 else 0.0

    @rule(seconds=st.sampled_from([34, 12, 4, 1]), accel=HABITS, thermal=HABITS)
    def run(self, seconds, accel, thermal):
        machine, spans = self.machine, self.machine.engine.spans
        for _ in range(seconds):
            alarm, count = spans.alarm, len(machine.lines)
            machine.run(1, {"accel": accel, "thermal": thermal}, self.gain)
            is_told = spans.alarm or "accel" in spans.outages
            self.untold_s = 0.0 if is_told or self.gain == 1 else self.untold_s + 1
            windows = (line for line in machine.lines[count:] if line.type == "window")
            is_seeing = any(window.rms and window.anomaly for window in windows)
            self.blind_s = 0.0 if is_seeing or "accel" in spans.outages else self.blind_s + 1
            assert max(self.untold_s, self.blind_s) <= WITHIN_S
            if alarm and not spans.alarm:
                assert machine.of_type("window")[-1].anomaly < 1
        is_broken = accel in ("stutter", "drop-outs") and machine.is_framed
        if seconds >= 12 and (is_broken or accel in ("dead", "frozen")):
            assert machine.state not in ("well", "stopped")

    @rule(seed=st.integers(0, 3))
    def teach(self, seed):
        lesson = Lesson.of("healthy", signals_of(self.machine.sensors, 3, seed))
        self._use(fieldelm.Model(self.model.file.with_lessons([lesson])))

    @rule(window=st.sampled_from([1.0, 2.0]))
    def push(self, window):
        self._use(watcher(tuple(self.machine.sensors), window=window))

    @rule()
    def restart(self):
        machine = self.machine
        left = [
            replace(span, start=span.start - machine.now, time=span.time - machine.now)
            for span in machine.engine.spans.under_way
        ]
        machine.engine = Engine(self.model.learner.snapshot())
        self.untold_s = self.blind_s = 0.0
        machine.lines += machine.engine.resume(left)

    @invariant()
    def each_start_has_one_end(self):
        for line in self.machine.lines[self.checked :]:
            if line.type in ("event", "alarm", "outage", "unknown"):
                assert (key_of(line) in self.open) == (line.phase != "start")
                (self.open.remove if line.phase == "end" else self.open.add)(key_of(line))
                assert line.end is None or line.end >= line.start
        self.checked = len(self.machine.lines)
        assert self.open == set(map(key_of, self.machine.engine.spans.under_way))

    def teardown(self):
        if hasattr(self, "machine"):
            self.machine.lines += self.machine.engine.close()
            self.each_start_has_one_end()
            assert not self.open

    def _use(self, model):
        self.model, alarm = model, self.machine.engine.spans.alarm
        self.machine.lines += self.machine.engine.use(model.learner.snapshot())
        assert self.machine.engine.spans.alarm == alarm


TestWeathering = Weathering.TestCase
TestWeathering.settings = settings(max_examples=20, stateful_step_count=15)
