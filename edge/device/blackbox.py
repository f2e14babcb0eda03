"""Tells, after the process has died, whether the model killed it.

The file names the model while its graph runs, and is blank otherwise; faulthandler writes after
that if there is a fatal signal. So a power cut or a plain kill is seldom blamed on a model.
"""

import faulthandler
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from edge.device.folder import shared_file

FILE_NAME = "blackbox"
MARK_BYTES = 32


class Death(NamedTuple):
    model_id: str
    while_loading: bool
    signal: str | None  # None if the process was killed outright


class Blackbox:
    def __init__(self, folder: Path) -> None:
        self._file = shared_file(folder, FILE_NAME).open("r+b", buffering=0)
        mark, report = self._file.read(MARK_BYTES).split(), self._file.read(200)
        signal = report.decode(errors="replace").partition("\n")[0].rpartition(": ")[2]
        self.last_death = None
        if len(mark) == 2:
            self.last_death = Death(
                mark[0].decode(errors="replace"), mark[1] == b"load", signal or None
            )
        self._mark("")
        self._file.truncate(MARK_BYTES)

    @contextmanager
    def recording_fatal_signals(self) -> Iterator[None]:
        """This takes over the process's one fault handler, so only the service asks for it."""
        faulthandler.enable(self._file)
        try:
            yield
        finally:
            faulthandler.disable()

    @contextmanager
    def watching(self, model_id: str, loading: bool = False) -> Iterator[None]:
        self._mark(f"{model_id} {'load' if loading else 'run'}")
        try:
            yield
        finally:
            self._mark("")

    def close(self) -> None:
        self._file.close()

    def _mark(self, text: str) -> None:
        with suppress(OSError):  # a full disk must not stop the stream
            self._file.seek(0)
            self._file.write(text.ljust(MARK_BYTES).encode())
