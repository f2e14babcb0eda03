"""What a device publishes, and what it does while the broker is away."""

import json
import os
import subprocess
from contextlib import ExitStack

import pytest
from jinja2.sandbox import ImmutableSandboxedEnvironment

from tests.support.cli import fieldelm_json, wait_for
from tests.support.commands import Pi
from tests.support.models import saved_model, take
from tests.support.mosquitto import watching
from tests.support.released import LATEST, python_in, unpack_released
from tests.support.service import RunningService, playing

EVENT, ALARM, STATUS, AVAILABILITY = (
    f"fieldelm/devices/pump/{leaf}" for leaf in ("event", "alarm", "status", "availability")
)
AN_HOUR_LATER = """
import pathlib, sys, time
real, later = time.monotonic, pathlib.Path(__file__).with_name("later")
def monotonic(*_):  # the stream and the connection go on undisturbed
    is_publisher = "publisher" in sys._getframe(1).f_code.co_filename
    return real() + 3600 * (is_publisher and later.exists())
time.monotonic = monotonic
"""
AWKWARD = '{{ 7*7 }} "a/#"'
FILL_OUTBOX = """
import os, pathlib, sys, paho.mqtt.client
from edge.engine.results import Event
from edge.fleet.outbox import EventPublisher
client = paho.mqtt.client.Client(paho.mqtt.client.CallbackAPIVersion.VERSION2)
publisher = EventPublisher(client, None, "pump", pathlib.Path(sys.argv[1]), print)
publisher.accept([Event("start", n, "knock", 0, None, 1) for n in range(int(sys.argv[2]))])
os._exit(0)  # as in a power cut, which leaves them in the write-ahead log
"""


def pump(broker, folder, *extra, **process):
    options = ["--mqtt", broker.url, "--name", "pump", "--model", saved_model(folder), "--wait"]
    return RunningService(folder / "state", [*options, *extra], **process)


def events_in(lines):
    return [(x["phase"], x["label"], x["start"]) for x in lines if x["type"] == "event"]


def published(watcher):
    """Without repeats."""
    return list({each["id"]: each for each in map(json.loads, watcher.payloads(EVENT))}.values())


def rendered(config, payload):
    """As Home Assistant reads a state: Jinja, with the JSON as value_json."""
    jinja = ImmutableSandboxedEnvironment()
    jinja.filters["to_json"] = json.dumps
    return jinja.from_string(config["value_template"]).render(value_json=json.loads(payload))


def test_events_status_and_discovery(broker, watcher, tmp_path):
    def config(entity):
        kind, role = entity.split(".")
        return json.loads(watcher.newest(f"homeassistant/{kind}/fieldelm_pump/{role}/config"))

    def state(entity):
        return rendered(config(entity), watcher.newest(config(entity)["state_topic"]))

    with playing(take("running", 10)) as (player, sensors), pump(broker, tmp_path, *sensors) as it:
        wait_for(lambda: state("sensor.label") == "running", "the label")
        assert watcher.newest(config("sensor.label")["availability_topic"]) == b"online"
        wait_for(lambda: state("sensor.model") == it.status()["model"], "the model")
        wait_for(lambda: state("sensor.velocity") != "None", "the readings")
        assert float(state("sensor.velocity")) > 0 <= float(state("sensor.running_hours"))
        wait_for(lambda: state("sensor.level") == "well", "the level")

        Pi(it.state).teach(AWKWARD, "bad_bearing", 10)
        player.show(take("bad_bearing", 10))
        wait_for(lambda: state("sensor.label") == AWKWARD, "the new class")
        assert state("sensor.lessons") == "1"
        assert AWKWARD in config("event.event")["event_types"]
        fired = [rendered(config("event.event"), each) for each in watcher.payloads(EVENT)]
        assert (json.loads(fired[0])["event_type"], fired[1]) == ("running", "")

        topic = "homeassistant/sensor/fieldelm_pump/label/config"
        count = len(watcher.payloads(topic))
        watcher.publish("homeassistant/status", b"online", retain=False)
        wait_for(lambda: len(watcher.payloads(topic)) > count, "discovery after a restart")

        player.stop()
        wait_for(lambda: state("sensor.label") == "None", "the label to lapse")
        wait_for(lambda: state("binary_sensor.problem") == "ON", "the problem")
        wait_for(lambda: state("sensor.anomaly") == "None", "the score to lapse")
        it.process.kill()
        wait_for(lambda: watcher.newest(AVAILABILITY) == b"offline", "the last will")
    assert events_in(published(watcher)) == events_in(it.lines)


