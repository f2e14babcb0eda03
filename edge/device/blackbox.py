"""Tells, after the process has died, why, and whether the model killed it.

The file begins with a mark. That names the model while its graph runs, says so when it is done, and
ends in a star while a service runs. After the mark come the last words: faulthandler's at a fatal
signal, the service's at an error, and systemd's. So a power cut is seldom blamed on a model.
"""

import faulthandler
import os
import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from edge.device.folder import shared_file, write_shared

FILE_NAME = "blackbox"
MARK_BYTES = 32
CRASH_FILE = "last-crash.txt"
_RECORD = re.compile(r"(\w+) (load|run|done)[ *]+(?:Fatal Python error: (.+))?")
_NO_WORDS = "It was killed, or the power was cut."


class LastRun(NamedTuple):
    """What the last process was doing with a model when it ended."""

    model_id: str
    doing: str  # "load" or "run" if the process died at it, or else "done"
    signal: str | None  # None if the process was killed outright


class Crash(NamedTuple):
    """A service's end that nobody asked for."""

    cause: str
    date: float
    path: Path  # of the whole report


def last_crash(folder: Path, is_running: bool) -> Crash | None:
    """Find the latest crash. A Pi keeps its journal in memory, so this may be its only trace."""
    with suppress(OSError):
        words = None if is_running else _last_words((path := folder / FILE_NAME).read_bytes())
        first, *rest = (words or (path := folder / CRASH_FILE).read_text()).splitlines() or [""]
        verdicts = [line for line in rest if line.startswith("systemd:")]
        return Crash("; ".join([first, *verdicts[-1:]]), path.stat().st_mtime, path)
    return None


def _last_words(content: bytes) -> str | None:
    was_serving = content[:MARK_BYTES].endswith(b"*")
    words = content[MARK_BYTES:].decode(errors="replace").strip()
    return words or (_NO_WORDS if was_serving else None)


class Blackbox:
    """The open file. It starts empty, once the last process's words have been put aside."""

    def __init__(self, folder: Path) -> None:
        try:
            self._file = shared_file(folder, FILE_NAME).open("r+b", buffering=0)
        except OSError:  # a full or read-only card
            self._file = Path(os.devnull).open("r+b", buffering=0)  # noqa: SIM115
        content, self._is_serving = self._file.read(50_000), False
        found = _RECORD.match(content.decode(errors="replace"))
        self.last_run = LastRun(*found.groups()) if found else None
        self._mark("")
        with suppress(OSError):
            self._file.truncate(MARK_BYTES)
            if words := _last_words(content):
                write_shared(folder / CRASH_FILE, [words.encode()])

    @contextmanager
    def recording_fatal_signals(self) -> Iterator[None]:
        """Record a service's crash. This takes over the process's one fault handler."""
        faulthandler.enable(self._file)
        self._is_serving = True
        self._mark("")
        try:
            yield
        finally:
            faulthandler.disable()
            self._is_serving = False
            self._mark(self._marked)

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        """Record the error that ends the block, if one does."""
        try:
            yield
        except Exception as error:
            with suppress(OSError):
                self._file.write(
                    f"{type(error).__name__}: {error}\n{traceback.format_exc()}".encode()
                )
            raise

    @contextmanager
    def watching(self, model_id: str, loading: bool = False) -> Iterator[None]:
        """Name the model for as long as its graph is at work."""
        self._mark(f"{model_id} {'load' if loading else 'run'}")
        try:
            yield
        finally:
            self._mark("" if loading else f"{model_id} done")

    def close(self) -> None:
        """Close the file."""
        self._file.close()

    def _mark(self, text: str) -> None:
        self._marked = text
        with suppress(OSError):  # a full disk must not stop the stream
            self._file.seek(0)
            self._file.write(
                (text.ljust(MARK_BYTES - 1) + ("*" if self._is_serving else " ")).encode()
            )
