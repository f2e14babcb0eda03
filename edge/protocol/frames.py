"""How requests and replies travel, over the Unix socket or through SSH.

Each message is a frame of a 4-byte length and MessagePack. A request's file follows its frame, as
plain bytes. Its replies carry its number, and so does the ending that follows them, so that several
requests can be under way on one connection.
"""

import functools
import io
import logging
import operator
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, TypeVar, get_args

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import replace

from edge.files import scratch_folder
from edge.protocol import baseline, delivery, history, lessons, live
from edge.protocol.base import R, Request, Working
from firmware_bridge.errors import (
    DeviceUnreachableError,
    FieldelmError,
    ModelRefusedError,
    UsageError,
)

VERSION = 2  # raise it whenever a request or a reply changes so that the other end would misread it
MAX_BYTES = 260_000_000  # of a frame or a file: the largest model file, and a little
PIECE_BYTES = 1 << 20  # a larger file waits on the disk

# The table of requests: each kind, and the type of its reply
REPLY_TYPES: dict[type, Any] = {
    kind: get_args(kind.__orig_bases__[0])[0]  # type: ignore[attr-defined]
    for module in (baseline, delivery, history, lessons, live)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Request) and kind.__module__ == module.__name__
}

Pipe = IO[bytes] | io.BufferedIOBase
T = TypeVar("T")
_ANY_REQUEST: Any = functools.reduce(operator.or_, REPLY_TYPES)
_ERRORS = {kind.exit_code: kind for kind in (UsageError, DeviceUnreachableError, ModelRefusedError)}
_NOTHING = Raw(b"\xc0")  # nil
_log = logging.getLogger(__name__)


class CutOffError(DeviceUnreachableError):
    """The connection ended before the answer did."""

    def __init__(self) -> None:
        super().__init__(
            "The connection to the device was cut. A change is made whole or not at all: "
            "see 'fieldelm status', and try again if need be.",
            "cut_off",
        )


class Asked(Struct, frozen=True):
    """A request, as the device gets it."""

    request: Request[Any]
    state: str | None = None  # for the relay: a state folder other than the default
    number: int = 0


class _Envelope(Struct, frozen=True):
    version: int = 1
    number: int = 0
    state: str | None = None
    body: Raw = _NOTHING
    file_bytes: int = 0


class Answer(Struct, omit_defaults=True):
    """A reply, a sign of life or, with neither, the ending."""

    version: int = 1
    number: int = 0
    reply: Raw = _NOTHING
    working: Working | None = None
    error: str | None = None
    exit_code: int = 0
    kind: str | None = None

    @classmethod
    def failed(cls, error: FieldelmError, number: int = 0) -> "Answer":
        """Make the ending of a request that failed."""
        return cls(VERSION, number, error=str(error), exit_code=error.exit_code, kind=error.kind)

    @property
    def failure(self) -> FieldelmError | None:
        """The error that it carries, if it does."""
        error = _ERRORS.get(self.exit_code, FieldelmError)
        return None if self.error is None else error(self.error, self.kind)


def send_request(pipe: Pipe, asked: Asked) -> None:
    """Write a request, and then its file."""
    request, file = asked.request, io.BytesIO()
    if field := request.file_field:
        content, request = getattr(request, field), replace(request, **{field: b""})
        file = io.BytesIO(content) if isinstance(content, bytes) else content
    body, size = Raw(msgspec.msgpack.encode(request)), file.seek(0, os.SEEK_END)
    send(pipe, _Envelope(VERSION, asked.number, asked.state, body, size))
    file.seek(0)
    shutil.copyfileobj(file, pipe)
    pipe.flush()


