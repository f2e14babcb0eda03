"""The real service, killed at random, on a disk that fills, with receivers that come and go."""

import json
import random
import re
import time
from contextlib import ExitStack

import pytest

from edge.signals.signal import Signal
from tests.support.cli import wait_for
from tests.support.disks import empty, fill, small_disk
from tests.support.models import saved_model, take
from tests.support.mosquitto import Mosquitto, watching
from tests.support.service import RunningService, playing

# How many times as strong the vibration is, and what must then be under way
SCENES = [(2, ["warning"]), (30, ["danger"]), (1, []), (0, ["outage"]), (1, [])]
MISHAPS = "kill", "kill", "stop", "disk", "web", "smtp", "broker"


def running(gain):
    motion = take("running", 30)["accel"]
    rest = motion.values.mean(axis=0)
    return {"accel": Signal(motion.layout, motion.times, rest + gain * (motion.values - rest))}


def spans_in(lines):
    return [line for line in list(lines) if line["type"] in ("alarm", "outage")]


def once(items):
    return list(dict.fromkeys(items))


class Site:
    def __init__(self, stack, folder, web, smtp):
        self.disk = stack.enter_context(small_disk(folder / "disk", 32))
        kept = f"allow_anonymous true\npersistence true\npersistence_location {folder}/"
        broker = stack.enter_context(Mosquitto(folder, kept))
        self.receivers = {"web": web, "smtp": smtp, "broker": broker}
        self.watcher = stack.enter_context(watching(broker, session="owner"))
        self.player, sensors = stack.enter_context(playing(running(1)))
        (folder / "config.toml").write_text(f"""
            mqtt = "{broker.url}"
            actions.hook = {{ on = ["alarm", "outage"], phase = "both", webhook = "{web.url}" }}
            actions.mail.notify = "{smtp.url}"
        """)
        self._options = [
            *sensors,
            "--model",
            saved_model(folder),
            "--config",
            folder / "config.toml",
        ]
        self.runs, self.killed = [RunningService(self.disk / "state", self._options)], []
        stack.callback(lambda: self.runs[-1].stop())

    def suffer(self, mishap):
        if mishap in ("kill", "stop"):
            if mishap == "kill":
                self.killed.append(self.runs[-1])
                self.runs[-1].process.kill()
            self.runs[-1].stop()
            if (self.disk / "filler").exists():
                fill(self.disk)
            self.runs.append(RunningService(self.disk / "state", self._options))
        elif mishap == "disk":
            (empty if (self.disk / "filler").exists() else fill)(self.disk)
        else:
            receiver = self.receivers[mishap]
            receiver.stop() if receiver.is_up else receiver.start()

    def shows(self, expected):
        status = self.runs[-1].status()
        found = [span.get("level", "outage") for span in spans_in(status["under_way"])]
        return found == expected and (expected or status["condition"]["state"] == "well")

    def waiting(self):
        status = self.runs[-1].status()
        return sum(receiver["waiting"] for receiver in (status["fleet"], *status["actions"]))


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("seed", [1, 2])
def test_every_start_rise_and_end_arrives_in_order(tmp_path, web, smtp, seed):
    chance = random.Random(seed)
    mishaps = chance.sample(MISHAPS * 3, 2 * 2 * len(SCENES))
    with ExitStack() as stack:
        site = Site(stack, tmp_path, web, smtp)
        wait_for(lambda: site.shows([]), "the first window")
        for gain, expected in SCENES * 2:
            site.player.show(running(gain))
            time.sleep(chance.uniform(0, 1))
            site.suffer(mishaps.pop())
            wait_for(lambda: site.shows(expected), f"{expected} at gain {gain}", 120)  # noqa: B023
            time.sleep(chance.choice([0, 0.01, 0.1, 1]))
            site.suffer(mishaps.pop())
        for receiver in site.receivers.values():
            if not receiver.is_up:
                receiver.start()
        wait_for(lambda: site.shows([]) and not site.waiting(), "the backlogs", 120)
        called = list({call.json["id"]: call.json for call in web.taken}.values())
        ids = [message["id"] for message in called]

        def published():
            ours = [x for x in site.watcher.messages if x.topic.endswith(("/alarm", "/outage"))]
            return once(json.loads(message.payload)["id"] for message in ours)

        wait_for(lambda: published() == ids, "the broker's messages")
    mailed = once(re.findall(r"\[(\w{6})\]", " ".join(smtp.texts())))
    is_summed = any(text.startswith("Since") for text in smtp.texts())
    assert mailed == [each[:6] for each in ids if each[:6] in mailed or not is_summed]
    for span in once(message["span"] for message in called):
        phases = [message["phase"] for message in called if message["span"] == span]
        assert phases in (["start", "end"], ["start", "rise", "end"])
    steps = [(message["type"], message["phase"], message["time"]) for message in called]
    assert [step[:2] for step in steps].count(("alarm", "rise")) == 2
    for run in site.runs:
        printed = [(line["type"], line["phase"], line["time"]) for line in spans_in(run.lines)]
        # A kill may come between printing a line and storing it. The next run then finds it again.
        certain = printed[:-1] if run in site.killed else printed
        remaining = iter(steps)
        assert all(step in remaining for step in certain)
