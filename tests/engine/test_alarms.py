"""When an alarm starts, rises and ends, and what it says, in a stream of a simulated machine."""

import numpy as np
import pytest

import fieldelm
from tests.support.machine import Streamed, signals_of, trained, watcher

SPEEDS = (0, 1, 2.2)  # standing still, slow and fast


def phases(machine):
    return machine.of_type("alarm", "phase", "level")


def take(seconds, gain=1.0, **how):
    gain = gain(np.arange(100 * seconds) / 100) if callable(gain) else gain
    return signals_of(["accel"], seconds, seconds, gain=gain, **how)


def test_a_fault_that_gets_worse_is_told_again_and_stays_current():
    machine, worse = (Streamed(watcher()).run(5).run(15, gain=1.5) for _ in range(2))
    assert machine.close().change.startswith("vibration up 3.")
    machine = worse.run(10, gain=20)
    assert machine.state == "danger"
    assert machine.run(40).of_type("alarm")[-1].change == "vibration up 26 dB"
    assert phases(machine) == [("start", "warning"), ("rise", "danger"), ("end", "danger")]
    end = machine.of_type("alarm")[-1]
    assert (end.start, end.end, end.reason) == (pytest.approx(5, abs=2), 31.75, "normal")


def test_what_is_different_and_no_stronger_is_only_a_warning():
    machine = Streamed(watcher()).run(5).run(30, hz=11)
    assert (phases(machine), machine.close().peak > 3) == ([("start", "warning")], True)


def test_a_small_lasting_rise_is_found_by_the_slow_scale_and_a_fall_as_large_is_not():
    louder, quieter = (Streamed(watcher()).run(70, gain=gain) for gain in (1.15, 1 / 1.15))
    assert np.median(louder.of_type("window", "anomaly")) < 0.9
    assert (phases(louder), phases(quieter)) == ([("start", "warning")], [])


def test_a_louder_slow_speed_is_described_as_louder_and_outlasts_a_stop():
    machine = Streamed(watcher(gains=SPEEDS)).run(10).run(90, gain=1.6).run(30, gain=0)
    assert phases(machine) == [("start", "warning")]
    assert machine.run(60).state == "well"
    assert machine.of_type("alarm")[-1].change.startswith("vibration up")


def test_a_fault_of_a_machine_that_runs_briefly_is_not_told_at_every_run():
    machine = Streamed(watcher(gains=SPEEDS))
    for _ in range(3):
        machine.run(40, gain=4).run(100, gain=0)
    assert machine.of_type("alarm", "phase") == [("start",), ("end",), ("start",)]


def test_a_fault_that_comes_with_each_change_of_speed_is_at_most_two_alarms():
    machine = Streamed(watcher(gains=SPEEDS))
    for gain in (1, 2.2, 1, 2.2):
        machine.run(25, gain=gain).run(5, gain=4)
    assert machine.of_type("alarm", "phase") == [("start",), ("end",), ("start",)]


def test_a_stop_that_was_never_learned_says_so():
    machine = Streamed(watcher()).run(5).run(10, gain=0)
    assert machine.of_type("alarm", "level", "change") == [("warning", "the machine has stopped")]


def test_a_fault_that_comes_and_goes_is_at_most_two_alarms():
    machine = Streamed(watcher()).run(200, gain=lambda times: np.where(times % 30 > 25, 2, 1))
    assert machine.of_type("alarm", "phase") == [("start",), ("end",), ("start",)]


@pytest.mark.parametrize("seconds", [2, 4, 10, 12])
def test_a_lone_short_take_widens_the_limits_of_its_own_state_alone(seconds):
    model = trained([take(40), take(seconds, hz=11)])
    assert phases(Streamed(model).run(90, hz=11).run(30)) == []
    machine = Streamed(model).run(20, gain=1.5)
    assert np.median(machine.of_type("window", "anomaly")) > 1.2
    assert (machine.state, Streamed(model).run(20, gain=1.7, hz=11).state) == ("warning",) * 2