def receive_request(pipe: Pipe) -> Asked:
    """Read the next request. Answer it inside ``finishing``, which closes its file."""
    envelope = _receive(pipe, _Envelope)
    if envelope.version != VERSION:
        raise _mismatch(host=envelope.version, device=VERSION)
    request: Request[Any] = _decoded(envelope.body, _ANY_REQUEST)
    if request.file_field:
        request = replace(request, **{request.file_field: _spooled(pipe, envelope.file_bytes)})
    return Asked(request, envelope.state, envelope.number)


@contextmanager
def finishing(request: Request[Any]) -> Iterator[None]:
    """Close a received request's file once it has been answered."""
    with ExitStack() as stack:
        if request.file_field:
            stack.enter_context(getattr(request, request.file_field))
        yield


def answers_to(number: int, replies: Iterable[object]) -> Iterator[Answer]:
    """Give a request's replies as they are sent, with the ending that says how it went."""
    try:
        for reply in replies:
            if isinstance(reply, Working):
                yield Answer(VERSION, number, working=reply)
            else:
                yield Answer(VERSION, number, Raw(msgspec.msgpack.encode(reply)))
    except FieldelmError as error:
        yield Answer.failed(error, number)
    except Exception as error:
        _log.exception("A request failed.")
        yield Answer.failed(FieldelmError(f"The device failed: {error!r}. See its log."), number)
    else:
        yield Answer(VERSION, number)


def receive_answers(pipe: Pipe) -> Iterator[Answer]:
    """Read answers until the connection is cut, which raises CutOffError."""
    while (answer := _receive(pipe, Answer)).version == VERSION:
        yield answer
    raise _mismatch(host=VERSION, device=answer.version)


def replies_in(answers: Iterable[Answer], request: Request[R]) -> Iterator[R | Working]:
    """Give the replies that one request's answers hold, and raise the error that ends them."""
    for answer in answers:
        if error := answer.failure:
            raise error
        if answer.working:
            yield answer.working
        elif answer.reply == _NOTHING:
            return
        else:
            yield _decoded(answer.reply, REPLY_TYPES[type(request)])


def send(pipe: Pipe, message: Struct) -> None:
    """Write one frame."""
    content = msgspec.msgpack.encode(message)
    pipe.write(len(content).to_bytes(4))
    pipe.write(content)
    pipe.flush()


def _mismatch(host: int, device: int) -> FieldelmError:
    if device < host:
        return FieldelmError(
            "The device runs an older fieldelm than this computer. Upgrade it with 'fieldelm flash "
            "HOST', which keeps its lessons. If it is this computer, restart its service.",
            "old_device",
        )
    return FieldelmError(
        "The device runs a newer fieldelm than this computer. Upgrade fieldelm here.", "old_host"
    )


def _receive(pipe: Pipe, kind: type[T]) -> T:
    return _decoded(_read(pipe, _checked_size(int.from_bytes(_read(pipe, 4)))), kind)


def _spooled(pipe: Pipe, size: int) -> IO[bytes]:
    with ExitStack() as stack:
        file = stack.enter_context(tempfile.SpooledTemporaryFile(PIECE_BYTES, dir=scratch_folder()))
        try:
            for done in range(0, _checked_size(size), PIECE_BYTES):
                file.write(_read(pipe, min(PIECE_BYTES, size - done)))
            file.seek(0)
        except OSError as error:
            raise FieldelmError(
                f"The device cannot take the file in: {error.strerror}. Nothing was changed. Check "
                "that the disk is not full or read-only."
            ) from error
        stack.pop_all()
    return file


def _checked_size(size: int) -> int:
    if size > MAX_BYTES:
        raise ModelRefusedError(f"A message of {size / 1e6:,.0f} MB is too large for a device.")
    return size


def _decoded(content: bytes | Raw, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(content, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FieldelmError(
            f"A message was not understood ({error}). Use the same fieldelm on host and device."
        ) from error


def _read(pipe: Pipe, size: int) -> bytes:
    try:
        content = pipe.read(size)
    except OSError as error:
        raise CutOffError from error
    if len(content) < size:
        raise CutOffError
    return content
