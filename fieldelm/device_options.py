"""The options that say which device a command is for."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from edge.client import LocalDevice
from export.remote.connection import find_target as find_target

T = TypeVar("T")


class _Seconds(click.FloatRange):
    name = "seconds"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        seconds = super().convert(value, param, ctx)
        return self.fail("nan is not a number.", param, ctx) if math.isnan(seconds) else seconds


SECONDS = _Seconds(0, 86_400, min_open=True)

state_option = click.option(
    "--state",
    metavar="DIR",
    help="The state folder. Default: $FIELDELM_STATE, /var/lib/fieldelm if it exists, or else "
    "fieldelm in your data folder.",
)
sensor_option = click.option(
    "--sensor",
    "sensors",
    multiple=True,
    metavar="NAME=PORT[,OPTION=VALUE...]",
    help="As in accel=/dev/ttyUSB0,baud=115200,rate=100,unit=g. In place of a port, exec:PROGRAM "
    "reads what a program prints. Without it, sensors are found.",
)


def device_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add --state and --device to a command, which gets ``target: Target``."""

    @state_option
    @click.option("--device", metavar="[USER@]HOST", help="A device to reach through SSH.")
    @functools.wraps(command)
    def with_target(state: str | None, device: str | None, **given: Any) -> T:
        return command(target=find_target(state, device), **given)

    return with_target


def state_folder(state: str | None) -> Path:
    """Give the folder that --state names, or else the default one."""
    return LocalDevice.at(state).folder
