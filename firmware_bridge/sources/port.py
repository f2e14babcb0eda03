"""A serial port as a source, and why one would not open."""

import errno
import os
import sys
from contextlib import suppress
from pathlib import Path

import serial

from firmware_bridge.sources.handshake import Handshake, bauds_to_try
from firmware_bridge.sources.listing import socket_alias
from firmware_bridge.sources.settings import SensorSetting
from firmware_bridge.sources.source import READ_SIZE, Source, SourceError
from firmware_bridge.wire.base import Pace

# A serial port has no use for a terminal's size, so the simulator marks a replay with this one.
REPLAY_SIZE = (1, 4242)
PSEUDO_TERMINALS = ("/dev/pts/", "/dev/ttys")

# What a port that has gone away raises. SerialException is an OSError; termios.error is not.
if sys.platform == "win32":
    _FAILURES: tuple[type[Exception], ...] = (OSError,)
else:
    import termios

    _FAILURES = (OSError, termios.error)

_MISSING = (
    "{port} does not exist. Plug the sensor in, or find its port with 'fieldelm doctor'. The names "
    "in /dev/serial/by-id stay the same when it is replugged (by-path, for identical boards)."
)
_BUSY = (
    "{port} is busy. Close the program that has it open, such as a serial monitor or another "
    "fieldelm. ModemManager also holds a new port for some seconds: see 'fieldelm doctor'."
)
_FORBIDDEN = (
    "No permission to open {port}. Run 'sudo usermod -aG dialout $USER', then log out and in again."
)
_NOT_A_PORT = "{port} is not a serial port. To play a recording, use 'fieldelm simulate'."
_HINTS = {
    **dict.fromkeys((errno.ENOENT, errno.ENODEV, errno.ENXIO), _MISSING),
    **dict.fromkeys((errno.EBUSY, errno.EAGAIN), _BUSY),
    **dict.fromkeys((errno.EACCES, errno.EPERM), _FORBIDDEN),
    **dict.fromkeys((errno.ENOTTY, errno.EISDIR), _NOT_A_PORT),
    errno.ECONNREFUSED: "Nothing listens at {port}. Start what serves it, or check the address.",
}


class PortSource(Source):
    """Reads a serial port. With ``may_wake``, a silent one is sent a sensor's start commands."""

    def __init__(self, setting: SensorSetting, may_wake: bool) -> None:
        super().__init__(setting)
        self._may_wake = may_wake
        self._alias: Path | None = None

    def _connect(self) -> Handshake:
        name = str(self._alias) if self._alias and self._alias.exists() else self.setting.port
        self._port = open_port(name, bauds_to_try(self.setting)[0])
        self._alias = socket_alias(name) or self._alias
        self._device = os.path.realpath(name)
        return Handshake(self.setting, self._send, self._may_wake)

    def _read(self) -> bytes:
        try:
            return self._port.read(READ_SIZE)
        except _FAILURES as error:
            raise self._gone() from error

    def _pace(self) -> Pace:
        if not self._device.startswith(PSEUDO_TERMINALS):
            return "unknown" if "://" in self.setting.port else "real"
        with suppress(OSError):
            columns, rows = os.get_terminal_size(self._port.fileno())
            return "replay" if (rows, columns) == REPLAY_SIZE else "unknown"
        return "unknown"

    def _send(self, baud: int, command: bytes) -> None:
        try:
            if baud != self._port.baudrate:
                self._port.baudrate = baud
            with suppress(serial.SerialTimeoutException):  # a board need never read
                self._port.write(command)
        except (*_FAILURES, ValueError) as error:  # pyserial's ValueError: an impossible baud
            raise self._gone() from error

    def _disconnect(self) -> None:
        with suppress(*_FAILURES):
            self._port.close()

    def _gone(self) -> SourceError:
        return SourceError(
            f"{self.setting.port} went away, or another program is reading it. Check the cable; "
            "it is reopened as soon as it is back."
        )


def open_port(port: str, baud: int) -> serial.Serial:
    """Open it for this process alone. A read gives what has arrived, and never waits."""
    try:
        return serial.serial_for_url(port, baud, timeout=0, write_timeout=0.05, exclusive=True)
    except (*_FAILURES, ValueError) as error:
        for cause in (error, error.__context__):  # pyserial often leaves the number on the latter
            if cause and cause.args and cause.args[0] in _HINTS:
                raise SourceError(_HINTS[cause.args[0]].format(port=port)) from error
        raise SourceError(
            f"Cannot open {port}: {error}. Check its name and baud, and that no other program "
            "has it open."
        ) from error
