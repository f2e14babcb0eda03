"""Answers what is asked about the history and the clips, with or without a running service."""

import io
import shutil
import tempfile
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import cast

import msgspec
from msgspec.structs import replace

from edge.device.device import Device
from edge.files import scratch_folder
from edge.history.clips import ClipStore
from edge.history.entries import find_entries
from edge.history.log import Log
from edge.history.questions import Questions
from edge.protocol import history
from edge.protocol.base import Router
from edge.protocol.frames import PIECE_BYTES
from edge.protocol.history import Entries, Erased, HistoryFile, HistoryPiece, HistoryStatus
from edge.protocol.lessons import FromClip
from edge.service.ledger import read_ledger, restore_ledger, write_ledger
from firmware_bridge.errors import FieldelmError

LOSS_FACT, LOSS_SHOWN_S = "history_loss", 30 * 86_400.0


class Archive:
    """A device's log and clips."""

    def __init__(self, device: Device) -> None:
        self._device, self._log = device, Log(device.folder, self._note_loss)
        self._clips = ClipStore(device.folder, self._note_loss)
        self._questions = Questions(device, self._clips, self._log)
        self._problems: dict[str, str] = {}  # why a part is not being kept

    def close(self) -> None:
        """Close the files."""
        self._log.close()
        self._clips.close()

    def add_handlers(self, router: Router) -> None:
        """Have a router send the history's requests here."""
        add, questions = router.add, self._questions
        add(history.History, self._history)
        add(history.Review, lambda x: replace(questions.review(x), problem=self.status().problem))
        add(history.GetClip, questions.clip)
        add(FromClip, questions.teach)
        add(history.Dismiss, questions.dismiss)
        add(history.KeepClips, questions.keep)
        add(history.Erase, self._erase)
        add(history.CopyHistory, self._copy)
        add(history.RestoreHistory, self._restore)

    def status(self) -> HistoryStatus:
        """Give the history's part of the status."""
        date, message = msgspec.json.decode(self._device.fact(LOSS_FACT) or "[0, null]")
        loss = message if time.time() - date < LOSS_SHOWN_S else None
        problem = next(iter(self._problems.copy().values()), None)
        return HistoryStatus(self._questions.is_keeping, problem, loss)

    def _note_loss(self, message: str) -> None:
        if message != self.status().loss:
            fact = msgspec.json.encode([time.time(), message]).decode()
            with suppress(FieldelmError):  # on a card that cannot be written
                self._device.set_fact(LOSS_FACT, fact)

    def _history(
        self, request: history.History, under_way: Collection[int] = ()
    ) -> Iterator[Entries]:
        for part in find_entries(self._log, request, under_way):
            status = self.status()
            yield replace(part, problem=status.problem, loss=status.loss)

    def _erase(self, request: history.Erase) -> Erased:
        self._questions.erase()
        if request.log:
            self._log.erase()
        return Erased(["clips", "log"] if request.log else ["clips"])

    def _copy(self, request: history.CopyHistory) -> Iterator[HistoryPiece]:
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as name:
            self._log.copy_to(folder := Path(name))
            if request.clips:
                self._clips.copy_to(folder)
            write_ledger(folder, read_ledger(self._device.folder))
            for path in folder.iterdir():
                with path.open("rb") as file:
                    while piece := file.read(PIECE_BYTES):
                        yield HistoryPiece(cast(HistoryFile, path.name), piece)

    def _restore(self, request: history.RestoreHistory) -> HistoryFile:
        given, name = request.content, request.name
        with tempfile.TemporaryDirectory(dir=scratch_folder()) as folder:
            with (path := Path(folder, name)).open("wb") as file:
                shutil.copyfileobj(io.BytesIO(given) if isinstance(given, bytes) else given, file)
            if name == "ledger.json":
                restore_ledger(self._device.folder, read_ledger(path.parent))
            else:
                (self._log if name == "log.sqlite" else self._clips).merge(path)
        return name
