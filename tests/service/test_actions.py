"""Actions through the real service: a real program, a webhook on loopback, and a mock of lgpio."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from fieldelm import FieldelmError, connect
from tests.support.cli import fieldelm, wait_for
from tests.support.commands import Pi, command
from tests.support.models import saved_model, take
from tests.support.receivers import WebServer
from tests.support.released import ROOT
from tests.support.service import RunningService, assert_no_window_was_skipped, playing, show

HOSTILE = '$(touch pwned); `x` "né"'
LOGGER = """
import json, os, sys
with open(sys.argv[1], "a") as log:
    print(json.dumps(json.load(sys.stdin) | {"variable": os.environ["FIELDELM_LABEL"]}), file=log)
"""
# It notes each call beside itself, and has the chips of a Pi 5 on kernel 6.12.96.
LGPIO = """
import pathlib
SET_PULL_UP, SET_PULL_DOWN, error = "up", "down", OSError
here, glob = pathlib.Path(__file__).parent, pathlib.Path.glob
pathlib.Path.glob = lambda x, *rest: glob(here if str(x) == "/sys/bus/gpio/devices" else x, *rest)
def __getattr__(name):
    if not name.startswith("gpio"):
        raise AttributeError(name)
    def note(*arguments):
        with (here / "calls").open("a") as calls:
            print(name, *arguments, file=calls)
        return "chip"
    return note
