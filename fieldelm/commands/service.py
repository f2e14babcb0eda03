"""The commands that run the service, record its sensors, and open its page."""

import logging
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import click

from edge.client import LocalDevice
from edge.client import relay as answer_requests
from edge.device.folder import default_state
from edge.protocol.base import Target
from edge.protocol.live import Live, PageLinks, RecordTake
from fieldelm.device_output import print_links, print_qr_code, print_result
from fieldelm.options import (
    FILE,
    FOLDER,
    SECONDS,
    device_options,
    names_a_device,
    sensor_option,
    state_option,
)
from fieldelm.output import counted, notice, print_json, say, show_progress, wants_json, warn
from fieldelm.tuning_options import tuning_options
from firmware_bridge.errors import UsageError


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
def run(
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
            service, subscription, wait, lambda: stop.is_set() or time.monotonic() > end, not quiet
        ):
            if not quiet or line.type == "notice":
                print_result(line)


@click.command("relay", hidden=True)
def relay() -> None:
    """Answer requests from a host. --device runs this through SSH."""
    answer_requests(sys.stdin.buffer, sys.stdout.buffer)


@click.command("record")
@click.option("--label", required=True, help="What the sensors will be shown.")
@click.option("--out", required=True, type=FOLDER, metavar="DATA")
@sensor_option
@click.option("--group", help="The person, day or run. Scores come from held-out groups.")
@click.option(
    "--seconds", type=SECONDS, default=10, show_default=True, help="Ctrl-C ends it early."
)
@device_options
def record(
    label: str,
    out: Path,
    sensors: tuple[str, ...],
    group: str | None,
    seconds: float,
    target: Target,
) -> None:
    """Record one labelled take into DATA, from the ports or through a running service."""
    from edge.model.lesson import checked_label
    from edge.recordings import Recording, write_recording
    from edge.service.control import is_serving
    from edge.service.takes import check_writable, collect, record_sources
    from firmware_bridge.sources.settings import parse_sensors

    if sensors and not isinstance(target, LocalDevice):
        raise UsageError("A device records from its own sensors. Leave out --sensor or --device.")
    label = checked_label(label)
    if not sensors and (names_a_device() or is_serving(default_state())):
        replies = target.ask(RecordTake(seconds))
    else:
        replies = record_sources(parse_sensors(sensors), seconds)
    check_writable(out)
    with show_progress() as progress:
        signals, warnings = collect(replies, seconds, f"Recording {label}", progress)
    files = write_recording(out, Recording(signals, label, label, group))
    warn(*warnings)
    samples = {name: len(one) for name, one in signals.items()}
    print_json({"files": list(map(str, files)), "samples": samples, "warnings": warnings})
    for (name, one), path in zip(signals.items(), files, strict=False):
        say(f"Saved {one.seconds:.1f} s of {name} ({samples[name]:,} samples) as {path}")


@click.command("open")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="Default: any free one.")
@click.option("--no-browser", is_flag=True, help="Only print the link.")
@click.option("--link", is_flag=True, help="Print the link of the device's own page, for a phone.")
@click.option("--new-link", is_flag=True, help="As --link, but every earlier link stops working.")
@device_options
def open_page(port: int, no_browser: bool, link: bool, new_link: bool, target: Target) -> None:
    """Show a device's live page in this computer's browser.

    It goes through SSH, so the device needs no --listen and opens no port.
    """
    if link or new_link:
        links = target.call(PageLinks(renew=new_link)).links
        _print(links)
        print_qr_code(links[0])
    else:
        _serve(target, port, not (no_browser or wants_json()))


def _serve(target: Target, port: int, browse: bool) -> None:
    from edge.page.server import new_token, serving_page
    from export.remote.session import Session
    from export.remote.ssh import RemoteDevice

    with ExitStack() as stack, suppress(KeyboardInterrupt):
        if isinstance(target, RemoteDevice):
            target = stack.enter_context(closing(Session(target)))
        target.call(Live())  # with no service there is nothing to show
        links = stack.enter_context(serving_page(f"127.0.0.1:{port}", target, new_token())).links()
        _print(links)
        notice("The page is open on this computer only. Press Ctrl-C to close it.")
        if browse:
            click.launch(links[0])
        while True:
            time.sleep(60)


def _print(links: list[str]) -> None:
    print_json({"url": links[0], "urls": links})
    say("\n".join(links))
