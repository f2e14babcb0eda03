import logging
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import Any

import click

from edge.client import LocalDevice
from edge.client import relay as answer_requests
from edge.protocol.live import PageLinks
from fieldelm.device_output import print_links, print_result
from fieldelm.options import (
    FILE,
    SECONDS,
    sensor_option,
    state_option,
)
from fieldelm.output import counted, notice
from fieldelm.tuning_options import tuning_options


@click.command("run")
@click.option("--model", type=FILE, help="Seeds an empty state; after that, use push.")
@sensor_option
@state_option
@click.option("--listen", metavar="HOST:PORT", help="Serve the live page, as on 0.0.0.0:8080.")
@click.option("--mqtt", metavar="URL", help="Join a broker: mqtt[s]://[USER:PASSWORD@]HOST[:PORT].")
@click.option("--name", help="The device's name in its messages. Default: its host name.")
@click.option("--group", help="The fleet group whose models it takes. Default: default.")
@click.option("--fleet-key", metavar="KEY", help="Take models signed with this public key.")
@click.option("--config", "config_path", type=FILE, help="A TOML file; options override it.")
@click.option(
    "--history-mb",
    type=click.IntRange(0),
    metavar="MB",
    help="Room for the history and clips; 0 keeps none. Default: 64.",
)
@tuning_options
@click.option("--wait", is_flag=True, help="Wait for a missing or wrong sensor instead of exiting.")
@click.option("--capture", type=FILE, help="Also save the ports' raw bytes, for 'simulate'.")
@click.option("--seconds", type=SECONDS, help="Stop after this long.")
@click.option("--quiet", is_flag=True, help="Print only warnings.")
def command(
    model: Path | None,
    sensors: tuple[str, ...],
    state: str | None,
    config_path: Path | None,
    wait: bool,
    capture: Path | None,
    seconds: float | None,
    quiet: bool,
    tuned: dict[str, Any],
    **given: object,
) -> None:
    """Run the service: classify the sensors' stream, and take lessons and pushes."""
    from edge.config import Config, overridden, read_config
    from edge.run import follow, running
    from firmware_bridge.sources.settings import parse_sensors

    config = overridden(read_config(config_path) if config_path else Config(), given)
    config = overridden(config, {"tuning": config.tuning.updated(tuned)})
    logging.basicConfig(format="%(levelname)s: %(message)s")
    settings, folder = parse_sensors(sensors or config.sensors), LocalDevice.at(state).folder
    stop = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    with running(folder, settings, model, wait, capture, config) as (service, subscription):
        signal.signal(signal.SIGINT, lambda *_: stop.set())  # until now, it aborted the start
        status = service.status()
        if status.model:
            lessons = counted(status.lessons, "lesson")
            notice(f"Running model {status.model} with {lessons}. State: {folder}")
        if config.listen and (quiet or "JOURNAL_STREAM" in os.environ):  # this is a log
            notice("The page is being served. 'fieldelm open --link' prints its link.")
        elif config.listen:
            print_links(service.router.call(PageLinks()).links)
        end = time.monotonic() + (seconds or float("inf"))
        for line in follow(
            service, subscription, wait, lambda: stop.is_set() or time.monotonic() > end
        ):
            if not quiet or line.type == "notice":
                print_result(line)


@click.command("relay", hidden=True)
def relay() -> None:
    """Answer requests from a host. --device runs this through SSH."""
    answer_requests(sys.stdin.buffer, sys.stdout.buffer)
