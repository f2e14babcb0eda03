"""The Unix socket in the state folder, through which commands reach the running service."""

import os
import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from edge.device.folder import is_read_only, no_permission, share, shared_mode
from edge.protocol.base import R, Request, Target, Working
from edge.protocol.frames import (
    Asked,
    answers_to,
    finishing,
    receive_answers,
    receive_request,
    replies_in,
    send,
    send_request,
)
from edge.service.feed import supervised

SOCKET_NAME = "service.sock"
LONGEST_ADDRESS = 100
MAX_CLIENTS = 32
CLIENT_TIMEOUT_S = 60.0
ANSWER_WAIT_S = 900.0  # relearning every lesson on a small Pi can take minutes


def connect(folder: Path) -> socket.socket | None:
    """A connection to the service, or None if none is running."""
    if not hasattr(socket, "AF_UNIX"):
        return None
    for is_spare in (False, True):
        client = socket.socket(socket.AF_UNIX)
        try:
            with _address(folder, is_spare) as address:
                client.connect(address)
            if not is_spare or _is_trusted(client, folder):
                return client
        except PermissionError as error:
            if not is_read_only(folder):
                client.close()
                raise no_permission(folder) from error
        except OSError:
            pass
        client.close()
    return None


def is_serving(folder: Path) -> bool:
    """Whether a service is running on a folder."""
    if connection := connect(folder):
        connection.close()
    return connection is not None


def ask(connection: socket.socket, request: Request[R]) -> Iterator[R | Working]:
    """Send one request, and give its replies."""
    connection.settimeout(ANSWER_WAIT_S)
    with connection, connection.makefile("rb") as incoming:
        with suppress(OSError), connection.makefile("wb") as outgoing:
            send_request(outgoing, Asked(request))
        yield from replies_in(receive_answers(incoming), request)


@contextmanager
def serving(folder: Path, target: Target) -> Iterator[None]:
    """Answer on the folder's socket. Hold its lock, so that any socket found is a dead one's."""
    if not hasattr(socket, "AF_UNIX"):
        yield
        return
    path, is_spare = folder / SOCKET_NAME, is_read_only(folder)
    with socket.socket(socket.AF_UNIX) as server, ExitStack() as stack:
        if not is_spare:
            path.unlink(missing_ok=True)
        with _address(folder, is_spare) as address:
            server.bind(address)
        stack.callback(_close, server, path)
        if not is_spare:
            share(path, folder)
        server.listen(MAX_CLIENTS)
        closed, guarded = threading.Event(), folder if is_spare else None
        stack.callback(closed.set)
        supervised("control", lambda: _accept(server, target, closed, guarded), closed)
        yield


def _close(server: socket.socket, path: Path) -> None:
    with suppress(OSError):
        path.unlink()
    with suppress(OSError):
        server.shutdown(socket.SHUT_RDWR)


def _is_trusted(peer: socket.socket, folder: Path) -> bool:
    """The spare address has no permissions, so each end asks who the other is."""
    import pwd

    _, user, group = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    owner = folder.stat()
    if user in (0, os.geteuid(), owner.st_uid):
        return True
    with suppress(KeyError):
        groups = os.getgrouplist(pwd.getpwuid(user).pw_name, group)
        return shared_mode(folder) > 0o600 and owner.st_gid in groups
    return False


def _accept(
    server: socket.socket, target: Target, closed: threading.Event, guarded: Path | None
) -> None:
    seats = threading.Semaphore(MAX_CLIENTS)
    while seats.acquire():
        try:
            client, _ = server.accept()
        except OSError:
            if closed.is_set():
                return
            raise
        if guarded and not _is_trusted(client, guarded):
            client.close()
            seats.release()
            continue
        threading.Thread(target=_serve, args=(client, target, seats), daemon=True).start()


def _serve(client: socket.socket, target: Target, seats: threading.Semaphore) -> None:
    client.settimeout(CLIENT_TIMEOUT_S)

    def replies() -> Iterator[object]:
        request = receive_request(stream).request
        with finishing(request):
            yield from target.ask(request)

    try:
        with suppress(OSError), client, client.makefile("rwb") as stream:
            for each in answers_to(0, replies()):
                send(stream, each)
    finally:
        seats.release()


@contextmanager
def _address(folder: Path, is_spare: bool) -> Iterator[str]:
    """An address holds about 100 bytes, so a deep folder is named through a descriptor.

    A read-only folder can hold no socket, so its spare address is in Linux's abstract namespace.
    """
    if is_spare:
        yield f"\0fieldelm {folder.stat().st_dev} {folder.stat().st_ino}"
        return
    path = folder / SOCKET_NAME
    if len(os.fsencode(path)) <= LONGEST_ADDRESS:
        yield str(path)
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET_NAME}"
    finally:
        os.close(descriptor)
