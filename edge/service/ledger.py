"""What the service carries from one run to the next, beside its messages: the machine's totals."""

import logging
import threading
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from edge.device.folder import write_shared
from edge.engine.engine import Engine
from edge.engine.results import Condition
from edge.service.clock import Clock
from edge.service.feed import FAREWELL_S, supervised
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


def restore_ledger(folder: Path, backed_up: Ledger) -> None:
    """Take a backup's totals, if they are the larger."""
    if backed_up.running_s > (own := read_ledger(folder)).running_s:
        write_ledger(folder, replace(own, running_s=backed_up.running_s, starts=backed_up.starts))


class LedgerKeeper:
    """Hands the ledger to an engine, and stores it now and then, on a thread of its own."""

    def __init__(self, folder: Path, engine: Engine) -> None:
        self._folder, self._engine = folder, engine
        self._before = self._saved = kept = read_ledger(folder)
        engine.pauses_s, engine.rooms = kept.pauses_s, kept.rooms
        self.clock, self.is_seen = Clock(kept.booted), kept.is_seen
        self.condition = engine.condition()  # of this run, which the service keeps current
        self._wake, self._stop = threading.Event(), threading.Event()
        self._thread = supervised("ledger", self._keep_saving, self._stop)

    def total(self) -> Condition:
        """Give the condition, with the running time and the starts of all runs."""
        now, before = self.condition, self._before
        running_s = round(before.running_s + now.running_s, 1)
        return replace(now, running_s=running_s, starts=before.starts + now.starts)

    def mark_seen(self, is_seen: bool) -> None:
        """Note whether the owner has seen the alarm. Safe from any thread."""
        if is_seen != self.is_seen:
            self.is_seen = is_seen
            self._wake.set()

    def close(self) -> None:
        """Store the ledger for the last time."""
        self._stop.set()
        self._wake.set()
        self._thread.join(FAREWELL_S)

    def _keep_saving(self) -> None:
        wait_s, is_last = SAVE_EVERY_S, False
        while not is_last:
            self._wake.wait(wait_s)
            self._wake.clear()
            is_last = self._stop.is_set()
            try:
                self._save()
                wait_s = SAVE_EVERY_S
            except OSError:  # the card is full or read-only, which the status says
                wait_s = RETRY_S

    def _save(self) -> None:
        if (stored := read_ledger(self._folder)).running_s > self._saved.running_s:
            self._before = self._saved = stored  # a backup was restored
        total = self.total()
        ledger = Ledger(
            running_s=total.running_s,
            starts=total.starts,
            is_seen=self.is_seen,
            booted=self.clock.booted,
            pauses_s=self._engine.pauses_s,
            rooms=self._engine.rooms,
        )
        if ledger != self._saved:
            write_ledger(self._folder, ledger)
            self._saved = ledger
