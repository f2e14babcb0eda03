"""``fieldelm.connect``: a device as a Python program uses it."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Protocol

import msgspec

from edge.client import LocalDevice
from edge.engine.results import Result
from edge.service import protocol
from edge.service.protocol import Reply, Request
from export.remote.ssh import RemoteDevice
from firmware_bridge.errors import DeviceUnreachableError, UsageError


class Target(Protocol):
    """A device on this machine or on another."""

    def ask(self, request: Request) -> Iterator[Reply]: ...


class Connection:
    """Each method does what the command of its name does, and returns what ``--json`` prints."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def status(self) -> Reply:
        """The model, the lessons and the health of each sensor."""
        return self._call(protocol.Status)

    def watch(self, seconds: float | None = None) -> Iterator[Result]:
        """The results from this call on, for ``seconds`` or for ever, after what is under way."""
        lines = self._target.ask(protocol.Watch())
        next(lines)  # a heartbeat, once the device is reached
        return _results(lines, time.monotonic() + (math.inf if seconds is None else seconds))

    def teach(
        self,
        label: str,
        *,
        new: bool = False,
        last: float | None = None,
        next: float | None = None,
        span: tuple[float, float] | None = None,
        clip: str | None = None,
    ) -> Reply:
        """Label the ``last`` or ``next`` seconds, a ``span`` of the stream, or a ``clip``."""
        if sum(source is not None for source in (last, next, clip or span)) > 1:
            raise UsageError("Give only one of last, next, span and clip.")
        fields = {"last": last, "next": next, "span": span, "clip": clip}
        return self._call(protocol.Teach, label=label, new=new, **fields)

    def lessons(self) -> list[Reply]:
        """What the device was taught, oldest first."""
        return list(self._call(protocol.Lessons)["lessons"])

    def undo(self, lesson_id: str) -> Reply:
        """Remove a lesson, as if it had never been given. The start of its id is enough."""
        return self._call(protocol.Undo, id=lesson_id)

    def history(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        types: Sequence[str] = (),
        label: str | None = None,
    ) -> Reply:
        """What happened, under ``entries``, with its ``counts`` by class and day."""
        from edge.history.listing import gathered

        request = _request(
            protocol.History,
            since=since and since.timestamp(),
            until=until and until.timestamp(),
            types=[types] if isinstance(types, str) else list(types),
            label=label,
        )
        return gathered(self._target.ask(request))

    def review(self) -> Reply:
        """The ``clips`` that the device was unsure of, most useful first."""
        return self._call(protocol.Review)

    def _call(self, kind: type[Request], **fields: Any) -> Reply:
        return protocol.last(self._target.ask(_request(kind, **fields)))


def connect(state: str | os.PathLike[str] | None = None, device: str | None = None) -> Connection:
    """Reach a device: the one in a ``state`` folder, or by SSH the one at ``[USER@]HOST``."""
    return Connection(find_target(None if state is None else os.fspath(state), device))


def find_target(state: str | None, device: str | None) -> Target:
    return LocalDevice.at(state) if device is None else RemoteDevice(device, state)


def _request(kind: type[Request], **fields: Any) -> Request:
    try:
        return msgspec.convert(fields, kind)
    except msgspec.ValidationError as error:
        raise UsageError(f"{error}. Correct that argument.") from error


def _results(lines: Iterator[Reply], end: float) -> Iterator[Result]:
    try:
        for line in lines:
            if time.monotonic() > end:
                return
            if line["type"] != "heartbeat":
                yield msgspec.convert(line, Result)
    except DeviceUnreachableError as error:
        raise DeviceUnreachableError(
            "The service stopped, or the connection to it was cut. See 'fieldelm status'."
        ) from error
