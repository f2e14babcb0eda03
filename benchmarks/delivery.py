"""What it costs to tell someone: the service's memory, one notification, and writes to the card.

Two services run side by side on a simulated motor, one of them with a notification. The receivers
are on loopback.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

import msgspec
import psutil

from benchmarks.week import written_bytes
from edge.actions.notifier import Job
from edge.actions.settings import Action
from edge.engine.results import Event
from edge.fleet.broker import parse_broker
from edge.fleet.publisher import SETTLING_S, Publisher
from edge.fleet.topics import Topics
from edge.service.mail import Mail
from tests.support.cli import wait_for
from tests.support.models import saved_model, take
from tests.support.mosquitto import Mosquitto
from tests.support.receivers import WebServer, alarm, sending
from tests.support.service import RunningService, playing

SPANS = 50
# Through a small parent, as a child's peak memory starts from its parent's.
MEASURE = """
import resource, subprocess, sys
subprocess.run([sys.executable, "-m", "edge.actions.notifier"], stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(f"{used.ru_maxrss * 1024 / 1e6:.0f} MB, {used.ru_utime + used.ru_stime:.1f} s of CPU")
"""


def idle(folder: Path, url: str, seconds: float) -> None:
    (folder / "config.toml").write_text(f'[actions.phone]\nnotify = "{url}"')
    runs = {"No action": [], "With notify": ["--config", folder / "config.toml"]}
    with ExitStack() as stack:
        services = {}
        for name, options in runs.items():
            sensors = stack.enter_context(playing(take("running", 30), speed=1))[1]
            arguments = ["--model", saved_model(folder), *sensors, *options]
            services[name] = stack.enter_context(RunningService(folder / name, arguments))
            services[name].next_windows(8)
        outbox = folder / "With notify/outbox.sqlite"
        before = outbox.stat().st_mtime_ns
        time.sleep(seconds)
        for name, service in services.items():
            print(f"{name}: {psutil.Process(service.process.pid).memory_info().rss / 1e6:.1f} MB")
        print(
            "The idle outbox was",
            "not written" if outbox.stat().st_mtime_ns == before else "written",
        )


def writes(folder: Path, web: WebServer) -> None:
    def report(what: str, lines: list, mail: Mail, waiting: Callable[[], int]) -> None:
        before = written_bytes()
        for line in lines * SPANS:
            mail.hear([line])
            wait_for(lambda: not waiting(), "the receiver")
        print(f"{what}: {(written_bytes() - before) / SPANS / 1e3:.0f} kB written")

    hook = Action(on="alarm", phase="both", webhook=web.url)
    with sending(folder, hook=hook) as (mail, status), Mosquitto(folder) as broker:
        lines = [alarm("start"), alarm("end")]
        report("An alarm, to a webhook", lines, mail, lambda: status("hook").waiting)
        client, mailbox = parse_broker(broker.url).client("pump"), mail.mailbox("mqtt")
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        with closing(publisher := Publisher(client, Topics(), "pump", mailbox, False)):
            publisher.hear_home_assistant(is_online=True)
            time.sleep(3 * SETTLING_S)
            lines = [Event(phase, 0, "knock", 0, None, 1) for phase in ("start", "end")]
            report("An event, to a broker", lines, mail, lambda: mailbox.waiting)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30)
    seconds = parser.parse_args().seconds
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, WebServer() as web:
        url = f"ntfy://127.0.0.1:{web.port}/topic"
        idle(Path(name), url, seconds)
        job = msgspec.json.encode(Job(url, "pump: DANGER", "A trial.", "failure", 10))
        done = subprocess.run(
            [sys.executable, "-c", MEASURE], input=job, capture_output=True, check=True
        )
        assert web.taken[-1].json["message"] == "A trial."
        print("One notification:", done.stdout.decode().strip())
        writes(Path(name), web)


if __name__ == "__main__":
    main()
