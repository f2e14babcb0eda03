"""``fieldelm.connect``: a device as a Python program uses it."""

import math
import os
import time
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from edge.client import LocalDevice
from edge.engine.results import Result
from edge.protocol.base import R, Request, Target, Working
from edge.protocol.history import History, Review
from edge.protocol.lessons import Lessons, Push, RenameClass, Teach, Undo, source_of
from edge.protocol.live import Status, Watch
from export.remote.ssh import RemoteDevice
from firmware_bridge.errors import DeviceUnreachableError, UsageError

Json = dict[str, Any]


class Connection:
    """Each method does what the command of its name does, and returns what ``--json`` prints."""

    def __init__(self, target: Target) -> None:
        self._target = target

    def status(self) -> Json:
        """The model, the lessons and the health of each sensor."""
        return self._call(Status())

    def watch(self, seconds: float | None = None) -> Iterator[Result]:
        """The results from this call on, for ``seconds`` or for ever, after what is under way."""
        lines = self._target.ask(Watch())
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
        lesson: str | None = None,
    ) -> Json:
        """Label the ``last`` or ``next`` seconds, a ``span``, a ``clip``, or a ``lesson`` anew."""
        return self._call(Teach(label, source_of(last, next, span, clip, lesson), new))

    def lessons(self) -> list[Json]:
        """What the device was taught, oldest first."""
        return list(self._call(Lessons())["lessons"])

    def undo(self, lesson_id: str) -> Json:
        """Take back a lesson, a rename or a relabel. The start of its id is enough."""
        return self._call(Undo(lesson_id))

    def rename(self, old: str, new: str) -> Json:
        """Give a class a new name, or merge it into the class that has that name."""
        return self._call(RenameClass(old, new))

    def pull(
        self, out: str | os.PathLike[str], *, clips: bool = False, secrets: bool = False
    ) -> Json:
        """Back the device up in a folder."""
        from export.remote.backup import pull

        return _as_json(pull(self._target, Path(out), clips, secrets))

    def push(self, model: str | os.PathLike[str], *, force: bool = False) -> Json:
        """Make a model file the active model. The device keeps its lessons."""
        from edge.model.archive import name_and_date

        with Path(model).open("rb") as file:
            return _as_json(self._target.call(Push(file, force, *name_and_date(Path(model)))))

    def history(
        self,
        *,
        since: datetime | None = None,
        until: datetime | None = None,
        types: Sequence[str] = (),
        label: str | None = None,
    ) -> Json:
        """What happened, under ``entries``, with its ``counts`` by class and day."""
        from edge.history.listing import gathered

        wanted: Any = (types,) if isinstance(types, str) else tuple(types)
        start, end = (x.timestamp() if x else None for x in (since, until))
        parts = self._target.replies(_checked(History(start, end, wanted, label)))
        return dict(msgspec.to_builtins(gathered(parts)))

    def review(self) -> Json:
        """The ``clips`` that the device was unsure of, most useful first."""
        return self._call(Review())

    def _call(self, request: Request[Any]) -> Json:
        return _as_json(self._target.call(_checked(request)))


def connect(state: str | os.PathLike[str] | None = None, device: str | None = None) -> Connection:
    """Reach a device: the one in a ``state`` folder, or by SSH the one at ``[USER@]HOST``."""
    return Connection(find_target(None if state is None else os.fspath(state), device))


def find_target(state: str | None, device: str | None) -> Target:
    """Give the device that --state and --device name."""
    return LocalDevice.at(state) if device is None else RemoteDevice(device, state)


def _as_json(reply: object) -> Json:
    return dict(msgspec.json.decode(msgspec.json.encode(reply)))


def _checked(request: Request[R]) -> Request[R]:
    """A program's arguments may be of any type, so they are checked as a device would."""
    try:
        return msgspec.convert(msgspec.to_builtins(request), type(request))
    except (msgspec.ValidationError, TypeError) as error:
        raise UsageError(f"{error}. Correct that argument.") from error


def _results(lines: Iterator[Result | Working], end: float) -> Iterator[Result]:
    try:
        for line in lines:
            if time.monotonic() > end:
                return
            if not isinstance(line, Working):
                yield line
    except DeviceUnreachableError as error:
        raise DeviceUnreachableError(
            "The service stopped, or the connection to it was cut. See 'fieldelm status'."
        ) from error
