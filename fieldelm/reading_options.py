"""The options that say what a recording's files leave open."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import click

from edge.recordings.options import ReadOptions
from export.datasets.binary import read_arrays
from fieldelm.options import bundle
from firmware_bridge.errors import UsageError
from firmware_bridge.units import TIME_UNITS, parse_frame, parse_rate, parse_unit, quantity_of

T = TypeVar("T")

_RATE_HELP = "Samples a second, for files without a clock."
_UNIT_HELP = "For files that name none: g, m/s2, degC, deg/s and others. May be repeated."
_COLUMNS_HELP = "What the files' columns hold, in order, as in time,ax,ay,az. '-' skips one."


def _options_of(
    rate: Sequence[str], unit: Sequence[str], frame: str | None, columns: str, time_unit: str | None
) -> ReadOptions:
    units = {text: parse_unit(text.rpartition("=")[2]) for text in unit}
    rotation = [text for text in unit if quantity_of(units[text]) == "rotation"]
    if len(rotation) > 1:
        raise UsageError("Give --unit one unit of rotation.")
    return ReadOptions(
        rate=_by_sensor("--rate", rate, parse_rate),
        unit=_by_sensor("--unit", [text for text in unit if text not in rotation], parse_unit),
        gyro_unit=units[rotation[0]] if rotation else None,
        frame=parse_frame(frame) if frame else None,
        columns=tuple(name.strip() for name in columns.split(",")) if columns else (),
        time_unit=time_unit,
        read_arrays=read_arrays,
    )


def _by_sensor(
    option: str, texts: Sequence[str], parse: Callable[[str], T]
) -> T | dict[str, T] | None:
    values = {name: parse(value) for name, _, value in (text.rpartition("=") for text in texts)}
    if len(values) < len(texts) or ("" in values and len(values) > 1):
        raise UsageError(
            f"Give {option} once, or once for each sensor: {option} accel=... {option} thermal=..."
        )
    return values.get("", values or None)


reading_options = bundle(
    "reading",
    _options_of,
    click.option("--rate", multiple=True, metavar="[SENSOR=]HZ", help=_RATE_HELP),
    click.option("--unit", multiple=True, metavar="[SENSOR=]UNIT", help=_UNIT_HELP),
    click.option("--frame", metavar="ROWSxCOLUMNS", help="The shape of a thermal frame."),
    click.option("--columns", metavar="NAMES", help=_COLUMNS_HELP),
    click.option("--time-unit", type=click.Choice(list(TIME_UNITS)), help="What the clock counts."),
)