"""


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


def test_events_alarms_and_outages_fire_while_a_hung_action_delays_nothing(tmp_path, web):
    url, log, config = web.url, tmp_path / "log", tmp_path / "config.toml"
    web.answer = lambda call: (404, {}, "") if call.path == "/gone" else (204, {}, "")
    config.write_text(f"""
        [actions.log]
        on = "event"
        phase = "both"
        run = {json.dumps([sys.executable, "-c", LOGGER, str(log)])}
        [actions.hook]
        on = ["alarm", "outage"]
        webhook = "{url}/ok"
        headers = {{ X-Key = "secret" }}
        [actions.stuck]
        on = "event"
        run = "sleep 600"
        timeout = 600
        [actions.broken]
        on = "event"
        webhook = "{url}/gone"
    """)

    def logged():
        return list(map(json.loads, log.read_text().splitlines())) if log.exists() else []

    with playing(take("running", 30)) as (player, sensors):
        options = [*sensors, "--model", saved_model(tmp_path), "--config", config]
        with RunningService(tmp_path / "state", options, cwd=tmp_path) as service:
            Pi(service.state).teach(HOSTILE, "bad_bearing", 8)
            player.show(take("bad_bearing", 30))
            wait_for(lambda: HOSTILE in [x["variable"] for x in logged()], "the program")
            call = wait_for(lambda: web.taken, "the alarm")[0]
            assert (call.json["type"], call.json["phase"]) == ("alarm", "start")
            assert (call.headers["X-Key"], call.json["trial"]) == ("secret", False)
            assert_no_window_was_skipped(service)
            shown = fieldelm("status", "--state", service.state).stdout
            assert "busy for" in shown
            assert "answered 404" in shown

            fieldelm("action", "log", "--label", "x", "--seconds", 0.1, "--state", service.state)
            assert [x["phase"] for x in logged() if x["trial"]] == ["start", "end"]
            failed = fieldelm("action", "broken", "--state", service.state, exit_code=1)
            assert "404" in failed.stderr

            player.stop()
            wait_for(lambda: [x for x in web.taken if x.json["type"] == "outage"], "the outage")
            wait_for(lambda: logged()[-1]["reason"] == "fault", "the event's end")
    assert not (tmp_path / "pwned").exists()


def test_a_program_that_hangs_is_killed_with_its_children(tmp_path):
    config, pid = tmp_path / "config.toml", tmp_path / "pid"
    script = json.dumps(["sh", "-c", f"sleep 600 & echo $! > {pid}; wait"])
    config.write_text(f'[actions.slow]\non = "event"\nrun = {script}\ntimeout = 1')
    assert "was killed" in fieldelm("action", "slow", "--config", config, exit_code=1).stderr
    state = f"/proc/{int(pid.read_text())}/cmdline"
    wait_for(lambda: not os.access(state, os.F_OK) or not Path(state).read_bytes(), "its end")


@pytest.fixture
def gpio_calls(tmp_path, monkeypatch):
    for number, name in {11: "brcm,brcmstb-gpio", 15: "raspberrypi,rp1-gpio"}.items():
        (node := tmp_path / f"gpiochip{number}/of_node").mkdir(parents=True)
        (node / "compatible").write_text(f"{name}\0")
    (tmp_path / "lgpio.py").write_text(LGPIO)
    (tmp_path / "calls").touch()
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    return lambda: (tmp_path / "calls").read_text().splitlines()


def pin_calls(idle, *levels):
    """From a claim to a release."""
    return [
        "gpiochip_open 15",
        f"gpio_claim_output chip 17 {idle}",
        *(f"gpio_write chip 17 {level}" for level in (*levels, idle)),
        f"gpio_claim_input chip 17 {'up' if idle else 'down'}",
        "gpiochip_close chip",
    ]


@pytest.mark.parametrize("idle", [0, 1])
def test_a_pin_is_active_only_while_its_cause_is_and_never_after_a_kill(
    motor, state, tmp_path, gpio_calls, idle
):
    def is_held():
        return service.status()["actions"][0]["held"]

    (config := tmp_path / "config.toml").write_text(
        '[actions.siren]\non = ["event", "outage"]\nlabel = "idle"\npin = 17\n'
        f"active_low = {json.dumps(bool(idle))}"
    )
    player, sensors = motor
    options, active = ["--model", saved_model(tmp_path), "--config", config, *sensors], 1 - idle
    with RunningService(state, options) as service:
        for label, expected in (("running", False), ("idle", True), ("running", False)):
            show(service, player, take(label, 30), seconds=2)
            wait_for(lambda: is_held() is expected, f"the pin while {label}")  # noqa: B023
        player.stop()
        wait_for(is_held, "the outage")
        service.process.kill()
    killed = pin_calls(idle, active, idle, active)[:-3] + pin_calls(idle)
    wait_for(lambda: len(gpio_calls()) >= len(killed), "the release")
    with RunningService(state, [*options, "--wait"]) as service:
        wait_for(is_held, "the outage that was left open")
    assert gpio_calls() == killed + pin_calls(idle, active)


def test_systemd_releases_the_pins_of_a_service_that_it_has_killed(tmp_path, gpio_calls):
    (config := tmp_path / "config.toml").write_text(
        '\ufeffactions.a = { on = "alarm", run = "true" }\nactions.b = { on = "alarm", pin = 17 }'
    )
    unit = (ROOT / "export/flash/files/fieldelm.service").read_text().splitlines()
    [line] = [x for x in unit if x.startswith("ExecStopPost=-") and "config.toml" in x]
    line = line.replace("/opt/fieldelm/current/bin/python", sys.executable)
    line = line.replace("/etc/fieldelm/config.toml", str(config))
    subprocess.run(shlex.split(line.partition("=-")[2]), check=True, timeout=60)
    assert gpio_calls() == pin_calls(0)


def test_an_action_for_a_fault_fires_when_an_open_alarm_gets_that_name(motor, state, tmp_path, web):
    (config := tmp_path / "config.toml").write_text(
        f'actions.hook = {{ on = "alarm", label = "belt", phase = "both", webhook = "{web.url}" }}'
    )
    player, sensors = motor
    options = ["--model", saved_model(tmp_path), "--config", config, *sensors]
    with RunningService(state, options) as service:
        show(service, player, take("bad_bearing", 30), seconds=30)
        assert ("alarm" in [x["type"] for x in service.status()["under_way"]], web.calls) == (
            True,
            [],
        )
        connect(state).teach("belt", new=True, last=10)
        wait_for(lambda: web.taken, "the start")
        player.show(take("running", 30))
        wait_for(lambda: web.taken[-1].json["phase"] == "end", "the end")
    assert [(x.json["phase"], x.json["label"]) for x in web.taken] == [
        ("start", "belt"),
        ("end", "belt"),
    ]


def test_a_sensitivity_follows_its_class_through_a_rename(stopped_device, motor, state):
    stopped_device("rename", "idle", "off")
    player, sensors = motor
    with RunningService(state, ["--sensitivity=idle=0", *sensors]) as service:
        for scene in ("running", "idle", "unbalanced"):
            show(service, player, take(scene, 30), seconds=3)
    assert "off" in {window["label"] for window in service.windows}
    assert {x["label"] for x in service.lines if x["type"] == "event"} == {"running", "unbalanced"}
    assert "no such class" not in service.stderr


def test_an_action_follows_its_class_through_renames_and_their_undoing(motor, state, tmp_path, web):
    def fires_as(label):
        for scene in ("running", "idle"):
            show(service, player, take(scene, 30), seconds=2)
        wait_for(lambda: web.taken and web.taken[-1].json["label"] == label, f"a call for {label}")
        [action] = service.status()["actions"]
        assert (action["labels"], action["problem"]) == ([label], None)

    (config := tmp_path / "config.toml").write_text(
        f'actions.hook = {{ on = "event", label = "idle", webhook = "{web.url}" }}'
    )
    (player, sensors), device = motor, connect(state)
    options = ["--model", saved_model(tmp_path), "--config", config, *sensors]
    with RunningService(state, options) as service:
        device.rename("idle", "off")
        fires_as("off")
        second = device.rename("off", "asleep")
    with RunningService(state, options) as service:
        fires_as("asleep")
        device.undo(second["id"])
        fires_as("off")


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('on = "event"', "exactly one of notify, webhook"),
        ('on = "fall"\npin = 4', "Set on to"),
        ('on = "event"\nrun = "echo $FIELDELM_LABEL > log"', "No shell reads run"),
        ("pin = 4", "Set on to"),
        ('notify = "my topic"', "ntfys://ntfy.sh/TOPIC"),
        ('notify = "ntfy://topic"\ndaily = "8am"', "time of day"),
        ('heartbeat = "http://hub/ping"\non = "alarm"', "on goes with notify"),
        ('on = "event"\npin = 40', "GPIO number"),
        ('on = "event"\nwebhook = "file:///etc/passwd"', "http://"),
    ],
)
def test_a_wrong_action_is_named_with_its_fix(tmp_path, table, cause):
    (tmp_path / "config.toml").write_text(f"[actions.siren]\n{table}")
    with pytest.raises(FieldelmError, match=f"action siren.*{cause}"):
        command("run", "--config", tmp_path / "config.toml")
