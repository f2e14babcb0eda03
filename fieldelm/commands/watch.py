import time

import click

from fieldelm.device_options import SECONDS, Target, device_options
from fieldelm.output import json_option
from fieldelm.stream_output import print_line


@click.command("watch")
@click.option("--events", is_flag=True, help="Print only events, not every window.")
@click.option("--seconds", type=SECONDS, help="Stop after this long.")
@json_option
@device_options
def command(target: Target, events: bool, seconds: float | None, as_json: bool) -> None:
    """Follow the labels and events of a running service."""
    from edge.service.protocol import Watch

    end = None
    for line in target.ask(Watch()):
        end = end or time.monotonic() + (seconds or float("inf"))
        if time.monotonic() > end:
            return
        if not (events and line["type"] == "window"):
            print_line(line, as_json)
