"""Reaches a device on this machine: its service if that runs, or else its folder."""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from edge.device.folder import StateBusyError, default_state, take_lock
from edge.service import control
from edge.service.protocol import (
    Doctor,
    Envelope,
    Push,
    Reply,
    Request,
    needs_service,
    not_running,
    receive,
    send_replies,
)
from firmware_bridge.errors import DeviceUnreachableError

BUSY_WAIT_S = 120.0
RELAY_GREETING = b"fieldelm relay 1\n"


@dataclass(frozen=True)
class LocalDevice:
    folder: Path

    def ask(self, request: Request) -> Iterator[Reply]:
        if isinstance(request, Doctor):
            from edge.doctor import diagnosis

            yield diagnosis.answer(self.folder, request)
            return
        deadline = time.monotonic() + BUSY_WAIT_S
        while (connection := control.connect(self.folder)) is None:
            try:
                yield from self._without_service(request)
                return
            except StateBusyError:  # another command, or a service that is starting
                if time.monotonic() > deadline:
                    raise
        yield from control.ask(connection, request)

    def _without_service(self, request: Request) -> Iterator[Reply]:
        from edge.device.device import Device  # onnxruntime loads only if there is work for it
        from edge.model.archive import unpack_model
        from edge.service.operations import answer

        if not self.folder.is_dir() and not isinstance(request, Push):
            raise DeviceUnreachableError(
                f"There is no device at {self.folder}. Start one with 'fieldelm run' or "
                "'fieldelm push', or give --state or --device."
            )
        if isinstance(request, Push) and not self.folder.is_dir():
            unpack_model(request.model)  # a refused file leaves no folder behind
        if needs_service(request):
            take_lock(self.folder, 0.2).release()
            raise not_running(self.folder)
        with closing(Device(self.folder, wait_s=0.2)) as device:
            replies = list(answer(device, request))
        yield from replies


def relay(incoming: IO[bytes], outgoing: IO[bytes]) -> None:
    """Answer one request that arrives through SSH. Users' text travels inside it, as data."""

    def replies() -> Iterator[Reply]:
        envelope = receive(incoming, Envelope)
        yield from device_at(envelope.state).ask(envelope.request)

    greet(outgoing)
    send_replies(outgoing, replies())


def greet(outgoing: IO[bytes]) -> None:
    outgoing.write(b"\n" + RELAY_GREETING)  # a login script may have printed before it
    outgoing.flush()


def device_at(state: str | None) -> LocalDevice:
    return LocalDevice(Path(state).expanduser() if state else default_state())
