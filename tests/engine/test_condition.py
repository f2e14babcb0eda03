"""What only a device has: its condition, knocks, restarts, and lessons from the live stream."""

import numpy as np
import onnxruntime
import pytest
from msgspec.structs import replace

import fieldelm
from edge.engine.engine import Engine
from edge.model.lesson import Lesson
from edge.recordings import Recording
from edge.tuning import Tuning
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.training.faults import with_faults
from export.training.trainer import train_model
from firmware_bridge.errors import UsageError
from tests.support.machine import Machine, signals_of, trained, watcher

SPEEDS = (0, 1, 2.2)  # standing still, slow and fast


def phases(machine):
    return machine.of_type("alarm", "phase", "level")


def test_starts_and_stops_are_no_alarm_and_are_counted():
    def cycles(times):
        return np.interp(times % 50, [10, 20, 35, 45], [0, 2.2, 2.2, 0])

    machine = Machine(watcher(gains=SPEEDS)).run(205, gain=cycles)
    condition = machine.engine.condition()
    assert (machine.of_type("alarm"), machine.of_type("knock")) == ([], [])
    assert (condition.state, condition.starts) == ("stopped", 4)
    assert condition.running_s == pytest.approx(4 * 35, abs=12)


def test_one_knock_is_no_alarm_and_banging_is_one():
    def banging(times):
        return np.where(times % 10 < 0.03, 30, 1)

    machine = Machine(watcher()).run(5).run(10, gain=banging).run(10)
    [knock] = machine.of_type("knock")
    assert (knock.start < 10 < knock.end, phases(machine)) == (True, [])
    machine.run(120, gain=banging)
    assert phases(machine) == [("start", "warning")]
    assert machine.run(40).state == "well"


def test_a_sensor_that_was_turned_says_so_and_still_sees_a_great_rise():
    machine = Machine(watcher()).run(5).run(20, axes=(2, 0, 1))
    assert (machine.engine.condition().unwatched, phases(machine)) == ({"accel": "moved"}, [])
    assert (machine.run(15).state, phases(machine)) == ("well", [])
    assert machine.run(10, gain=5, axes=(2, 0, 1)).state == "danger"


def test_the_owners_limits_hold_while_nothing_learned_does():
    machine = Machine(watcher(), velocity_warning=20, velocity_danger=40)
    machine.engine.is_learning = True
    assert (machine.run(10, gain=2).state, phases(machine)) == ("learning", [])
    machine.run(10, gain=3).run(10, gain=6)
    assert phases(machine) == [("start", "warning"), ("rise", "danger")]
    assert machine.engine.spans.alarm.change.endswith("mm/s, over the limit of 40")


def test_a_limit_that_nothing_measures_is_told_and_a_swapped_pair_is_refused():
    machine = Machine(watcher(), temperature_danger=80).run(25)
    assert machine.engine.condition().unwatched == {"temperature": "no reading"}
    [notice] = machine.of_type("notice")
    assert "temperature limit is not being checked" in notice.message
    with pytest.raises(UsageError, match="Swap them"):
        Tuning(velocity_warning=7, velocity_danger=4)


@pytest.mark.parametrize("gain", [1.15, 2])
def test_an_alarm_outlives_a_restart_and_ends_once_the_machine_is_seen_well(gain):
    machine = Machine(watcher()).run(60, gain=gain)
    alarm, machine.engine = machine.engine.spans.alarm, Engine(watcher().learner.snapshot())
    assert machine.engine.resume([replace(alarm, start=-70)]) == []
    assert machine.run(30, gain=gain).of_type("alarm", "phase") == [("start",)]
    assert machine.run(45).of_type("alarm", "phase", "start")[1:] == [("end", -70)]


def test_many_lessons_widen_the_limits_and_taking_them_back_is_exact():
    gains = np.random.default_rng(0).uniform(0.5, 2, 12)
    lessons = [
        Lesson.of("normal", signals_of(["accel"], 4, seed, gain=gain, hz=20 + seed))
        for seed, gain in enumerate(gains)
    ]
    few, many = (
        fieldelm.Model(watcher().file.with_lessons(own)).learner.snapshot().normal
        for own in (lessons[:7], lessons)
    )
    plain = watcher().learner.snapshot().normal
    assert np.array_equal(few.steps, plain.steps)
    assert (many.steps >= plain.steps - 1e-9).all()
    assert (many.slow_weights / many.steps < 0.9 * plain.slow_weights / plain.steps).any()