def test_events_outlast_a_missing_broker_and_a_restart(broker, tmp_path):
    broker.kill()
    with playing(take("idle", 10)) as (player, sensors), pump(broker, tmp_path, *sensors) as first:
        wait_for(lambda: events_in(first.lines), "an event with no broker")
        player.show(take("unbalanced", 10))
        wait_for(lambda: events_in(first.lines)[-1][1] == "unbalanced", "another")
        wait_for(lambda: "Connection refused" in first.stderr, "the warning")
        assert not first.status()["fleet"]["connected"]
    assert first.stderr.count("Cannot reach the broker") == 1
    broker.start()
    with watching(broker) as watcher:
        with pump(broker, tmp_path):
            wait_for(lambda: len(published(watcher)) >= len(events_in(first.lines)), "the events")
        wait_for(lambda: watcher.newest(AVAILABILITY) == b"offline", "the farewell")
    assert events_in(published(watcher)) == events_in(first.lines)
    broker.kill()
    with pump(broker, tmp_path) as last:
        assert last.status()["fleet"]["waiting"] == 0


def test_two_devices_of_one_name_are_told(broker, watcher, tmp_path):
    with pump(broker, tmp_path) as first:
        wait_for(lambda: watcher.payloads(STATUS), "the first")
        watcher.publish(STATUS, json.dumps(json.loads(watcher.newest(STATUS)) | {"instance": "x"}))
        wait_for(lambda: "Another device is called pump" in first.stderr, "the warning")


@pytest.mark.parametrize("restarts", [False, True])
def test_what_home_assistant_missed_is_sent_again_when_it_says_online(broker, tmp_path, restarts):
    def is_sent():
        return (fleet := it.status()["fleet"])["connected"] and not fleet["waiting"]

    broker.kill()
    with playing(take("bad_bearing", 10)) as (_, sensors), ExitStack() as stack:
        it = stack.enter_context(pump(broker, tmp_path, *sensors))
        wait_for(lambda: "alarm" in [line["type"] for line in it.lines], "an alarm with no broker")
        broker.start()
        wait_for(is_sent, "the backlog to go to nobody")
        if restarts:
            it.process.kill()
            it.stop()
            with watching(broker) as back:  # as if its birth came while the device was off
                it = stack.enter_context(pump(broker, tmp_path, *sensors))
                assert json.loads(back.newest(ALARM))["phase"] == "start"
            wait_for(is_sent, "the rest")
        with watching(broker) as home:
            config = json.loads(home.newest("homeassistant/event/fieldelm_pump/alarm_event/config"))
            assert not home.payloads(config["state_topic"])
            home.publish("homeassistant/status", b"online", retain=False)
            first = wait_for(lambda: home.payloads(config["state_topic"]), "the alarm")[0]
    fired = json.loads(rendered(config, first))
    assert fired["event_type"] == json.loads(first)["level"]
    assert fired["event_type"] in config["event_types"]


def test_home_assistant_is_waited_for_through_a_restart_however_long_it_is_away(broker, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AN_HOUR_LATER)
    with watching(broker) as home, playing(take("running", 10)) as (player, sensors):
        with pump(broker, tmp_path, *sensors) as first:
            home.newest(STATUS)
            home.publish("homeassistant/status", b"offline", retain=False)
            first.next_windows(16)
        with pump(broker, tmp_path, *sensors, env=os.environ | {"PYTHONPATH": tmp_path}) as it:
            wait_for(lambda: it.status()["fleet"]["connected"], "the login")
            (tmp_path / "later").touch()
            player.show(take("bad_bearing", 10))
            sent = home.newest(ALARM)
            home.publish("homeassistant/status", b"online", retain=False)
            wait_for(lambda: home.payloads(ALARM).count(sent) == 2, "the repeat")


def test_devices_are_found_on_a_broker_that_retains_nothing_for_a_wildcard(broker, tmp_path):
    with pump(broker, tmp_path), watching(broker) as watcher:
        for topic in (STATUS, AVAILABILITY):  # to the host, this is how AWS IoT looks
            watcher.newest(topic)
            watcher.publish(topic, b"")
        [device] = fieldelm_json("status", "--fleet", broker.url)["devices"]
    assert (device["name"], device["online"]) == ("pump", True)


def test_the_released_outbox_is_sent_whole_and_in_order(broker, watcher, tmp_path):
    state, count = tmp_path / "state", 100
    state.mkdir()
    released = python_in(unpack_released(tmp_path / "released", LATEST))
    subprocess.run([*released, "-c", FILL_OUTBOX, state, str(count)], check=True, timeout=120)
    with pump(broker, tmp_path) as service:
        wait_for(lambda: len(published(watcher)) >= count, "the backlog")
        assert service.status()["outbox_problem"] is None
    assert [event["time"] for event in published(watcher)] == list(range(count))
