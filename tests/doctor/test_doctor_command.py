import os
import signal
import sys

import pytest

from firmware_bridge.sources.capture import read_capture
from tests.support.cli import fieldelm, fieldelm_json
from tests.support.models import saved_model, take
from tests.support.service import RunningService, playing
from tests.support.sshd import sshd


def messages(result, check):
    return " ".join(one["message"] for one in result["findings"] if one["check"] == check)


def test_the_doctor_works_beside_the_service_and_when_onnxruntime_kills_it(tmp_path):
    state, model = tmp_path / "state", saved_model(tmp_path)
    with playing(take("idle"), speed=1) as (_, sensors):
        with RunningService(state, ["--model", model, *sensors]):
            beside = fieldelm_json("doctor", "--state", state)
            refused = fieldelm("doctor", "--state", state, "--capture", tmp_path / "c", exit_code=2)
        (tmp_path / "onnxruntime.py").write_text("import signal; signal.raise_signal(4)")
        broken = {"env": os.environ | {"PYTHONPATH": str(tmp_path)}, "cwd": tmp_path}
        after = fieldelm_json("doctor", "--state", state, *sensors, exit_code=1, **broken)
    assert beside["ok"]
    assert f"Running, with model {model.stem}" in messages(beside, "service")
    assert "Hz on" in messages(beside, "accel")
    assert "holds the ports" in refused.stderr
    assert [one["check"] for one in after["findings"] if one["status"] != "ok"] == ["onnxruntime"]
    assert "illegal instruction" in messages(after, "onnxruntime")
    assert model.stem in messages(after, "model")


def test_bytes_captured_on_a_remote_device_are_saved_here(tmp_path, monkeypatch):
    capture, state = tmp_path / "report.capture", tmp_path / "state"
    with sshd(tmp_path) as server, playing(take("idle"), speed=1) as (_, sensors):
        monkeypatch.setenv("FIELDELM_SSH", server.command)
        options = "--device", server.host, "--state", state, "--seconds", 1
        done = fieldelm("doctor", *options, *sensors, "--capture", capture)
    assert done.stdout.endswith("No check failed.\n")
    assert b"".join(chunk.data for chunk in read_capture(capture)).count(b"\n") > 100
    assert not state.exists()


def test_a_capture_never_replaces_a_file(tmp_path):
    (tmp_path / "notes").write_text("mine")
    assert "new file" in fieldelm("doctor", "--capture", tmp_path / "notes", exit_code=1).stderr
    assert (tmp_path / "notes").read_text() == "mine"


PROGRAM = """
import random, sys, time
while True:
    for _ in range(int(sys.argv[1])):
        print(*(random.gauss(rest, 0.01) for rest in (0, 0, 1)), flush=True)
        time.sleep(0.01)
    time.sleep(float(sys.argv[2]))
"""


def program(folder, burst=1, pause_s=0):
    (folder / "sensor.py").write_text(PROGRAM)
    return f"--sensor=accel=exec:{sys.executable} {folder / 'sensor.py'} {burst} {pause_s}"


def failed(result):
    return [one["check"] for one in result["findings"] if one["status"] == "failed"]


def test_a_program_needs_no_port_and_a_missing_model_and_a_crash_are_told(tmp_path):
    state, sensor = tmp_path / "state", program(tmp_path)
    assert fieldelm_json("doctor", "--state", state, sensor)["ok"]
    with RunningService(state, [sensor], cwd=tmp_path) as service:
        result = fieldelm_json("doctor", "--state", state)
        service.process.send_signal(signal.SIGSEGV)
        service.process.wait(60)
    assert [x["status"] for x in result["findings"] if x["check"] == "watching"] == ["warning"]
    assert "no model" in messages(result, "watching")
    after = fieldelm_json("doctor", "--state", state, sensor)
    assert "Segmentation fault" in messages(after, "crash")


@pytest.mark.slow
def test_a_sensor_that_streams_but_never_fills_a_window_fails(tmp_path):
    state, sensor = tmp_path / "state", program(tmp_path, burst=60, pause_s=1.5) + ",rate=100"
    with RunningService(state, [sensor, "--model", saved_model(tmp_path), "--wait"]):
        assert "watching" in failed(fieldelm_json("doctor", "--state", state, exit_code=1))
    assert "accel" in failed(fieldelm_json("doctor", "--state", state, sensor, exit_code=1))
