"""Reaches a device on this machine: its service if that runs, or else its folder."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from edge.device.folder import StateBusyError, default_state, locked
from edge.protocol.base import R, Request, Target, Working, not_running
from edge.protocol.delivery import Doctor
from edge.protocol.frames import (
    Answer,
    Asked,
    CutOffError,
    answers_to,
    finishing,
    receive_request,
    send,
)
from edge.protocol.lessons import Push
from edge.service import control
from firmware_bridge.errors import DeviceUnreachableError, FieldelmError, UsageError

BUSY_WAIT_S = 120.0
NO_SOCKET_WAIT_S = 3.0
RELAY_GREETING = b"fieldelm relay 1\n"


@dataclass(frozen=True)
class LocalDevice(Target):
    """A device whose state folder is on this machine."""

    folder: Path

    @classmethod
    def at(cls, state: str | Path | None) -> "LocalDevice":
        """The device in this state folder, or else in the default one."""
        return cls(Path(state).expanduser() if state else default_state())

    def ask(self, request: Request[R]) -> Iterator[R | Working]:
        if isinstance(request, Doctor):
            from edge.doctor.diagnosis import diagnose

            yield cast(R, diagnose(self.folder, request))
            return
        started = time.monotonic()
        while (connection := control.connect(self.folder)) is None:
            try:
                yield from self._without_service(request)
                return
            except StateBusyError as error:  # another command, or a service that is starting
                waited_s = time.monotonic() - started
                if waited_s > NO_SOCKET_WAIT_S and not hasattr(socket, "AF_UNIX"):
                    raise DeviceUnreachableError(
                        f"{self.folder} is in use, and on Windows a command cannot reach a service "
                        "on the same computer. Use its page (run --listen), or stop it first."
                    ) from error
                if waited_s > BUSY_WAIT_S:
                    raise
        yield from control.ask(connection, request)

    def _without_service(self, request: Request[R]) -> Iterator[R | Working]:
        from edge.device.device import Device  # onnxruntime loads only if there is work for it
        from edge.handlers import stored_router
        from edge.model.archive import open_model

        if not self.folder.is_dir() and not isinstance(request, Push):
            raise DeviceUnreachableError(
                f"There is no device at {self.folder}. Start one with 'fieldelm run' or "
                "'fieldelm push', or give --state or --device."
            )
        if isinstance(request, Push) and not self.folder.is_dir():
            open_model(request.model)  # a refused file leaves no folder behind
        if request.needs_service:
            with locked(self.folder, 0.2):
                raise not_running(self.folder)
        with closing(Device(self.folder, wait_s=0.2)) as device:
            yield from stored_router(device).ask(request)


def relay(incoming: IO[bytes], outgoing: IO[bytes]) -> None:
    """Answer the requests that arrive through SSH, side by side, until the host hangs up.

    Users' text travels inside them, as data.
    """
    turn = threading.Lock()

    def answer(asked: Asked) -> None:
        with suppress(OSError), finishing(asked.request):  # the host may have gone
            for each in answers_to(asked.number, _ask_for_host(asked)):
                with turn:
                    send(outgoing, each)

    outgoing.write(b"\n" + RELAY_GREETING)  # a login script may have printed before it
    outgoing.flush()
    try:
        while True:
            threading.Thread(target=answer, args=[receive_request(incoming)]).start()
    except CutOffError:
        pass
    except FieldelmError as error:
        with turn:
            send(outgoing, Answer.failed(error))


def _ask_for_host(asked: Asked) -> Iterator[object]:
    request = asked.request
    if isinstance(request, Doctor) and _names_a_program(request):
        raise UsageError(
            "Only the device's own configuration or command line can name a program. Leave "
            "--sensor out, or log in and run 'fieldelm doctor' there."
        )
    yield from LocalDevice.at(asked.state).ask(request)


def _names_a_program(request: Doctor) -> bool:
    from firmware_bridge.sources.settings import parse_sensors  # it costs numpy's import

    return any(setting.is_program for setting in parse_sensors(request.sensors))
