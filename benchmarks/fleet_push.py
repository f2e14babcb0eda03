"""One push to a fleet of real services, with one offline and the broker restarted midway.

Each service has its own lesson, and classifies simulated 100 Hz motion in real time. The broker
takes 128 kB a packet, and the host reaches it over a slow link. It is killed once a device has the
release, and comes back with its memory empty. The run fails unless every service ends on the new
model, with its lesson. The peer is a plain push to one more service.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from edge.fleet.broker import parse_broker
from edge.model.lesson import pack_signals
from edge.protocol.lessons import Given, Lessons, Teach
from export.fleet.keys import public_key
from export.fleet.session import list_devices
from tests.support.cli import FIELDELM, fieldelm, wait_for
from tests.support.links import SlowLink
from tests.support.models import model_file, saved_model, take
from tests.support.mosquitto import SMALL_PACKETS, Mosquitto, watching
from tests.support.service import RunningService, assert_no_window_was_skipped, playing

HIDDEN = 1024
PATIENCE_S = 900


class Device:
    def __init__(self, stack: ExitStack, folder: Path, name: str, options: list[str]) -> None:
        self.name, self._stack, self._state = name, stack, folder / name
        seed = saved_model(folder, hidden=HIDDEN)
        self._options = ["--wait", "--model", seed, "--name", name, *options]
        self.start()
        samples = pack_signals(take("bad_bearing", 5))
        self._lesson = self.service.call(Teach(f"{name} rattles", Given(samples), new=True))

    def start(self) -> None:
        self.service = self._stack.enter_context(RunningService(self._state, self._options))

    def has_its_lesson(self) -> bool:
        kept = [lesson["id"] for lesson in self.service.call(Lessons())["lessons"]]
        is_class = self._lesson["label"] in self.service.status()["classes"]
        return kept == [self._lesson["id"]] and is_class


def push_through_a_restart(model: Path, broker: Mosquitto, link: SlowLink) -> list[dict]:
    command = [*FIELDELM, "push", model, "--fleet", link.url, "--json"]
    with (
        watching(broker) as watcher,
        subprocess.Popen([*command, f"--timeout={PATIENCE_S}"], stdout=subprocess.PIPE) as push,
    ):
        said = watcher.messages
        wait_for(lambda: any(b'"pending"' in x.payload for x in said), "a download", PATIENCE_S)
        broker.kill()
        assert push.poll() is None, "the push was over before the restart"
        broker.start()
        return json.load(push.stdout)["devices"]


def timed(action):
    started = time.monotonic()
    return action(), time.monotonic() - started


def measure(stack: ExitStack, folder: Path, count: int, link_kb_s: int) -> None:
    broker = stack.enter_context(Mosquitto(folder, SMALL_PACKETS))
    link = stack.enter_context(SlowLink(broker.port, 1000 * link_kb_s))
    options = ["--mqtt", broker.url, "--fleet-key", public_key()]
    model, new_id = saved_model(folder, seed=1, hidden=HIDDEN), model_file(seed=1, hidden=HIDDEN).id
    unplugged = f"--sensor=accel={folder / 'unplugged'}"
    peer = Device(stack, folder, "peer", [*options, unplugged, "--group", "apart"]).service
    sensors = [stack.enter_context(playing(take("running", 30), 1))[1] for _ in range(count)]
    fleet = [Device(stack, folder, f"pi{n:02}", options + own) for n, own in enumerate(sensors)]
    away, *present = fleet
    wait_for(lambda: len(list_devices(parse_broker(broker.url))) > count, "all to join")
    away.service.stop()

    _, single_s = timed(lambda: fieldelm("push", model, "--state", peer.state))
    reports, fleet_s = timed(lambda: push_through_a_restart(model, broker, link))
    away.start()
    wait_for(lambda: away.service.status()["model"] == new_id, "the last device", PATIENCE_S)

    applied = sum(report["state"] == "applied" for report in reports)
    updated = sum(device.service.status()["model"] == new_id for device in fleet)
    taught = sum(device.has_its_lesson() for device in fleet)
    print(f"Reported back: {applied} of the {len(present)} that were online")
    print(f"On the new model: {updated} of {count}. With their lesson: {taught} of {count}")
    print(
        f"{model.stat().st_size / 1e6:.1f} MB to the fleet: {fleet_s:.1f} s, "
        f"{fleet_s / single_s:.1f} times one plain push ({single_s:.1f} s)"
    )
    assert (applied, updated, taught) == (len(present), count, count)
    for device in present:
        assert_no_window_was_skipped(device.service)
    print(f"None of the {len(present)} that were classifying skipped a window.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--devices", type=int, default=20)
    parser.add_argument("--link-kb-s", type=int, default=70)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        os.environ["XDG_CONFIG_HOME"] = folder  # a throwaway key
        measure(stack, Path(folder), arguments.devices, arguments.link_kb_s)


if __name__ == "__main__":
    main()
