"""push --fleet and status --fleet, with real services on a real broker."""

import json
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from export.fleet.keys import COUNTER_NAME, public_key
from fieldelm import FieldelmError
from tests.support.cli import FIELDELM, fieldelm, fieldelm_json, wait_for
from tests.support.commands import Pi, command
from tests.support.links import SlowLink
from tests.support.models import model_bytes, model_file, saved_model, take
from tests.support.mosquitto import SMALL_PACKETS, Mosquitto
from tests.support.released import FIRST, program_in, unpack_released
from tests.support.service import RunningService, playing


@pytest.fixture
def join(broker, tmp_path):
    with ExitStack() as stack:

        def start(name, *extra):
            network = ["--mqtt", broker.url, "--name", name, "--fleet-key", public_key()]
            seed = ["--model", saved_model(tmp_path), "--wait"]
            absent = [] if extra and "--sensor" in extra[0] else [f"--sensor=accel={tmp_path}/none"]
            service = RunningService(tmp_path / name, [*network, *seed, *absent, *extra])
            stack.enter_context(service)
            wait_for(lambda: name in online(broker), f"{name} to join")
            return service

        yield start


def online(broker):
    return {x["name"] for x in command("status", "--fleet", broker.url)["devices"] if x["online"]}


def push(broker, seed, *options, exit_code=0, **model):
    with tempfile.TemporaryDirectory() as folder:
        path = saved_model(Path(folder), seed=seed, **model)
        return command("push", path, "--fleet", broker.url, *options, exit_code=exit_code)


def states(result):
    return {device["name"]: device["state"] for device in result["devices"]}


def teach(service, label):
    return Pi(service.state).teach(label, "bad_bearing")["id"]


def test_a_group_takes_a_push_and_keeps_its_lessons(broker, watcher, join, tmp_path):
    here, away, other = join("here"), join("away"), join("other", "--group", "lab")
    lessons = teach(here, "rattle"), teach(away, "knock")
    away.stop()
    new = model_file(seed=1).id

    result = fieldelm_json("push", saved_model(tmp_path, seed=1), "--fleet", broker.url)
    assert states(result) == {"here": "applied", "away": "offline"}
    assert result["devices"][1]["lessons_carried"] == 1
    assert here.status()["model"] == new

    away = join("away")
    wait_for(lambda: away.status()["model"] == new, "the device that was away")
    for service, lesson in zip((here, away), lessons, strict=True):
        assert [each["id"] for each in Pi(service.state)("lessons")["lessons"]] == [lesson]
    assert other.status()["model"] == model_file().id

    watcher.publish("fieldelm/devices/junk/status", b"\xff not a report")
    watcher.publish(
        "fieldelm/groups/lab/release", watcher.newest("fieldelm/groups/default/release")
    )
    wait_for(lambda: b"refused" in watcher.newest("fieldelm/devices/other/status"), "the refusal")
    table = fieldelm("status", "--fleet", broker.url).stdout
    rows = [" ".join(line.split()) for line in table.splitlines()]
    known = here.status()["knowledge"]  # its missing sensor is a fault after some seconds
    expected = {f"here default online {new} 1 applied {x} 1 {known}" for x in ("-", "sensor fault")}
    assert expected & set(rows), table
    assert f"the devices with model {new} were taught different things" in table
    assert "other: The release was signed for the group default, not lab." in rows
    assert public_key() in table
    assert "junk" not in table

    shared = fieldelm_json("share", "--fleet", broker.url, "--state", tmp_path / "{name}")
    assert [x["lessons_carried"] for x in shared["devices"]] == [2, 2]
    assert other.status()["lessons"] == 0
    wait_for(lambda: "different" not in fieldelm("status", "--fleet", broker.url).stdout, "both")


