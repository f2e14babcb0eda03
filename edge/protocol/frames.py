"""How requests and answers travel: each is a frame of a 4-byte length and MessagePack."""

import io
import logging
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edge.service.protocol import Answer, CutOffError, Envelope, Push, Reply, Request
from firmware_bridge.errors import FieldelmError, ModelRefusedError

MAX_FRAME_BYTES = 260_000_000  # the largest model file, and a little
SPOOLED_BYTES = 1 << 20  # a larger push waits in a file
_MODEL_KEY, _NO_BYTES, _MANY_BYTES = b"\xa5model", b"\xc4\x00", b"\xc6"  # in MessagePack

Stream = IO[bytes] | io.BufferedIOBase
T = TypeVar("T")
_log = logging.getLogger(__name__)


def send(stream: Stream, message: Struct) -> None:
    request = message.request if isinstance(message, Envelope) else None
    if isinstance(request, Push) and not isinstance(file := request.model, bytes):
        empty = msgspec.msgpack.encode(replace(message, request=replace(request, model=b"")))
        head, _, tail = empty.partition(_MODEL_KEY + _NO_BYTES)
        size = file.seek(0, os.SEEK_END)
        head += _MODEL_KEY + _MANY_BYTES + size.to_bytes(4)
        stream.write((len(head) + size + len(tail)).to_bytes(4) + head)
        file.seek(0)
        shutil.copyfileobj(file, stream)
        stream.write(tail)
    else:
        content = msgspec.msgpack.encode(message)
        stream.write(len(content).to_bytes(4))
        stream.write(content)
    stream.flush()


def receive(stream: Stream, kind: type[T]) -> T:
    return _decoded(_read(stream, _frame_size(stream)), kind)


def receive_request(stream: Stream) -> Envelope:
    """The next request. The model of a large push is an open file, which is gone once closed."""
    size = _frame_size(stream)
    start = _read(stream, min(size, SPOOLED_BYTES))
    at = start.find(_MODEL_KEY + _MANY_BYTES, 0, 32)
    if at < 0 or size == len(start):
        return _decoded(start + _read(stream, size - len(start)), Envelope)
    head, length = start[:at], int.from_bytes(start[at + 7 : at + 11])
    with ExitStack() as stack:
        file = stack.enter_context(_spool())
        _keep(file, start[at + 11 :])
        for done in range(len(start), size, SPOOLED_BYTES):
            _keep(file, _read(stream, min(SPOOLED_BYTES, size - done)))
        file.seek(length)
        envelope = _decoded(head + _MODEL_KEY + _NO_BYTES + file.read(SPOOLED_BYTES), Envelope)
        if not isinstance(envelope.request, Push):
            return envelope
        file.truncate(length)
        stack.pop_all()
    return replace(envelope, request=replace(envelope.request, model=file))


@contextmanager
def finishing(request: Request) -> Iterator[None]:
    """Close a push's file once the request has been answered."""
    try:
        yield
    finally:
        if isinstance(request, Push) and not isinstance(request.model, bytes):
            request.model.close()


def _spool() -> IO[bytes]:
    on_disk = Path("/var/tmp")  # /tmp may be in memory
    try:
        return tempfile.TemporaryFile(dir=on_disk if os.access(on_disk, os.W_OK) else None)
    except OSError as error:
        raise _no_room(error) from error


def _keep(file: IO[bytes], piece: bytes) -> None:
    try:
        file.write(piece)
        file.flush()
    except OSError as error:
        raise _no_room(error) from error


def _no_room(error: OSError) -> FieldelmError:
    return FieldelmError(
        f"The device cannot take the model in: {error.strerror}. Nothing was changed. Check that "
        "the disk is not full or read-only."
    )


def _frame_size(stream: Stream) -> int:
    size = int.from_bytes(_read(stream, 4))
    if size > MAX_FRAME_BYTES:
        raise ModelRefusedError(f"A message of {size / 1e6:,.0f} MB is too large for a device.")
    return size


def _decoded(content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(content, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FieldelmError(
            f"A message was not understood ({error}). Use the same fieldelm on host and device."
        ) from error


def answers_to(number: int, replies: Iterable[Reply]) -> Iterator[Answer]:
    """A request's replies as they are sent, with the ending that says how it went."""
    try:
        for reply in replies:
            yield Answer(reply, number=number)
    except FieldelmError as error:
        yield Answer.of(error, number)
    except Exception as error:
        _log.exception("A request failed.")
        yield Answer.of(FieldelmError(f"The device failed: {error!r}. See its log."), number)
    else:
        yield Answer(number=number)


def receive_replies(stream: Stream) -> Iterator[Reply]:
    while (answer := receive(stream, Answer)).reply is not None:
        yield answer.reply
    if error := answer.failure:
        raise error


def _read(stream: Stream, size: int) -> bytes:
    try:
        content = stream.read(size)
    except OSError as error:
        raise CutOffError from error
    if len(content) < size:
        raise CutOffError
    return content
