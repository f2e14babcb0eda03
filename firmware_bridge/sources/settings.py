"""What the user says about a sensor: ``NAME=PORT,option=value,...`` or ``NAME=exec:PROGRAM``."""

import re
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from firmware_bridge.errors import FieldelmError, UsageError
from firmware_bridge.text.names import PIXELS, SKIPPED, channel_name, is_measurement
from firmware_bridge.units import parse_frame, parse_rate, parse_unit, quantity_of
from firmware_bridge.wire.formats import find_format

PROGRAM_PREFIX = "exec:"
# A comma starts an option only before a name and "=", as channels= has commas of its own.
# A program's quoted arguments are passed over.
_PART = re.compile(r"""(?:"[^"]*"|'[^']*'|(?!,\s*[\w-]+\s*=).)+""", re.DOTALL)
_EXAMPLE = "accel=/dev/ttyUSB0,baud=115200,rate=100,unit=g"
_HIGHEST_BAUD = 12_000_000


@dataclass(frozen=True)
class SensorSetting:
    """One sensor as the user named it. Whatever is None is found by listening."""

    name: str
    port: str  # a device, a pyserial URL, or exec: and a command
    baud: int | None = None
    rate_hz: float | None = None
    unit: str | None = None
    gyro_unit: str | None = None
    format: str | None = None
    channels: tuple[str, ...] | None = None
    frame: tuple[int, int] | None = None

    @property
    def is_program(self) -> bool:
        """Whether ``port`` names a program."""
        return self.port.startswith(PROGRAM_PREFIX)


def parse_sensors(texts: Iterable[str]) -> list[SensorSetting]:
    """Read several sensors' settings, and check that they go together."""
    settings = [parse_sensor(text) for text in texts]
    for first, second in combinations(settings, 2):
        _check_together(first, second)
    return settings


def parse_sensor(text: str) -> SensorSetting:
    """Read one sensor's setting. Raises UsageError."""
    head, *options = _PART.findall(text.strip().rstrip(",")) or [""]
    name, _, port = (part.strip() for part in head.partition("="))
    has_stray_comma = "," in port and not port.startswith(PROGRAM_PREFIX)
    if not port or has_stray_comma or not re.fullmatch(r"\w[\w-]*", name):
        raise UsageError(f"Cannot read the sensor {text!r}. Write NAME=PORT, as in {_EXAMPLE}.")
    try:
        setting = SensorSetting(name, port, **_parse_options(options))
        _check(setting)
    except FieldelmError as error:
        raise UsageError(f"Sensor {name}: {error}") from error
    return setting


def _parse_options(options: list[str]) -> dict[str, Any]:
    fields = {}
    for option in options:
        key, value = (part.strip() for part in option.split("=", 1))
        if (key := key.lower().replace("-", "_")) not in _OPTIONS:
            raise UsageError(f"Unknown option {key!r}. Use one of: {', '.join(_OPTIONS)}.")
        field, parse = _OPTIONS[key]
        if field in fields:
            raise UsageError(f"{key}= is given twice. Keep one.")
        fields[field] = parse(value)
    return fields


def _check(setting: SensorSetting) -> None:
    if setting.is_program:
        _check_program(setting)
    if setting.channels and setting.frame and PIXELS not in setting.channels:
        raise UsageError(
            f"channels= and frame= contradict each other. Keep one, or write channels=-,{PIXELS}."
        )
    if setting.format and setting.baud:
        find_format(setting.format).start_commands(setting.baud, setting.rate_hz)


def _check_program(setting: SensorSetting) -> None:
    if setting.baud:
        raise UsageError("A program has no baud. Leave baud= out.")
    try:
        words = shlex.split(setting.port.removeprefix(PROGRAM_PREFIX))
    except ValueError as error:
        raise UsageError(f"{error} in {setting.port}. Quote it as for a shell.") from error
    if not words:
        raise UsageError("exec: needs a program, as in exec:python3 /opt/sensor/read.py.")


def _check_together(first: SensorSetting, second: SensorSetting) -> None:
    if first.name == second.name:
        raise UsageError(f"The sensor {first.name} is given twice. Give each sensor its own name.")
    if first.port != second.port:
        return
    bauds, formats = {first.baud, second.baud} - {None}, {first.format, second.format} - {None}
    if len(bauds) > 1 or any(name and not find_format(name).shares_port for name in formats):
        raise UsageError(
            f"{first.name} and {second.name} are both on {first.port}. Sensors that share a port "
            "need the framed format and one baud; otherwise give each its own port."
        )


def _baud(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", text) or not 50 <= int(text) <= _HIGHEST_BAUD:
        raise UsageError(f"baud={text} is not a baud rate. Write it as in baud=115200.")
    return int(text)


def _gyro_unit(text: str) -> str:
    unit = parse_unit(text)
    if quantity_of(unit) in ("acceleration", "temperature"):
        raise UsageError(f"gyro_unit={text} is not a unit of rotation. Use deg/s or rad/s.")
    return unit


def _channels(text: str) -> tuple[str, ...]:
    names = tuple(channel_name(word) or SKIPPED for word in re.findall(r"[^,+:;\s]+", text))
    kept = list(filter(is_measurement, names))
    if not kept or len(set(kept)) < len(kept):
        raise UsageError(
            f"channels={text} must name each number on a line once, with - for one to skip, "
            "as in channels=-,ax,ay,az."
        )
    return names


_OPTIONS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "baud": ("baud", _baud),
    "rate": ("rate_hz", parse_rate),
    "unit": ("unit", parse_unit),
    "gyro_unit": ("gyro_unit", _gyro_unit),
    "format": ("format", lambda text: find_format(text).name),
    "channels": ("channels", _channels),
    "frame": ("frame", parse_frame),
}
