from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from edge.model.lesson import pack_signals, unpack_signals
from fieldelm import FieldelmError, load
from tests.support.cli import fieldelm, fieldelm_json, wait_for
from tests.support.commands import Pi
from tests.support.models import saved_model, saved_take, take
from tests.support.service import (
    RunningService,
    assert_no_window_was_skipped,
    playing,
    pulled_lessons,
    show,
)


def test_a_lesson_changes_the_answers_survives_a_restart_and_can_be_undone(service, motor, state):
    player, sensors = motor
    show(service, player, take("bad_bearing", 30))
    assert "rattle" not in service.next_windows(1)[0]["scores"]

    taught = fieldelm_json("teach", "rattle", "--new", "--last", 5, "--state", state)
    assert (taught["changed"], taught["before"]["right"], taught["seconds"]) == (True, 0, 5)
    assert service.usual_label() == "rattle"
    assert_no_window_was_skipped(service)

    service.process.kill()
    service.process.wait(timeout=60)
    with RunningService(state, sensors) as again:
        assert again.usual_label() == "rattle"
        [lesson] = fieldelm_json("lessons", "--state", state)["lessons"]
        assert (lesson["id"], lesson["label"], lesson["seconds"]) == (taught["id"], "rattle", 5)
        undone = fieldelm("undo", taught["id"][:6], "--state", state)
        assert "rattle is no longer a class" in undone.stdout
        assert "rattle" not in again.next_windows(1)[0]["scores"]


def test_the_next_seconds_are_stored_raw_with_sensors_that_the_model_ignores(state, tmp_path):
    signals = take("idle", 10, sensors=("accel", "thermal"))
    with (
        playing(signals, speed=4) as (_, sensors),
        RunningService(state, ["--model", saved_model(tmp_path), *sensors]) as service,
    ):
        wait_for(lambda: all(x["samples"] for x in service.status()["sensors"]), "both sensors")
        done = fieldelm("teach", "idle", "--next", 3, "--state", state)
        assert "did not change" in done.stdout
        [lesson] = pulled_lessons(service.state)
    stored, played = lesson.signals["accel"].values, np.tile(signals["accel"].values, (2, 1))
    first = np.flatnonzero((played == stored[0]).all(axis=1))[0]
    assert np.array_equal(stored, played[first : first + 300])
    assert lesson.signals["thermal"].values.shape == (24, 768)


def test_one_window_over_the_limit_by_chance_is_not_called_an_alarm(state, tmp_path):
    idle, model = take("idle", 10)["accel"], saved_model(tmp_path)
    scores = load(model).classify({"accel": sliding_window_view(idle.values, (100, 3))[:, 0]})
    worst = int(np.argmax([window.anomaly for window in scores]))
    assert [scores[at].anomaly > 1 for at in range(worst - 200, worst + 1, 25)].count(True) == 1
    pi = Pi(state)
    pi("push", model)
    assert not pi.teach("idle", {"accel": idle.rows(worst - 200, worst + 100)})["alarmed"]


def test_a_mistyped_label_is_no_new_class(service, state):
    done = fieldelm("teach", "Runing", "--state", state, exit_code=1)
    assert "Did you mean 'running'?" in done.stderr
    assert "--new" in done.stderr
    assert service.status()["lessons"] == 0


def changed(signals, change):
    return {"accel": replace(signals["accel"], values=change(signals["accel"].values))}


def test_a_frozen_or_unplugged_sensor_teaches_nothing(service, pi, motor):
    player, _ = motor
    show(service, player, changed(take("running", 30), lambda values: values * 0 + values[0]))
    assert all(line["unknown"] and not line["confidence"] for line in service.next_windows(3))
    assert "frozen" in service.status()["sensors"][0]["faults"]
    with pytest.raises(FieldelmError, match="frozen"):
        pi("teach", "running", "--last=3")

    player.stop()
    player.wait(60)
    player.ports["accel"].close()
    wait_for(lambda: service.status()["sensors"][0]["state"] == "offline", "the unplugging")
    for option in ("--last=3", "--next=3"):
        with pytest.raises(FieldelmError, match="accel is offline"):
            pi("teach", "running", option)
    assert pi.labels() == []
    wait_for(lambda: service.status()["latest"] is None, "the last label to lapse")


@pytest.mark.parametrize(
    ("signals", "cause"),
    [
        (take("idle", 0.5), "shorter than the model's window"),
        (take("idle", sensors=("thermal",)), "needs the sensor accel"),
        (changed(take("idle"), lambda values: values * 9.81), "resting magnitude"),
        (changed(take("idle"), lambda values: np.where(values > 1.02, np.nan, values)), "NaN"),
    ],
    ids=["short", "other sensor", "other unit", "NaN"],
)
def test_a_recording_out_of_contract_teaches_nothing(stopped_device, signals, cause):
    with pytest.raises(FieldelmError, match=cause):
        stopped_device.teach("idle", signals)
    assert stopped_device.labels() == []


def test_a_stopped_device_takes_a_recording_but_has_no_stream(stopped_device, state, tmp_path):
    recording = saved_take(tmp_path, "bad_bearing")
    done = fieldelm("teach", "rattle", "--new", "--recording", recording, "--state", state)
    assert "are recognised as rattle" in done.stdout
    status = fieldelm_json("status", "--state", state)
    assert (status["lessons"], status["classes"][-1], status["running"]) == (1, "rattle", False)
    assert "not running" in fieldelm("teach", "idle", "--state", state, exit_code=3).stderr
    assert "No lesson's id" in fieldelm("undo", "zz", "--state", state, exit_code=1).stderr


def test_a_recording_is_stored_with_the_columns_beside_its_axes(stopped_device, state, tmp_path):
    motion = take("idle")["accel"]
    table = np.column_stack([motion.times, motion.values, np.sin(motion.times) + 40])
    np.savetxt(tmp_path / "log.csv", table, delimiter=",", header="time,ax,ay,az,mx", comments="")
    fieldelm("teach", "idle", "--recording", tmp_path / "log.csv", "--state", state)
    [lesson] = pulled_lessons(state)
    assert lesson.signals["accel"].layout.channels == ("ax", "ay", "az", "mx")


@pytest.mark.parametrize("name", ["a", "ab", "abc"])
def test_a_lessons_times_are_aligned_so_that_cutting_it_takes_linear_time(name):
    signals = unpack_signals(pack_signals({name: take("idle")["accel"]}))
    assert signals[name].times.flags.aligned
