"""Baselines on the simulated motor, from a starter and on a trained watcher."""

import json

import numpy as np
import pytest

from edge.baseline import EVEN_LESSONS, MOST_NEW_LESSONS, Progress
from edge.model.archive import pack_model
from edge.protocol.baseline import EndBaseline
from edge.signals.signal import Signal
from export.datasets import Dataset
from export.demo.data import HEAVY_LOAD, NOVEL, simulate
from export.fitting.settings import Settings
from export.training.trainer import train_model
from fieldelm import FieldelmError
from firmware_bridge.layout import Layout
from firmware_bridge.wire.base import Samples
from tests.support.baselining import alarms, baselining
from tests.support.cli import fieldelm, fieldelm_json, wait_for
from tests.support.machine import LAYOUTS, signals_of
from tests.support.models import only, training_data
from tests.support.service import RunningService, playing, show


def motor(label, seconds):
    return only(simulate(label, seconds, seed=int(seconds), site=1), ["accel"])


def learn(run, *labels, seconds=60):
    """A whole baseline, which meets each of these conditions for as long."""
    run.play(motor(labels[0], 3))
    status = run.start(seconds)
    results = [x for label in labels for x in run.play(motor(label, seconds / len(labels) + 2))]
    assert not run.baseline.status().learning
    assert not alarms(results)
    return status.id


def is_alarming(run, label):
    """Whether a condition scores over the limit."""
    return np.median([x.anomaly for x in run.play(motor(label, 8)) if x.type == "window"][-9:]) > 1


def watcher():
    healthy = [take for take in training_data() if take.label == "running"]
    settings = Settings(options={"hidden": "96"})
    return pack_model(train_model(Dataset(healthy, [], []), settings, score=False).file)


def test_it_learns_each_state_and_then_nothing_more(tmp_path):
    with baselining(tmp_path) as run:
        learn(run, "idle", "running")
        lessons = run.device.view.lessons
        for lesson in run.device.lessons([each.id for each in lessons]):
            assert np.diff(lesson.signals["accel"].times) == pytest.approx(0.01)
        assert not alarms(run.play(motor("idle", 30)) + run.play(motor("running", 30)))
        assert len(alarms(run.play(motor(NOVEL, 30)))) == 1
        assert run.device.view.lessons == lessons


def test_a_short_state_between_the_even_lessons_is_learned(tmp_path):
    with baselining(tmp_path) as run:
        run.play(motor("running", 3))
        run.start(7 * 86_400)
        run.play(motor("running", 140))
        before = run.baseline.status()
        run.play(motor("running", 30))
        assert run.baseline.status().lessons == before.lessons
        run.play(motor(HEAVY_LOAD, 25))
        assert run.baseline.status().quiet_s < 20 < before.quiet_s
        run.baseline.end(EndBaseline())
        assert not is_alarming(run, HEAVY_LOAD)


def test_a_second_baseline_replaces_the_first_until_it_is_undone(tmp_path):
    with baselining(tmp_path) as run:
        first = learn(run, "unbalanced")
        normal = run.device.view.model.normal
        second = learn(run, "running")
        assert is_alarming(run, "unbalanced")
        run.device.undo(second)
        assert run.baseline.status().id == first
        restored = run.device.view.model.normal
        assert np.array_equal(restored.references, normal.references)
        assert np.array_equal(restored.steps, normal.steps)
        assert is_alarming(run, "running")
        run.device.undo(first)
        assert run.device.view.model is None


@pytest.mark.parametrize("is_pushed_first", [True, False])
def test_a_baseline_counts_on_a_trained_watcher(tmp_path, is_pushed_first):
    with baselining(tmp_path) as run:
        if is_pushed_first:
            run.device.push(watcher())
            assert is_alarming(run, HEAVY_LOAD)
        learn(run, HEAVY_LOAD)
        if not is_pushed_first:
            run.device.push(watcher())
        assert run.device.view.classes == ["running"]
        assert [is_alarming(run, x) for x in (HEAVY_LOAD, "running", NOVEL)] == [False, False, True]


def test_it_goes_on_after_a_restart_and_an_outage_does_not_count(tmp_path):
    with baselining(tmp_path) as run:
        run.play(motor("running", 3))
        run.start(200)
        run.play(motor("running", 40))
    with baselining(tmp_path) as run:
        assert run.baseline.status().done_s == pytest.approx(40, abs=3)
        assert not alarms(run.play(motor(HEAVY_LOAD, 40)))
        run.play(motor("running", 10), pause_s=3600)
        assert run.baseline.status().learning
        run.play(motor("running", 60))
        assert not run.baseline.status().learning
        assert [x.message for x in run.notices if "stopped meeting anything new" in x.message]


def test_a_frozen_sensor_is_an_outage_and_is_not_learned(tmp_path):
    with baselining(tmp_path) as run:
        signal = motor("running", 70)["accel"]
        run.play(motor("running", 3))
        run.start(60)
        frozen = Signal(signal.layout, signal.times, np.broadcast_to([0, 0, 1.0], (7000, 3)))
        assert [x.cause for x in run.play({"accel": frozen}) if x.type == "outage"] == ["frozen"]
        status = run.baseline.status()
        assert (status.learning, status.lessons) == (True, 0)
        assert "frozen" in status.problems[0]


