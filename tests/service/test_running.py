import os
import socket
import subprocess

import numpy as np
import pytest

from edge.recordings import read_recording
from fieldelm import connect
from tests.support.cli import FIELDELM, fieldelm, fieldelm_json, fieldelm_lines, wait_for
from tests.support.commands import Pi
from tests.support.models import model_bytes, model_file, saved_model, take
from tests.support.service import RunningService, playing, show


def test_watch_follows_windows_and_each_change_is_one_event(service, motor, state):
    lines = fieldelm_lines("watch", "--seconds", 0.5, "--state", state)
    window = next(line for line in lines if line["type"] == "window")  # an event may come first
    assert {"time", "label", "confidence", "unknown", "scores"} <= window.keys()
    assert window in service.lines
    show(service, motor[0], take("idle", 30), seconds=3)
    service.stop()
    events = [(x["label"], x["phase"]) for x in service.lines if x["type"] == "event"]
    assert events == [(name, phase) for name in ("running", "idle") for phase in ("start", "end")]


def test_watch_says_when_the_service_has_gone(service, state):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*FIELDELM, "watch", "--state", state], **pipes) as watch:
        watch.stdout.readline()
        service.stop()
        assert b"The service stopped" in watch.communicate(timeout=60)[1]
    assert watch.returncode == 3


def test_the_active_model_wins_over_the_seed(stopped_device, motor, state, tmp_path):
    seed = saved_model(tmp_path, seed=1)
    done = fieldelm("run", "--model", seed, *motor[1], "--state", state, "--seconds", 0.3)
    assert f"the active model {model_file().id} stays" in done.stderr


def test_with_no_model_it_records_until_one_is_pushed(motor, state, tmp_path):
    with RunningService(state, motor[1]) as service:
        reply = fieldelm_json(
            "record", "--label", "hum", "--group", "monday", "--seconds", 3,
            "--out", tmp_path / "data", "--state", state,
        )  # fmt: skip
        assert reply["samples"] == {"accel": 300}
        assert "--new" in fieldelm("teach", "hum", "--state", state, exit_code=1).stderr
        assert service.status()["model"] is None
        Pi(state).push(model_bytes())
        assert service.next_windows(1)[0]["label"] == "running"
    assert [path.name[:8] for path in (tmp_path / "data" / "hum").glob("*.csv")] == ["monday__"]


def test_record_saves_what_two_ports_sent(tmp_path):
    signals = take("unbalanced", 6, sensors=("accel", "thermal"))
    with playing(signals, speed=4) as (_, sensors):
        reply = fieldelm_json("record", "--label", "x", "--seconds", 2, "--out", tmp_path, *sensors)
    saved = read_recording(tmp_path / reply["files"][0]).signals
    for name, count in {"accel": 200, "thermal": 16}.items():
        assert np.array_equal(saved[name].values, signals[name].values[:count])
        assert saved[name].times == pytest.approx(signals[name].times[:count])


def test_a_missing_port_fails_and_leaves_no_model_behind(state, tmp_path):
    run = ["run", "--model", saved_model(tmp_path), "--state", state]
    done = fieldelm(*run, "--sensor", f"accel={tmp_path / 'absent'}", exit_code=1)
    assert "absent" in done.stderr
    assert fieldelm_json("status", "--state", state)["model"] is None


def test_a_busy_port_and_a_busy_state_are_named(service, motor, state, tmp_path):
    assert "already running" in fieldelm("run", "--state", state, exit_code=1).stderr
    done = fieldelm("run", *motor[1], "--state", tmp_path / "other", exit_code=1)
    assert "busy" in done.stderr or "in use" in done.stderr


def test_a_stream_of_another_width_is_refused(state, tmp_path):
    with playing(take("idle", sensors=("thermal",))) as (player, _):
        sensor = f"accel={player.ports['thermal'].address},rate=100"
        run = ["run", "--model", saved_model(tmp_path), "--sensor", sensor, "--state", state]
        done = fieldelm(*run, exit_code=1)
    assert "768" in done.stderr
    assert "ax,ay,az" in done.stderr
    assert not done.stdout


def test_a_warning_whose_figure_wavers_is_not_repeated(stopped_device, state):
    with playing(take("running", 30), speed=0.3) as (player, _):
        sensor = f"--sensor=accel={player.ports['accel'].address}"
        done = fieldelm("run", sensor, "--wait", "--seconds=9", "--state", state)
    assert done.stderr.count("trained at 100 Hz") == 1, done.stderr


def test_a_quiet_service_prints_no_window_and_watches_all_the_same(stopped_device, motor, state):
    with RunningService(state, ["--quiet", *motor[1]]) as service:
        assert any(line.type == "window" for line in connect(state).watch(30))
        motor[0].stop()
        wait_for(lambda: "accel" in service.stderr, "the warning")
    assert service.lines == []


def test_under_systemd_it_is_ready_with_no_sensor_and_feeds_the_watchdog(state, tmp_path):
    (tmp_path / "config.toml").write_text(f'sensors = ["accel={tmp_path}/absent"]')
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0fieldelm-test-{os.getpid()}")
        systemd.settimeout(60)
        environment = os.environ | {"NOTIFY_SOCKET": f"@fieldelm-test-{os.getpid()}"}
        arguments = ["--wait", "--config", tmp_path / "config.toml"]
        with RunningService(state, arguments, env=environment) as service:
            assert [systemd.recv(99), systemd.recv(99)] == [b"READY=1", b"WATCHDOG=1"]
            assert service.status()["sensors"][0]["state"] == "offline"
    assert service.process.returncode == 0


def test_a_mistyped_setting_is_named(state, tmp_path):
    (tmp_path / "config.toml").write_text("sensor = []")
    done = fieldelm("run", "--config", tmp_path / "config.toml", "--state", state, exit_code=2)
    assert "`sensor`" in done.stderr


def test_a_state_folder_that_is_not_there_is_unreachable(state):
    assert "no device at" in fieldelm("status", "--state", state, exit_code=3).stderr
    assert not state.exists()