def test_short_takes_of_several_speeds_do_not_blunt_the_limits():
    model = trained([take(8, hz=hz) for hz in (11, 24, 33, 43)])
    assert phases(Streamed(model).run(90)) == []
    assert np.median(Streamed(model).run(20, gain=1.8).of_type("window", "anomaly")) > 1


def banging(times):
    return np.where(times % 10 < 0.03, 30, 1)


@pytest.mark.parametrize(
    "gain",
    [lambda x: np.where(abs(x - 50) < 0.02, 30, 1), lambda x: np.interp(x, [15, 19], [0, 1])],
    ids=["knock", "start"],
)
def test_one_knock_or_start_in_training_does_not_blunt_the_limits(gain):
    model = trained([take(90, gain)])
    assert phases(Streamed(model).run(60)) == []
    assert np.median(Streamed(model).run(20, gain=1.5).of_type("window", "anomaly")) > 1.2
    assert Streamed(model).run(60, gain=banging).state == "warning"


@pytest.mark.parametrize(("fault", "expected"), [(1, []), (1.7, [("start", "warning")])])
def test_a_fault_in_one_step_of_a_cycle_is_not_taken_for_a_change_of_speed(fault, expected):
    def cycle(times, middle=1.0):
        return np.choose((times % 24 // 8).astype(int), [0.3, middle, 4])

    model = trained([take(170, cycle)])
    assert phases(Streamed(model).run(150, gain=lambda x: cycle(x, fault))) == expected


def test_a_machine_that_runs_for_seconds_at_a_time_alarms_until_it_is_mended():
    def runs(gain, period_s):
        return lambda times: np.interp(times % period_s, [10, 12, 20, 23], [0, gain, gain, 0])

    machine = Streamed(trained([take(200, runs(1, 31.3))])).run(200, gain=runs(1, 50))
    assert phases(machine) == []
    assert machine.run(400, gain=runs(1.8, 200)).state == "warning"
    told = phases(machine)
    assert phases(machine.run(200, gain=runs(1.8, 200))) == told
    assert machine.run(200, gain=runs(1, 50)).state == "well"


@pytest.mark.filterwarnings("ignore:The limit rests")
@pytest.mark.parametrize("rate", [25, 26, 32, 52, 833])
def test_a_machine_that_rests_is_watched_at_any_rate(rate):
    resting, running, loud = (take(40, gain)["accel"].values[:, :1] for gain in (0, 1, 4))
    options = {"rate": rate, "options": {"hidden": 32}, "score": False}
    stream = fieldelm.train([resting, running], ["healthy"] * 2, **options).stream()
    alarms = [x for x in stream.feed(np.vstack([running, loud, loud])) if x.type == "alarm"]
    assert [x.start for x in alarms[:1]] == [pytest.approx(4000 / rate, abs=2.1)]


def test_a_small_rise_that_hovers_about_the_slow_limit_is_at_most_two_alarms():
    machine = Streamed(watcher()).run(560, gain=lambda times: np.where(times % 140 < 70, 1.15, 1))
    assert machine.of_type("alarm", "phase") == [("start",), ("end",), ("start",)]


def test_a_machine_that_lost_its_load_is_described_as_quieter():
    machine = Streamed(watcher(gains=(0, 1))).run(10).run(30, gain=0.12)
    assert machine.of_type("alarm")[0].change.startswith("vibration down 1")


def test_a_sensor_that_was_turned_does_not_blame_the_machine_for_starting():
    def cycles(times):
        return np.interp(times % 50, [10, 20, 35, 45], [0, 2.2, 2.2, 0])

    machine = Streamed(watcher(gains=SPEEDS)).run(150, gain=cycles, axes=(2, 0, 1))
    assert (machine.of_type("outage", "cause"), phases(machine)) == ([("moved",)], [])
