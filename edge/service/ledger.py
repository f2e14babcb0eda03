"""What the service carries from one run to the next, beside its messages: the machine's totals."""

import logging
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from edge.device.folder import write_shared
from edge.engine.results import Output
from edge.service.clock import Clock
from edge.signals.room import KeptRoom
from firmware_bridge.errors import FieldelmError

FILE_NAME = "ledger.json"
VERSION = 1
SAVE_EVERY_S, RETRY_S = 600.0, 5.0
_log = logging.getLogger(__name__)


class Ledger(Struct, frozen=True, kw_only=True):
    """The content of the ledger's file."""

    version: int = VERSION
    running_s: float = 0.0
    starts: int = 0
    is_seen: bool = False  # the owner has seen the open alarm, at its level
    booted: float | None = None  # see ``Clock``
    pauses_s: dict[str, float] = {}  # see ``Engine.pauses_s``
    rooms: dict[str, KeptRoom] = {}  # see ``Engine.rooms``


def read_ledger(folder: Path) -> Ledger:
    """Read a state folder's ledger. A damaged one must not keep the device from watching."""
    try:
        ledger = msgspec.json.decode((folder / FILE_NAME).read_bytes(), type=Ledger)
    except FileNotFoundError:
        return Ledger()
    except (OSError, ValueError, msgspec.DecodeError) as error:
        _log.warning("The running hours start again, as %s is damaged: %s", FILE_NAME, error)
        return Ledger()
    if ledger.version > VERSION:
        raise FieldelmError(f"{folder} was written by a newer fieldelm. Upgrade fieldelm.")
    return ledger


def write_ledger(folder: Path, ledger: Ledger) -> None:
    """Replace a state folder's ledger."""
    write_shared(folder / FILE_NAME, [msgspec.json.encode(ledger)])


class LedgerKeeper:
    """The listener that keeps the ledger. ``totals`` gives this run's figures."""

    def __init__(self, folder: Path, totals: Callable[[], Ledger]) -> None:
        self._folder, self._totals = folder, totals
        self._before = self._saved = read_ledger(folder)
        self.clock, self.is_seen = Clock(self._before.booted), self._before.is_seen
        self._due_s = SAVE_EVERY_S

    @property
    def ledger(self) -> Ledger:
        """The ledger as it stands now."""
        run = self._totals()
        return Ledger(
            running_s=round(self._before.running_s + run.running_s, 1),
            starts=self._before.starts + run.starts,
            pauses_s=run.pauses_s,
            rooms=run.rooms,
            is_seen=self.is_seen,
            booted=self.clock.booted,
        )

    def mark_seen(self, is_seen: bool) -> None:
        """Note whether the owner has seen the alarm. Safe from any thread."""
        if is_seen != self.is_seen:
            self.is_seen, self._due_s = is_seen, -math.inf

    def hear(self, results: Sequence[Output]) -> None:
        if self.clock.elapsed() >= self._due_s:
            self.close()

    def close(self) -> None:
        self._due_s = self.clock.elapsed() + SAVE_EVERY_S
        if (stored := read_ledger(self._folder)).running_s > self._saved.running_s:
            self._before = self._saved = stored  # a backup was restored
        try:
            if (ledger := self.ledger) != self._saved:
                write_ledger(self._folder, ledger)
                self._saved = ledger
        except OSError:  # the card is full or read-only, which the status says
            self._due_s = self.clock.elapsed() + RETRY_S