def test_a_push_outlasts_a_broker_that_forgets_everything(broker, watcher, join, tmp_path):
    service = join("slow")
    service.process.send_signal(signal.SIGSTOP)
    command = [*FIELDELM, "push", saved_model(tmp_path, seed=1), "--fleet", broker.url, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as pushing:
        try:
            watcher.newest("fieldelm/groups/default/release")
            broker.kill()
            broker.start()
        finally:
            service.process.send_signal(signal.SIGCONT)
        assert states(json.load(pushing.stdout)) == {"slow": "applied"}
    assert pushing.returncode == 0

    broker.kill()  # with the host's count lost too, only the device knows where it stood
    next(tmp_path.rglob(COUNTER_NAME)).unlink()
    broker.start()
    wait_for(lambda: online(broker), "the device to return")
    result = push(broker, seed=0)
    assert (result["release"], states(result)) == (2, {"slow": "applied"})


def test_a_model_that_does_not_fit_is_refused_even_if_it_was_waiting(broker, join, tmp_path):
    thermal = saved_model(tmp_path, sensors=("thermal",))
    assert "No device" in fieldelm("push", thermal, "--fleet", broker.url, exit_code=3).stderr
    with playing(take("idle", 10), speed=1) as (_, sensors):
        service = join("pump", *sensors)
        wait_for(lambda: "was refused" in service.stderr, "the refusal")
        done = fieldelm("push", thermal, "--fleet", broker.url, exit_code=4)
        assert "pump: The model does not fit this device's sensors" in done.stdout
        assert service.status()["model"] == model_file().id


def test_a_device_says_how_far_it_is_until_a_missing_piece_comes(broker, watcher, join):
    push(broker, seed=1, hidden=256, exit_code=3)  # to a group with no device yet
    watcher.newest("fieldelm/groups/default/release")
    pieces = [x for x in watcher.messages if x.topic.rpartition("-")[2].isdecimal() and x.payload]
    missing = pieces[(len(pieces) + 1) // 2]
    watcher.publish(missing.topic, b"")
    service = join("pump")

    def release():
        return json.loads(watcher.newest("fieldelm/devices/pump/status"))["release"] or {}

    wait_for(lambda: release().get("fetched_percent") == 50, "half of the model")
    assert (release()["state"], service.status()["model"]) == ("pending", model_file().id)
    watcher.publish(missing.topic, missing.payload)
    wait_for(lambda: release()["state"] == "applied", "the rest")
    assert service.status()["model"] == model_file(seed=1, hidden=256).id


def test_a_device_that_is_online_but_never_reports_is_named(broker, join):
    service = join("hung")
    service.process.send_signal(signal.SIGSTOP)
    try:
        assert states(push(broker, 1, "--timeout=0.5", exit_code=3)) == {"hung": "silent"}
    finally:
        service.process.send_signal(signal.SIGCONT)


@pytest.mark.parametrize("limit", ["message_size_limit", "max_packet_size"])
def test_a_broker_that_drops_the_model_is_found_out(tmp_path, limit):
    with (
        Mosquitto(tmp_path, f"allow_anonymous true\n{limit} 10000") as broker,
        pytest.raises(FieldelmError, match="size limit"),
    ):
        push(broker, seed=0)


def test_a_damaged_file_is_never_published(broker, watcher, tmp_path):
    (tmp_path / "bad.felm").write_bytes(model_bytes()[:-100])
    fieldelm("push", tmp_path / "bad.felm", "--fleet", broker.url, exit_code=4)
    assert watcher.messages == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["status", "--group", "a"], "goes with --fleet"),
        (["status", "--fleet", "mqtt://127.0.0.1:1", "--state", "s"], "either"),
        (["run", "--group", "a"], "goes with --mqtt"),
    ],
)
def test_options_that_do_not_go_together(arguments, words):
    assert words in fieldelm(*arguments, exit_code=2).stderr


def test_a_model_passes_a_small_broker_and_a_slow_link_that_is_cut_midway(tmp_path):
    model = model_bytes(seed=1, hidden=256)
    with (
        Mosquitto(tmp_path, SMALL_PACKETS) as broker,
        SlowLink(broker.port, 400_000, len(model) // 2) as link,
    ):
        options = ["--mqtt", broker.url, "--name", "pi", "--fleet-key", public_key(), "--wait"]
        with RunningService(tmp_path / "pi", [*options, f"--sensor=accel={tmp_path}/none"]) as pi:
            wait_for(lambda: online(broker), "the device")
            result = push(link, seed=1, hidden=256)
            assert (states(result), pi.status()["model"]) == ({"pi": "applied"}, result["model"])
    assert 131_072 * 4 < len(model) < link.sent < 3 * len(model)


def test_a_device_on_the_first_release_is_named_with_its_upgrade(tmp_path):
    program = program_in(unpack_released(tmp_path / "released", FIRST))
    with Mosquitto(tmp_path) as broker:
        options = ["--mqtt", broker.url, "--name", "old", "--fleet-key", public_key(), "--wait"]
        with RunningService(
            tmp_path / "old", [*options, f"--sensor=accel={tmp_path}/none"], program
        ):
            wait_for(lambda: online(broker), "the device")
            [device] = push(broker, seed=1, exit_code=4)["devices"]
    assert device["state"] == "refused"
    assert "Upgrade it" in device["error"]


def test_an_alarm_and_the_readings_reach_the_broker_and_home_assistant(broker, watcher, join):
    with playing(take("bad_bearing", 30)) as (_, sensors):
        join("pump", *sensors)
        alarm = json.loads(watcher.newest("fieldelm/devices/pump/alarm"))
        assert (alarm["phase"], alarm["peak"] > 1) == ("start", True)

        def newest(leaf):
            return json.loads(watcher.newest(f"fieldelm/devices/pump/{leaf}"))

        wait_for(lambda: (newest("readings")["anomaly"] or 0) > 1, "the readings")
        wait_for(lambda: newest("status")["state"] == "alarm", "the state")
        assert watcher.newest("homeassistant/binary_sensor/fieldelm_pump/alarm/config")
    wait_for(lambda: "accel" in (newest("status")["problem"] or ""), "the fault")
    assert newest("status")["state"] == "alarm"  # until the machine is seen well
