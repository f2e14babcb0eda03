"""The sensor's end of a port that has no hardware behind it."""

import re
import select
import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from firmware_bridge.errors import UsageError

_SOCKET_SETTLE_S = 0.3


class VirtualPort(ABC):
    """Something that a reader can open as it would a serial port."""

    address: str  # what a reader opens: the PORT of NAME=PORT

    @abstractmethod
    def has_reader(self) -> bool:
        """True once a reader has opened it, and has finished discarding old input."""

    @abstractmethod
    def write(self, data: bytes, timeout_s: float) -> int:
        """How many of the bytes it took within the time."""

    @abstractmethod
    def is_drained(self) -> bool:
        """True if closing it now would lose nothing."""

    @abstractmethod
    def close(self) -> None:
        """Unplug it."""

    def mark(self, is_replay: bool) -> None:  # noqa: B027
        """Tell the reader, if this kind of port can, that samples do not come in real time."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def open_virtual_port(link: Path | None = None) -> VirtualPort:
    """A pseudo-terminal, behind the symlink ``link`` if one is given.

    It is a loopback socket on Windows, and on other systems than Linux unless ``link`` is given.
    """
    if sys.platform != "win32" and (link or sys.platform == "linux"):
        from firmware_bridge.simulator.terminal import TerminalPort

        return TerminalPort(link)
    return SocketPort()


class SocketPort(VirtualPort):
    """A loopback socket, which pyserial opens by its URL."""

    def __init__(self) -> None:
        self._server = socket.create_server(("127.0.0.1", 0))
        self.address = f"socket://127.0.0.1:{self._server.getsockname()[1]}"
        self._reader: socket.socket | None = None
        self._ready_at = 0.0

    def has_reader(self) -> bool:
        if self._reader and _is_readable(self._reader):
            self._discard_input(self._reader)
        if not self._reader and _is_readable(self._server):
            self._reader, _ = self._server.accept()
            self._reader.setblocking(False)
            self._reader.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._ready_at = time.monotonic() + _SOCKET_SETTLE_S
        return self._reader is not None and time.monotonic() >= self._ready_at

    def write(self, data: bytes, timeout_s: float) -> int:
        if not self._reader or not select.select([], [self._reader], [], timeout_s)[1]:
            return 0
        try:
            return self._reader.send(data)
        except (BlockingIOError, ConnectionError):
            return 0

    def is_drained(self) -> bool:
        return True  # TCP delivers what was sent before it reports the close

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None
        self._server.close()

    def _discard_input(self, reader: socket.socket) -> None:
        try:
            has_left = not reader.recv(4096)
        except ConnectionError:
            has_left = True
        if has_left:
            reader.close()
            self._reader = None


def _is_readable(endpoint: socket.socket) -> bool:
    return bool(select.select([endpoint], [], [], 0)[0])


def plan_links(
    links: Sequence[str], sensors: Sequence[str], file: Path, shares_port: bool
) -> dict[str, Path]:
    """A lone unnamed link takes every sensor if it can, and else the one in the file's name."""
    named = [re.fullmatch(r"(\w[\w.-]*)=(.+)", link) for link in links]
    if named == [None]:
        chosen = [name for name in sensors if file.stem.lower().endswith(f".{name.lower()}")]
        chosen = list(sensors) if shares_port or len(sensors) == 1 else chosen
        plan = dict.fromkeys(chosen, Path(links[0]))
    else:
        plan = {match[1]: Path(match[2]) for match in named if match and match[1] in sensors}
    if len(plan) < len(links):
        example = " ".join(f"--link {name}=/tmp/{name}" for name in sensors)
        raise UsageError(f"{file} has {' and '.join(sensors)}. Link them by name: {example}")
    if not shares_port and len(set(plan.values())) < len(plan):
        raise UsageError("Only --format framed puts two sensors on one port. Give each its own.")
    return plan


@contextmanager
def linked_ports(plan: Mapping[str, Path]) -> Iterator[dict[str, VirtualPort]]:
    """Open a port at each path of the plan, and give them by sensor."""
    with ExitStack() as stack:
        paths = dict.fromkeys(plan.values())
        ports = {path: stack.enter_context(open_virtual_port(path.expanduser())) for path in paths}
        yield {name: ports[path] for name, path in plan.items()}
