"""What every request has in common, and who answers it.

A request is a struct that names the type of its reply. It is answered by any number of those
replies, with ``Working`` among them to show that the device lives.
"""

from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from msgspec import Meta, Struct

from firmware_bridge.errors import DeviceUnreachableError

LONGEST_TAKE_S = 86_400.0

Seconds = Annotated[float, Meta(gt=0, le=LONGEST_TAKE_S)]
R = TypeVar("R")


class Request(Struct, Generic[R], frozen=True, tag=str.lower, tag_field="do"):
    """Something to ask of a device, whose reply is an ``R``."""

    file_field: ClassVar[str | None] = None  # may be an open file, which is never in memory whole

    @property
    def route(self) -> type:
        """What a ``Router`` finds its handler by."""
        return type(self)

    @property
    def needs_service(self) -> bool:
        """Whether the state folder alone cannot answer it."""
        return False


class LiveRequest(Request[R], frozen=True):
    """A request that only a running service can answer."""

    @property
    def needs_service(self) -> bool:
        return True


class Working(Struct, frozen=True):
    """Tells that a request is still being answered."""

    seconds: float = 0.0  # of the samples that it waits for, if it does


class Target:
    """A device that can be asked, in this process, on this machine or on another."""

    def ask(self, request: Request[R]) -> Iterator[R | Working]:
        """Give the replies to a request as they come."""
        raise NotImplementedError

    def replies(self, request: Request[R]) -> Iterator[R]:
        """Give the replies to a request, without ``Working``."""
        return (reply for reply in self.ask(request) if not isinstance(reply, Working))

    def call(self, request: Request[R]) -> R:
        """Give the last reply to a request."""
        return deque(self.replies(request), maxlen=1).pop()


class Router(Target):
    """Hands each request to the part of the device that answers it."""

    def __init__(self) -> None:
        self._handlers: dict[type, Callable[[Any], Any]] = {}

    def add(self, route: type, handler: Callable[[Any], object]) -> None:
        """Answer a kind of request with a function that returns its reply, or yields several."""
        self._handlers[route] = handler

    def ask(self, request: Request[R]) -> Iterator[R | Working]:
        answer = self._handlers[request.route](request)
        yield from answer if isinstance(answer, Iterator) else [answer]


def not_running(folder: Path) -> DeviceUnreachableError:
    """Make the error for a request that needs a service, where none runs."""
    return DeviceUnreachableError(
        f"The service is not running on {folder}, so there is no live stream. "
        "Start it with 'fieldelm run', or give --state or --device.",
        "not_running",
    )
