"""What an action can do on the device itself: run a program, or hold a pin."""

import os
import shutil
import signal
import subprocess
import threading
from collections import deque
from contextlib import suppress
from typing import IO

import msgspec

from edge.actions.pin import Pin
from edge.actions.settings import Action
from edge.service.mail import Message
from firmware_bridge.errors import FieldelmError

_PRIVATE = {"FIELDELM_MQTT_PASSWORD", "NOTIFY_SOCKET", "WATCHDOG_PID", "WATCHDOG_USEC"}


class Effect:
    """What an action does. Each method raises a FieldelmError that names the cause if it fails."""

    def __init__(self, action: Action) -> None:
        self._action = action
        self.is_held: bool | None = None  # None for all but a pin that is in use

    def check(self) -> None:
        """Find out now what would fail later."""

    def perform(self, message: Message) -> None:
        """Act on one message."""
        raise NotImplementedError

    def close(self) -> None:
        """Let go of the pin, or end the program. It may be called during ``perform``."""


class Program(Effect):
    """Runs a program. It gets the message on stdin and as variables, never in its arguments."""

    _process: subprocess.Popen[bytes] | None = None

    def check(self) -> None:
        if not shutil.which(name := self._action.command[0]):
            raise FieldelmError(
                f"{name} is not a program that this user may run. Give its full path, and make it "
                "executable (chmod +x)."
            )

    def perform(self, message: Message) -> None:
        name, timeout_s = self._action.command[0], self._action.timeout
        self._process = process = self._start(message)
        said = deque[bytes](maxlen=2)
        reader = threading.Thread(target=_keep_end, args=(process.stderr, said), daemon=True)
        reader.start()
        try:
            code = process.wait(timeout_s)
        except subprocess.TimeoutExpired:
            _kill(process)
            raise FieldelmError(
                f"{name} still ran after {timeout_s:g} s, and was killed. If it needs longer, "
                "raise the action's timeout."
            ) from None
        if code:
            reader.join(1.0)  # a child that it left behind may keep the pipe open
            words = b"".join(said.copy()).decode(errors="replace").strip().rpartition("\n")[2]
            ending = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
            raise FieldelmError(f"{name} {ending}" + (f": {words[-300:]}" if words else "."))

    def close(self) -> None:
        if (process := self._process) and process.poll() is None:
            _kill(process)

    def _start(self, message: Message) -> subprocess.Popen[bytes]:
        self.check()
        inherited = {key: value for key, value in os.environ.items() if key not in _PRIVATE}
        variables = {f"FIELDELM_{key.upper()}": _as_text(value) for key, value in message.items()}
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as stdin:
            with os.fdopen(writing, "wb") as pipe:  # a message is far smaller than a pipe
                pipe.write(msgspec.json.encode(message) + b"\n")
            try:
                return subprocess.Popen(
                    self._action.command,
                    env=inherited | {"FIELDELM_LABEL": ""} | variables,
                    stdin=stdin,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.PIPE,
                    start_new_session=True,  # so that its children can be killed with it
                )
            except OSError as error:
                raise FieldelmError(
                    f"Cannot start {self._action.command[0]}: {error.strerror}. A script must "
                    "begin with a line such as #!/bin/sh, and have Unix line ends."
                ) from error


class Holding(Effect):
    """Holds a pin from a start until an end."""

    _pin: Pin | None = None

    def check(self) -> None:
        self._claimed()

    def perform(self, message: Message) -> None:
        self._claimed().hold(is_held := message["phase"] != "end")
        self.is_held = is_held

    def close(self) -> None:
        if self._pin:
            self._pin.close()

    def _claimed(self) -> Pin:
        if self._pin is None:
            self._pin, self.is_held = Pin(self._action.pin or 0, self._action.active_low), False
        return self._pin


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError, subprocess.TimeoutExpired):
        os.killpg(process.pid, signal.SIGKILL)
        process.wait(1.0)


def _keep_end(stream: IO[bytes], chunks: deque[bytes]) -> None:
    with stream:
        while chunk := os.read(stream.fileno(), 4096):
            chunks.append(chunk)


def _as_text(value: object) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()
