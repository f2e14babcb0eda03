"""What the options of many commands share, and those that say which device is meant."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from export.remote.connection import find_target

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Seconds(click.FloatRange):
    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        return self.fail("nan is not a number.", param, ctx) if math.isnan(seconds) else seconds


SECONDS, COUNT = _Seconds(0, 86_400, min_open=True), click.IntRange(1, 10**9)
PATH = click.Path(path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)


def bundle(name: str, build: Callable[..., object], *options: Decorator) -> Decorator:
    """Join options into one. The command gets what ``build`` makes of them, as ``name``."""
    listing = click.Command(None)
    for option in options:
        option(listing)

    def add_to(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def bundled(**given: Any) -> Any:
            built = build(**{str(x.name): given.pop(str(x.name)) for x in listing.params})
            return command(**given, **{name: built})

        for option in reversed(options):
            option(bundled)
        return bundled

    return add_to


state_option = click.option(
    "--state",
    metavar="DIR",
    help="The state folder. Default: $FIELDELM_STATE, /var/lib/fieldelm if it exists, or else "
    "fieldelm in your data folder.",
)
device_options = bundle(
    "target",
    find_target,
    state_option,
    click.option("--device", metavar="[USER@]HOST", help="A device to reach through SSH."),
)
sensor_option = click.option(
    "--sensor",
    "sensors",
    multiple=True,
    metavar="NAME=PORT[,OPTION=VALUE...]",
    help="As in accel=/dev/ttyUSB0,baud=115200,rate=100,unit=g. In place of a port, exec:PROGRAM "
    "reads what a program prints. Without it, sensors are found.",
)


def names_a_device() -> bool:
    """Whether --state or --device was given."""
    given = click.get_current_context().params
    return any(given.get(name) for name in ("state", "device", "devices"))
