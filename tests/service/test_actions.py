"""Actions through the real service: a real program, a webhook on loopback, and gpiozero's mock."""

import json
import os
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from gpiozero import Device as Gpio
from gpiozero.pins.mock import MockFactory

from edge.actions.dispatcher import Actions
from edge.actions.settings import Action
from edge.config import read_config
from edge.engine.results import Event, Outage
from edge.model.lesson import pack_signals
from edge.protocol.lessons import Given, Teach
from export.demo.rig import tracks_of
from firmware_bridge.errors import UsageError
from tests.support.cli import fieldelm, wait_for
from tests.support.models import saved_model, take
from tests.support.service import RunningService, assert_no_window_was_skipped, playing

HOSTILE = '$(touch pwned); `x` "né"'
LOGGER = """
import json, os, sys
with open(sys.argv[1], "a") as log:
    print(json.dumps(json.load(sys.stdin) | {"variable": os.environ["FIELDELM_LABEL"]}), file=log)
"""


@pytest.fixture
def webhook():
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls.append(body | {"key": self.headers["X-Key"]})
            self.send_response(404 if self.path == "/gone" else 204)
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", calls
        server.shutdown()


def test_events_alarms_and_outages_fire_while_a_hung_action_delays_nothing(tmp_path, webhook):
    (url, calls), log, config = webhook, tmp_path / "log", tmp_path / "config.toml"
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
            alarm = wait_for(lambda: [x for x in calls if x["type"] == "alarm"], "the alarm")[0]
            assert (alarm["key"], alarm["trial"], alarm["phase"]) == ("secret", False, "start")
            assert_no_window_was_skipped(service)
            shown = fieldelm("status", "--state", service.state).stdout
            assert "busy for" in shown
            assert "answered 404" in shown

            fieldelm("action", "log", "--label", "x", "--seconds", 0.1, "--state", service.state)
            assert [x["phase"] for x in logged() if x["trial"]] == ["start", "end"]
            failed = fieldelm("action", "broken", "--state", service.state, exit_code=1)
            assert "404" in failed.stderr

            player.stop()
            wait_for(lambda: [x for x in calls if x["type"] == "outage"], "the outage")
            wait_for(lambda: logged()[-1]["reason"] == "fault", "the event's end")
    assert not (tmp_path / "pwned").exists()


def test_a_program_that_hangs_is_killed_with_its_children(tmp_path):
    config, pid = tmp_path / "config.toml", tmp_path / "pid"
    script = json.dumps(["sh", "-c", f"sleep 600 & echo $! > {pid}; wait"])
    config.write_text(f'[actions.slow]\non = "event"\nrun = {script}\ntimeout = 1')
    assert "was killed" in fieldelm("action", "slow", "--config", config, exit_code=1).stderr
    state = f"/proc/{int(pid.read_text())}/cmdline"
    wait_for(lambda: not os.access(state, os.F_OK) or not Path(state).read_bytes(), "its end")


@pytest.mark.parametrize("active_low", [False, True])
def test_a_pin_is_held_from_the_start_to_the_end_and_let_go_at_a_stop(monkeypatch, active_low):
    monkeypatch.setattr(Gpio, "pin_factory", MockFactory())
    pin = Gpio.pin_factory.pin(17)
    action = Action(on=("event", "outage"), label="fall", pin=17, active_low=active_low)
    with closing(Actions({"siren": action}, "pi")) as actions:

        def after(result, held):
            actions.hear([result])
            wait_for(lambda: pin.state == (held != active_low), f"the pin to be {held}")

        after(Event("start", 0, "walk", 0, None, 1), False)
        after(Event("start", 1, "fall", 1, None, 1), True)
        changes = len(pin.states)
        actions.hear([Event("end", 2, "fall", 1, 2, 1, "fault")])
        after(Outage("start", 2, "accel", 2, None, "silent"), True)
        after(Outage("end", 3, "accel", 2, 3, "silent"), False)
        assert len(pin.states) == changes + 1  # it did not blink in between
        after(Event("start", 4, "fall", 4, None, 1), True)
    assert pin.function == "input"


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ('on = "event"', "exactly one of run, webhook and pin"),
        ('on = "fall"\npin = 4', "Set on to"),
        ('on = "event"\nrun = "echo $FIELDELM_LABEL > log"', "No shell reads run"),
        ('on = "event"\npin = 40', "GPIO number"),
        ('on = "event"\nwebhook = "file:///etc/passwd"', "http://"),
    ],
)
def test_a_wrong_action_is_named_with_its_fix(tmp_path, table, cause):
    (tmp_path / "config.toml").write_text(f"[actions.siren]\n{table}")
    with pytest.raises(UsageError, match=f"action siren.*{cause}"):
        read_config(tmp_path / "config.toml")