@pytest.mark.parametrize("seconds", [2.5, 30])  # the first lesson begins with the earlier load
@pytest.mark.parametrize("load", [{"gain": 1.2}, {"gain": 3}, {"hz": 11}])
def test_one_short_lesson_ends_the_alarm_for_a_load_but_not_for_its_faults(load, seconds):
    machine = Machine(watcher(), poll_s=0.5).run(5).run(seconds, **load)
    assert machine.state != "well" or seconds < 5
    machine.teach("healthy", 5).run(30, **load)
    told = phases(machine)
    assert (machine.run(70, **load).state, phases(machine)) == ("well", told)
    assert machine.run(15, **load | {"gain": 1.6 * load.get("gain", 1)}).state == "warning"


def test_a_state_keeps_its_slow_scale_beside_a_short_lesson_of_it_or_of_another():
    machine = Machine(watcher(), poll_s=0.5).run(6).teach("healthy", 5)
    machine.run(6, gain=3).teach("healthy", 5).run(40)
    assert (machine.state, machine.run(70, gain=1.2).state) == ("well", "warning")
    assert np.median(machine.of_type("window", "anomaly")[-200:]) < 1


def test_teaching_many_different_loads_does_not_blunt_the_limits():
    machine = Machine(watcher(), poll_s=1)
    for hz in (4, 7, 11, 15, 19, 30, 36, 43):
        machine.run(5, hz=hz).teach("healthy", 5)
    assert (machine.run(30).state, machine.run(10, gain=1.5).state) == ("well", "warning")
    assert machine.engine.latest.anomaly > 1


def test_retraining_with_a_short_lesson_of_a_new_load_does_not_blunt_the_limits():
    lesson = Lesson.of("healthy", signals_of(["accel"], 5, 1, hz=11))
    take = Recording(signals_of(["accel"], 40), "take", "healthy", "day")
    taught = Recording(lesson.signals, "lesson", "healthy", "later", lesson_id=lesson.id)
    settings = Settings(window=2.0, options={"hidden": "32"})
    model = train_model(Dataset([take], [taught], []), settings, score=False).model
    machine = Machine(model, poll_s=1).run(40, hz=11)
    assert (phases(machine), machine.run(10, gain=1.5).engine.latest.anomaly > 1) == ([], True)


def test_a_fault_that_is_taught_by_name_goes_on_alarming_under_it():
    machine = Machine(watcher(), poll_s=1).run(5).run(10, gain=1.6).teach("belt", 5)
    assert machine.run(40, gain=1.6).engine.spans.alarm.label == "belt"
    assert (phases(machine), machine.run(60).state) == ([("start", "warning")], "well")


@pytest.mark.parametrize(("background", "state"), [(("empty",), "well"), ((), "warning")])
def test_a_class_taught_to_a_model_of_events_is_no_fault_even_after_retraining(background, state):
    takes = [signals_of(["accel"], 20, hz, hz=hz) for hz in (24, 40)]
    model = trained(takes, ["empty", "walking"], background=background)
    machine = Machine(model, poll_s=1).run(25, hz=11)
    assert machine.state == "warning"
    assert machine.teach("sitting", 5).run(40, hz=11).state == state
    later, _ = with_faults(Settings(replaced=machine.model.file), machine.model.classes)
    assert later.faults == (() if background else ("sitting",))


def test_the_exported_score_allows_for_a_short_lesson_as_the_device_does():
    model = Machine(watcher(), poll_s=1).run(5, hz=11).teach("healthy", 5).model
    each = [signals_of(["accel"], 2, hz=hz)["accel"].values for hz in (11, 24)]
    windows = {"accel": np.array(each, np.float32)}
    session = onnxruntime.InferenceSession(fieldelm.to_onnx(model).SerializeToString())
    expected = [window.anomaly for window in model.classify(windows)]
    assert session.run(["anomaly"], windows)[0] == pytest.approx(expected, abs=1e-3)


def test_the_exported_score_allows_for_the_weather_as_the_device_does():
    model, both = watcher(("accel", "thermal")), signals_of(["accel", "thermal"], 2)
    frames = both["thermal"].values.reshape(-1, 8, 8)
    windows = {"accel": [both["accel"].values] * 2, "thermal": [frames - 15, frames + 15]}
    windows = {name: np.array(each, np.float32) for name, each in windows.items()}
    session = onnxruntime.InferenceSession(fieldelm.to_onnx(model).SerializeToString())
    colder, warmer = (window.anomaly for window in model.classify(windows))
    assert colder < 1 < warmer
    assert session.run(["anomaly"], windows)[0] == pytest.approx([colder, warmer], abs=1e-3)
