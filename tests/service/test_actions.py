"""Actions through the real service: a real program, a webhook on loopback, and a mock of lgpio."""

import json
import os
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from edge.actions import effects
from edge.actions.dispatcher import Actions
from edge.actions.settings import Action
from edge.config import read_config
from edge.engine.results import Event, Outage
from edge.model.lesson import pack_signals
from edge.protocol.lessons import Given, Teach
from edge.service.clock import Clock
from edge.service.mail import Mail
from edge.service.outbox import Outbox
from export.demo.rig import tracks_of
from firmware_bridge.errors import UsageError
from tests.support.cli import fieldelm, wait_for
from tests.support.models import saved_model, take
from tests.support.receivers import WebServer
from tests.support.service import RunningService, assert_no_window_was_skipped, playing

HOSTILE = '$(touch pwned); `x` "né"'
LOGGER = """
import json, os, sys
with open(sys.argv[1], "a") as log:
    print(json.dumps(json.load(sys.stdin) | {"variable": os.environ["FIELDELM_LABEL"]}), file=log)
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
            service.call(Teach(HOSTILE, Given(pack_signals(take("bad_bearing", 8))), new=True))
            player.change(tracks_of(take("bad_bearing", 30)))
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


@pytest.mark.parametrize(("active_low", "idle", "pull"), [(False, 0, 64), (True, 1, 32)])
def test_a_pin_is_active_only_while_its_cause_is(tmp_path, monkeypatch, active_low, idle, pull):
    chips = {11: "brcm,brcmstb-gpio", 15: "raspberrypi,rp1-gpio"}  # a Pi 5 on kernel 6.12.96
    for number, name in chips.items():
        (node := tmp_path / f"gpiochip{number}/of_node").mkdir(parents=True)
        (node / "compatible").write_text(f"{name}\0")
    calls, under_way = [], []

    def noting(name):
        return lambda *arguments: calls.append((name, *arguments)) or "chip"

    names = [
        "gpiochip_open",
        "gpiochip_close",
        "gpio_write",
        "gpio_claim_output",
        "gpio_claim_input",
    ]
    lgpio = SimpleNamespace(SET_PULL_UP=32, SET_PULL_DOWN=64, **{x: noting(x) for x in names})
    monkeypatch.setitem(sys.modules, "lgpio", lgpio)
    monkeypatch.setattr(effects, "CHIPS", tmp_path)
    action = Action(on=("event", "outage"), label="fall", pin=17, active_low=active_low)
    mail = Mail(Outbox(None), Clock(), "pi")
    walk, fall = (Event("start", 0, label, 0, None, 1) for label in ("walk", "fall"))
    with closing(Actions({"siren": action}, mail, lambda: under_way)) as actions:
        for spans in [walk], [fall], [Outage("start", 2, "accel", 2, None, "silent")], [], [fall]:
            under_way[:] = spans
            actions.hear([])  # with no line, as for what an earlier run left open
    assert calls == [
        ("gpiochip_open", 15),
        ("gpio_claim_output", "chip", 17, idle),
        *[("gpio_write", "chip", 17, level) for level in (1 - idle, idle, 1 - idle, idle)],
        ("gpio_claim_input", "chip", 17, pull),
        ("gpiochip_close", "chip"),
    ]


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
    with pytest.raises(UsageError, match=f"action siren.*{cause}"):
        read_config(tmp_path / "config.toml")
