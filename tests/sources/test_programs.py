"""``exec:`` sources, with real programs."""

import json
import os
import shlex
import sys
import time

import psutil
import pytest

from fieldelm import connect
from firmware_bridge.sources import listing
from tests.support.cli import fieldelm, fieldelm_json, wait_for
from tests.support.models import saved_model, take
from tests.support.service import RunningService

PRINTS_AND_DIES = """
import json, sys, time
print("bus error on channel 7", file=sys.stderr)
for row in json.load(open(sys.argv[1])):
    print(*row, sep=",")
    time.sleep(0.002)
sys.exit(3)
"""


WITH_A_THERMOMETER = """
import itertools, random, time
for n in itertools.count():
    print(*(f"{name}:{random.random():.2f}" for name in ("x", "y", "z", "motor_temp")))
    time.sleep(0.01)
"""


def program(folder, text, *arguments):
    (folder / "my sensor.py").write_text(text)
    return "exec:" + shlex.join(
        [sys.executable, str(folder / "my sensor.py"), *map(str, arguments)]
    )


def test_a_program_that_dies_is_started_again_and_its_errors_show(tmp_path):
    (tmp_path / "rows").write_text(json.dumps(take("bad_bearing", 8)["accel"].values.tolist()))
    sensor = f"--sensor=accel={program(tmp_path, PRINTS_AND_DIES, tmp_path / 'rows')},rate=100"
    state = tmp_path / "state"
    with RunningService(state, ["--model", saved_model(tmp_path), sensor]) as service:
        wait_for(lambda: len(service.windows) > 40, "windows from a second start")
        assert "accel said: bus error on channel 7" in fieldelm("status", "--state", state).stdout
        last = service.windows[-1]["time"]
        connect(state).teach("rattle", span=(last - 14, last), new=True)
        pushed = connect(state).push(saved_model(tmp_path, seed=1), force=True)
        assert pushed["lessons_carried"] == 1
        assert service.usual_label() == "rattle"


def test_the_pins_are_searched_only_once_flash_has_marked_them(rig, tmp_path, monkeypatch):
    (tmp_path / "fieldelm-sensors").write_text("#!/bin/sh\nwhile sleep 0.1; do echo 1,2,3; done\n")
    (tmp_path / "fieldelm-sensors").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr(listing, "PINS_MARKER", tmp_path / "i2c")
    rig.open(wait=True)
    assert rig.pump.health() == []
    (tmp_path / "i2c").touch()
    wait_for(lambda: rig.poll(time.monotonic()) or rig.blocks, "samples")
    assert rig.health().port == "exec:fieldelm-sensors"


def test_a_program_and_its_children_stop_with_the_service(tmp_path):
    text = "import subprocess as s, signal; signal.signal(15, lambda *_: 0); s.run(['sleep', '99'])"
    with RunningService(tmp_path / "state", [f"--sensor=accel={program(tmp_path, text)}"]) as live:
        family = psutil.Process(live.process.pid).children
        wait_for(lambda: len(family(recursive=True)) == 2, "the program's child")
        children = family(recursive=True)

    def have_ended():
        return all(not x.is_running() or x.status() == psutil.STATUS_ZOMBIE for x in children)

    wait_for(have_ended, "their end", timeout=10)


@pytest.mark.parametrize(
    ("sensor", "exit_code", "cause"),
    [("exec:no-such-program", 1, "full path"), ("exec:", 2, "needs a program")],
)
def test_a_program_that_cannot_run_is_named(tmp_path, sensor, exit_code, cause):
    done = fieldelm("run", f"--sensor=accel={sensor}", "--state", tmp_path, exit_code=exit_code)
    assert cause in done.stderr


def test_a_take_has_the_thermometer_that_shares_the_named_sensors_port(tmp_path):
    sensor = f"accel={program(tmp_path, WITH_A_THERMOMETER)},rate=100"
    options = "--label", "idle", "--seconds", 1, "--out", tmp_path / "data", "--sensor", sensor
    assert fieldelm("record", *options).returncode == 0
    sensors = fieldelm_json("inspect", tmp_path / "data")["sensors"]
    assert {sensor["name"] for sensor in sensors} == {"accel", "temperature"}
