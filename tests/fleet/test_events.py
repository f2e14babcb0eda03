"""What a device publishes, and what it does while the broker is away."""

import json
from contextlib import closing

from jinja2.sandbox import ImmutableSandboxedEnvironment
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from edge.engine.results import Event
from edge.fleet.outbox import FILE_NAME, IN_FLIGHT, EventPublisher, Outbox
from edge.fleet.topics import Topics
from edge.model.lesson import pack_signals
from edge.protocol.lessons import Given, Teach
from export.demo.rig import tracks_of
from tests.support.cli import wait_for
from tests.support.models import saved_model, take
from tests.support.mosquitto import watching
from tests.support.service import RunningService, playing

EVENT, STATUS, AVAILABILITY = (
    f"fieldelm/devices/pump/{leaf}" for leaf in ("event", "status", "availability")
)
AWKWARD = '{{ 7*7 }} "a/#"'


def pump(broker, folder, *extra):
    options = ["--mqtt", broker.url, "--name", "pump", "--model", saved_model(folder), "--wait"]
    return RunningService(folder / "state", [*options, *extra])


def events_in(lines):
    return [(x["phase"], x["label"], x["start"]) for x in lines if x["type"] == "event"]


def published(watcher):
    return [json.loads(payload) for payload in watcher.payloads(EVENT)]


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

        it.call(Teach(AWKWARD, Given(pack_signals(take("bad_bearing", 10))), new=True))
        player.change(tracks_of(take("bad_bearing", 10)))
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
        it.process.kill()
        wait_for(lambda: watcher.newest(AVAILABILITY) == b"offline", "the last will")
    assert events_in(published(watcher)) == events_in(it.lines)


def test_events_outlast_a_missing_broker_and_a_restart(broker, tmp_path):
    broker.kill()
    with playing(take("idle", 10)) as (player, sensors), pump(broker, tmp_path, *sensors) as first:
        wait_for(lambda: events_in(first.lines), "an event with no broker")
        player.change(tracks_of(take("unbalanced", 10)))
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
    with closing(Outbox(tmp_path / "state" / FILE_NAME)) as outbox:
        assert outbox.after(0, 10) == []


def test_two_devices_of_one_name_are_told(broker, watcher, tmp_path):
    with pump(broker, tmp_path) as first:
        wait_for(lambda: watcher.payloads(STATUS), "the first")
        watcher.publish(STATUS, json.dumps(json.loads(watcher.newest(STATUS)) | {"instance": "x"}))
        wait_for(lambda: "Another device is called pump" in first.stderr, "the warning")


def test_a_full_outbox_drops_the_oldest(tmp_path):
    with closing(Outbox(tmp_path / FILE_NAME, limit=3)) as outbox:
        outbox.add([b"1", b"2"])
        outbox.add([b"3", b"4", b"5"])
        assert outbox.dropped == 2
    with closing(Outbox(tmp_path / FILE_NAME)) as outbox:
        assert [payload for _, payload in outbox.after(0, 10)] == [b"3", b"4", b"5"]


def test_a_backlog_goes_out_in_order_even_with_a_damaged_outbox(broker, watcher, tmp_path):
    (tmp_path / FILE_NAME).write_bytes(b"not a database" * 100)
    warnings, count = [], 5 * IN_FLIGHT
    client = Client(CallbackAPIVersion.VERSION2)
    publisher = EventPublisher(client, Topics(), "pump", tmp_path, warnings.append)
    publisher.accept([Event("start", number, "knock", 0, None, 1) for number in range(count)])
    client.connect("127.0.0.1", broker.port)
    client.loop_start()
    wait_for(lambda: publisher.deliver() or len(published(watcher)) >= count, "the backlog")
    client.disconnect()
    assert [event["time"] for event in published(watcher)] == list(range(count))
    assert "events wait in memory" in warnings[0]
