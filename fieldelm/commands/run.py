import signal
import threading
import time
from pathlib import Path

import click

from fieldelm.device_options import SECONDS, sensor_option, state_folder, state_option
from fieldelm.output import counted, json_option, notice
from fieldelm.stream_output import print_line

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("run")
@click.option("--model", type=_FILE, help="Seeds an empty state; after that, use push.")
@sensor_option
@state_option
@click.option("--config", "config_path", type=_FILE, help="A TOML file; options override it.")
@click.option("--wait", is_flag=True, help="Wait for a missing or wrong sensor instead of exiting.")
@click.option("--capture", type=_FILE, help="Also save the ports' raw bytes, for 'simulate'.")
@click.option("--seconds", type=SECONDS, help="Stop after this long.")
@click.option("--quiet", is_flag=True, help="Print only warnings.")
@json_option
def command(
    model: Path | None,
    sensors: tuple[str, ...],
    state: str | None,
    config_path: Path | None,
    wait: bool,
    capture: Path | None,
    seconds: float | None,
    quiet: bool,
    as_json: bool,
) -> None:
    """Run the service: classify the sensors' stream, and take lessons and pushes."""
    from edge.service.config import Config, read_config
    from edge.service.running import follow, running
    from firmware_bridge.ports.settings import parse_sensors

    config = read_config(config_path) if config_path else Config()
    settings, folder = parse_sensors(sensors or config.sensors), state_folder(state)
    stop = threading.Event()
    with running(folder, settings, model, wait, capture) as (service, listener):
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        status = service.status()
        if status["model"]:
            lessons = counted(status["lessons"], "lesson")
            notice(f"Running model {status['model']} with {lessons}. State: {folder}")
        end = time.monotonic() + (seconds or float("inf"))
        for line in follow(
            service, listener, wait, lambda: stop.is_set() or time.monotonic() > end
        ):
            if not quiet or line["type"] == "notice":
                print_line(line, as_json)
