"""The heartbeat, the daily report, and what the doctor says of a service."""

import os
import time

import pytest

from edge.actions.routines import describe_trend
from edge.protocol.history import TrendStep
from tests.support.cli import fieldelm_json, wait_for
from tests.support.models import saved_model, take
from tests.support.mosquitto import Mosquitto
from tests.support.receivers import WebServer
from tests.support.service import RunningService, playing

LATER = """
import pathlib, time
real, ahead = time.time, pathlib.Path(__file__).with_name("ahead")
time.time = lambda: real() + ahead.stat().st_size
"""


def finding(result, check):
    [found] = [one for one in result["findings"] if one["check"] == check]
    return f"{found['status']}: {found['message']}"


def test_the_heartbeat_stops_with_the_sensor_and_the_report_comes_once_a_day(tmp_path, web):
    def calls(path):
        return [call for call in web.calls if call.path == path]

    web.answer = lambda call: (410, {}, "hook deleted") if call.path == "/gone" else (200, {}, "")
    (tmp_path / "config.toml").write_text(f"""
        actions.alive = {{ heartbeat = "{web.url}/ping", every = 0.1 }}
        actions.report = {{ on = "alarm", webhook = "{web.url}/report", daily = "00:00" }}
        actions.gone = {{ on = "outage", webhook = "{web.url}/gone" }}
        actions.typo = {{ notify = "nfty://s3cret", on = "event", label = "idle" }}
    """)
    state, config = tmp_path / "state", ["--config", tmp_path / "config.toml", "--name", "pump"]
    with playing(take("running", 30)) as (player, sensors):
        options = ["--model", saved_model(tmp_path), *sensors, *config]
        with RunningService(state, options) as first:
            report = wait_for(lambda: calls("/report"), "the report")[0].json
            wait_for(lambda: first.status()["actions"][1]["waiting"] == 0, "its receipt")
            first.process.kill()
        with RunningService(state, options) as second:
            count = len(calls("/ping"))
            wait_for(lambda: len(calls("/ping")) > count + 25, "heartbeats")
            player.stop()
            wait_for(lambda: second.status()["actions"][2]["refused"], "the outage")
            time.sleep(0.5)  # for a call that was on its way
            count = len(calls("/ping"))
            result = fieldelm_json("doctor", "--state", state, exit_code=1)
            assert len(calls("/ping")) == count
    assert {call.method for call in calls("/ping")} == {"GET"}
    assert report["text"].startswith("pump: All is well.")
    assert "Running hours: 0.0" in report["text"]
    days = [time.localtime(time.time() - ago_s).tm_yday for ago_s in (0, 300)]
    assert len({call.json["id"] for call in calls("/report")}) == 1 or days[0] != days[1]
    assert finding(result, "watching").startswith("failed: The machine is not being watched (accel")
    assert "410 Gone hook deleted" in finding(result, "action gone")
    assert finding(result, "action typo").startswith("failed: Cannot notify nfty: Apprise cannot")
    assert "s3cret" not in str(result) + second.stderr
    assert "killed, or the power was cut" in finding(result, "crash")


@pytest.mark.parametrize("receiver", ["webhook", "broker"])
def test_the_heartbeat_stops_once_a_message_has_waited_for_15_minutes(tmp_path, web, receiver):
    def beats():
        count = len(web.calls)
        service.next_windows(48)
        return len(web.calls) - count

    def waiting():
        status = service.status()
        return (status["fleet"] if receiver == "broker" else status["actions"][0])["waiting"]

    down = WebServer() if receiver == "webhook" else Mosquitto(tmp_path)
    route = 'mqtt = "%s"' if receiver == "broker" else 'actions.a = {on = "alarm", webhook = "%s"}'
    beat = f'actions.alive = {{ heartbeat = "{web.url}", every = 0.1 }}'
    (config := tmp_path / "config.toml").write_text(f"{route % down.url}\n{beat}")
    (tmp_path / "sitecustomize.py").write_text(LATER)
    (ahead := tmp_path / "ahead").touch()
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    with playing(take("bad_bearing", 30)) as (_, sensors):
        options = ["--model", saved_model(tmp_path), *sensors, "--config", config]
        with RunningService(tmp_path / "state", options, env=environment) as service:
            wait_for(waiting, "a message, dated before the clock moves")
            os.truncate(ahead, 13 * 60)
            wait_for(beats, "heartbeats after 13 minutes")
            os.truncate(ahead, 15 * 60 + 1)
            wait_for(lambda: not beats(), "their end")
        with RunningService(tmp_path / "state", options, env=environment) as service:
            assert beats() == 0  # a restart does not begin the wait anew
            with down:
                wait_for(beats, "heartbeats, once the message is out")


def test_the_report_sets_the_last_day_beside_the_oldest_and_says_nothing_old():
    week = [TrendStep(0, velocity=2.0), TrendStep(7, usual_anomaly=0.6, velocity=2.5, alarm=True)]
    assert list(describe_trend(week)) == [
        "There was an alarm in the last day.",
        "Anomaly score 0.60.",
        "Velocity 2.5 mm/s (+0.50 in 7 d).",
    ]
    assert list(describe_trend(week[:1])) == []
