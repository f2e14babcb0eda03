"""A program whose output is read as a serial port's would be."""

import os
import shlex
import signal
import subprocess
import sysconfig
import threading
from collections import deque
from contextlib import suppress
from dataclasses import replace
from typing import IO

from firmware_bridge.sources.handshake import Handshake
from firmware_bridge.sources.settings import PROGRAM_PREFIX, SensorSetting
from firmware_bridge.sources.source import READ_SIZE, Source, SourceError, SourceState

LOG_LINES, LONGEST_LOG_LINE = 10, 300
_STOP_S = 1.0  # for a program to end by itself, before it is killed


class ProgramSource(Source):
    """Runs a program without a shell, and starts it again whenever it ends."""

    first_retry_s, longest_retry_s = 0.5, 10.0

    def __init__(self, setting: SensorSetting) -> None:
        super().__init__(setting)
        self._command = setting.port.removeprefix(PROGRAM_PREFIX)
        self._log: deque[str] = deque(maxlen=LOG_LINES)

    def state(self) -> SourceState:
        return replace(super().state(), baud=None, log=tuple(self._log))

    def _connect(self) -> Handshake:
        try:
            self._process = subprocess.Popen(
                [os.path.expanduser(word) for word in shlex.split(self._command)],  # noqa: PTH111
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=_environment(),
                start_new_session=True,  # so that its children can be stopped with it
            )
        except OSError as error:
            raise SourceError(
                f"Cannot run {self._command}: {error.strerror}. Give the program's full path, and "
                "for a script its interpreter too, as in exec:python3 /opt/sensor/read.py."
            ) from error
        assert self._process.stdout and self._process.stderr
        self._output = self._process.stdout
        os.set_blocking(self._output.fileno(), False)
        self._logger = threading.Thread(
            target=self._keep_log, args=[self._process.stderr], name="stderr", daemon=True
        )
        self._logger.start()
        return Handshake(self.setting)

    def _read(self) -> bytes:
        has_ended = self._process.poll() is not None  # first, so that no last output is missed
        with suppress(BlockingIOError):
            if data := os.read(self._output.fileno(), READ_SIZE):
                return data
        if not has_ended:
            return b""
        self._logger.join(0.1)
        status = self._process.returncode
        how = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
        last_words = f" It last said: {self._log[-1]}" if self._log else ""
        raise SourceError(f"{self._command} {how}, and is started again.{last_words}")

    def _disconnect(self) -> None:
        self._output.close()
        self._process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_S)
        if os.name == "posix":
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.poll()

    def _keep_log(self, errors: IO[bytes]) -> None:
        with errors:
            for line in iter(lambda: errors.readline(LONGEST_LOG_LINE), b""):
                if text := line.decode(errors="replace").rstrip():
                    self._log.append(text)


def _environment() -> dict[str, str]:
    """Python would hold its output back in a pipe, and systemd's socket is the service's own."""
    kept = {name: value for name, value in os.environ.items() if name != "NOTIFY_SOCKET"}
    path = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])  # for our own
    return kept | {"PYTHONUNBUFFERED": "1", "PATH": path}
