"""The ports and pins that may have a sensor on them."""

import glob
import os
from pathlib import Path

from serial.tools.list_ports import comports

PINS_PROGRAM = "exec:fieldelm-sensors"
# The program writes to the chips that it finds, so it runs unnamed only after ``flash --i2c``.
PINS_MARKER = Path("/etc/fieldelm/i2c")
_BY_SOCKET = Path("/dev/serial/by-path")
_PI_UART = Path("/dev/serial0")
PI_5_DEBUG_UART, PI_5_PINS_UART = "ttyAMA10", "ttyAMA0"  # serial0 stays the first
_CONSOLES = Path("/sys/class/tty/console/active")


def system_sources() -> list[str]:
    """Where to look for sensors that were not named: the ports, and the Pi's pins if set up."""
    return [*system_ports(), PINS_PROGRAM] if PINS_MARKER.exists() else system_ports()


def system_ports() -> list[str]:
    """USB ports and the Pi's own UART, or else what the globs in ``FIELDELM_PORTS`` match."""
    patterns = os.environ.get("FIELDELM_PORTS")
    if patterns is not None:
        return _matching(patterns)
    return sorted(port.device for port in comports() if port.vid is not None) + _free_uart()


def _matching(patterns: str) -> list[str]:
    globs = patterns.replace(os.pathsep, ",").split(",")
    paths = sorted(path for pattern in globs for path in glob.glob(pattern.strip()))  # noqa: PTH207
    return list({os.path.realpath(path): path for path in paths}.values())


def _free_uart() -> list[str]:
    """The UART on the GPIO pins. Reading a login console would take its user's keystrokes."""
    uart = _PI_UART
    if uart.resolve().name == PI_5_DEBUG_UART and uart.with_name(PI_5_PINS_UART).exists():
        uart = uart.with_name(PI_5_PINS_UART)
    if not uart.exists() or uart.resolve().name in _CONSOLES.read_text().split():
        return []
    return [str(uart)]


def socket_alias(port: str) -> Path | None:
    """The name of a numbered device's USB socket, which outlasts a change of number."""
    return next((alias for alias in _BY_SOCKET.glob("*") if alias.resolve() == Path(port)), None)
