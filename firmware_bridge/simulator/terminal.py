"""A virtual port that is a pseudo-terminal. POSIX only."""

import fcntl
import math
import os
import select
import struct
import termios
import time
import tty
from contextlib import suppress
from pathlib import Path

from firmware_bridge.errors import FieldelmError
from firmware_bridge.simulator.virtual_port import VirtualPort
from firmware_bridge.sources.port import PSEUDO_TERMINALS, REPLAY_SIZE

# pyserial discards waiting input just after it opens a port, and programs often do so again.
# Packet mode shows us each flush. A reader that never flushes, such as cat, is given longer.
_AFTER_FLUSH_S = 0.1
_AFTER_OPEN_S = 1.0


class TerminalPort(VirtualPort):
    """A pseudo-terminal, behind a symbolic link if one is given."""

    def __init__(self, link: Path | None) -> None:
        if link:
            _clear_stale(link)  # first, as the new terminal may get the stale link's number
        self._master, reader_end = os.openpty()
        self._device = os.ttyname(reader_end)
        tty.setraw(reader_end)
        os.close(reader_end)  # or we would be taken for the reader
        os.set_blocking(self._master, False)
        fcntl.ioctl(self._master, termios.TIOCPKT, struct.pack("i", 1))
        self._ready_at = math.inf
        self._link = link
        self.address = str(link or self._device)
        try:
            if link:
                link.symlink_to(self._device)
        except OSError as error:
            os.close(self._master)
            raise FieldelmError(
                f"Cannot create {link}: {error.strerror}. Choose a path in a folder that you can "
                "write to, such as /tmp/accel."
            ) from error

    def has_reader(self) -> bool:
        now = time.monotonic()
        try:
            packet = os.read(self._master, 4096)
        except BlockingIOError:
            packet = b"\0"
        except OSError:
            packet = b""
        if not packet:
            self._await_reader()
        elif packet[0] & termios.TIOCPKT_FLUSHREAD and now < self._ready_at:
            self._ready_at = now + _AFTER_FLUSH_S
        else:
            self._ready_at = min(self._ready_at, now + _AFTER_OPEN_S)
        return now >= self._ready_at

    def write(self, data: bytes, timeout_s: float) -> int:
        select.select([], [self._master], [], timeout_s)
        try:
            return os.write(self._master, data)
        except OSError:  # full, or the reader has just left
            return 0

    def mark(self, is_replay: bool) -> None:
        termios.tcsetwinsize(self._master, REPLAY_SIZE if is_replay else (0, 0))

    def is_drained(self) -> bool:
        try:
            reader_end = os.open(self._device, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        except OSError:  # the reader has locked everyone else out
            return True
        try:
            return not select.select([reader_end], [], [], 0)[0]
        finally:
            os.close(reader_end)

    def close(self) -> None:
        if self._master >= 0:
            with suppress(OSError):
                if self._link and str(self._link.readlink()) == self._device:
                    self._link.unlink()
            os.close(self._master)
            self._master = -1

    def _await_reader(self) -> None:
        if self._ready_at < math.inf:  # pyserial leaves settings under which cat would see an end
            tty.setraw(self._master, termios.TCSANOW)
        self._ready_at = math.inf


def _clear_stale(link: Path) -> None:
    """A killed simulator leaves its link behind, dangling or older than the terminal it names."""
    to_terminal = link.is_symlink() and str(link.readlink()).startswith(PSEUDO_TERMINALS)
    if to_terminal and (not link.exists() or link.stat().st_ctime > link.lstat().st_ctime):
        link.unlink()
    elif os.path.lexists(link):
        raise FieldelmError(f"{link} already exists. Give --link a path that is not in use.")