@pytest.mark.parametrize(("unit", "warnings"), [("unspecified", 1), ("g", 0)])
def test_a_sensor_with_no_unit_is_pointed_out_while_that_is_cheap_to_mend(tmp_path, unit, warnings):
    signal = motor("running", 3)["accel"]
    with baselining(tmp_path) as run:
        run.play(
            {
                "accel": Signal(
                    Layout(signal.layout.channels, unit=unit), signal.times, signal.values
                )
            }
        )
        run.start(60)
        assert ["unit=g" in text for text in run.baseline.status().problems] == [True] * warnings


def test_a_thermometer_beside_vibration_alarms_for_a_new_high_and_not_for_the_weather(tmp_path):
    def levels(heat, seconds=15):
        lines = run.play(signals_of(["accel", "temperature"], seconds, heat, heat=heat))
        return [x.level for x in lines if x.type == "alarm" and x.phase != "end"]

    with baselining(tmp_path) as run:
        levels(40, 5)
        run.start(60)
        assert levels(40, 65) + levels(5) + levels(22) + levels(48) == []
        assert (levels(52), levels(60)) == (["warning"], ["danger"])


@pytest.mark.parametrize(("least", "starts", "running_s"), [(0, 2, 80), (0.2, 0, 125)])
def test_one_channel_of_raw_counts_has_running_hours(tmp_path, least, starts, running_s):
    def play(seconds, gain):
        one = signals_of(["accel"], seconds, seconds, gain=gain)["accel"]
        counts = np.rint(512 + 300 * one.values[:, :1])
        run.play({"probe": Signal(Layout(("a0",)), one.times, counts)})

    with baselining(tmp_path) as run:
        play(3, 1)
        run.start(60)
        for seconds, gain in ((35, 1), (30, least), (25, 1), (20, least), (20, 1)):
            play(seconds, gain)
        condition = run.engine.condition()
    assert (condition.state, condition.starts) == ("well", starts)
    assert condition.running_s == pytest.approx(running_s, abs=12)


def test_a_slow_thermometer_whose_rate_was_first_guessed_gets_a_baseline_that_ends(tmp_path):
    def readings(count, heat=40.0):
        lines = []
        for _ in range(count):
            value = Samples(np.full((1, 1), heat), LAYOUTS["temperature"], "temperature")
            lines += run.poll([value], 0.5)
            lines += [line for _ in range(9) for line in run.poll([], 0.5)]
        return lines

    with baselining(tmp_path) as run:
        readings(2)
        with pytest.raises(FieldelmError, match="to measure its rate"):
            run.start(60)
        readings(4)
        assert run.start(60).seconds == 160
        readings(38)
        assert not run.baseline.status().learning
        assert [x.change for x in alarms(readings(14, 60.0))] == ["temperature up 20 °C"]


def test_lessons_are_bounded_and_some_are_saved_for_late_news():
    progress = Progress("id", 1000.0, None)
    for second in range(1000):
        progress.done_s, score = second, 1.5 if second < 900 else 1.2
        is_due = progress.is_due
        progress.even_lessons += is_due
        progress.new_lessons += not is_due and score > progress.bar
        if second == 899:
            early = progress.new_lessons
    assert progress.even_lessons == EVEN_LESSONS
    assert early < progress.new_lessons <= MOST_NEW_LESSONS


def test_the_first_guide_ends_in_an_alarm(tmp_path):
    def baseline(*arguments, **expected):
        return fieldelm("baseline", *arguments, "--state", tmp_path, **expected)

    with (
        playing(motor("running", 40), speed=12) as (player, sensors),
        RunningService(tmp_path, sensors) as service,
    ):
        wait_for(lambda: any(x["state"] == "streaming" for x in service.status()["sensors"]), "it")
        assert "such as 2m" in baseline("--for", "24", exit_code=2).stderr
        assert "for 2 min" in baseline("--for", "2m").stdout
        wait_for(lambda: not service.status()["baseline"]["learning"], "the baseline's end")
        assert "Watching accel" in baseline().stdout
        assert not [line for line in service.lines if line["type"] == "alarm"]
        show(service, player, motor(NOVEL, 30))
        wait_for(lambda: [line for line in service.lines if line["type"] == "alarm"], "the alarm")
        [listed] = fieldelm_json("lessons", "--state", tmp_path)["lessons"]
        assert listed["id"] == service.status()["baseline"]["id"]


@pytest.mark.slow
def test_the_demo_watches_with_no_training():
    done = fieldelm("demo", "--watch", "--json")
    load, fault = json.loads(done.stdout)["anomaly"]
    assert load["after"] < 1 < load["before"]
    assert min(fault["before"], fault["after"]) > 1
    assert done.stderr.index("ALARM") > done.stderr.index(HEAVY_LOAD)
