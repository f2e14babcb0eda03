"""Prepares a copy of the state with a new runtime, and swaps it in."""

import ctypes
import fcntl
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from edge.files import sync_folder
from export.flash.installer.layout import ACCOUNT, BACKUP_FOLDER, COMMAND, MODEL_NAME, STATE
from export.flash.installer.system import run
from firmware_bridge.errors import FieldelmError

LOCK_WAIT_S = 60
_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


def spare_state() -> Path:
    """Beside the real folder, also where the state is a link to another disk."""
    state = STATE.resolve()
    return state.with_name(f"{state.name}.spare")


def discard_spare_state() -> None:
    """Delete the copy of the state that is not in use."""
    shutil.rmtree(spare_state(), ignore_errors=True)


def state_bytes() -> int:
    """The size of all the state's files."""
    return sum(path.lstat().st_size for path in STATE.rglob("*"))


@contextmanager
def state_locked() -> Iterator[None]:
    """Keep commands out, or a lesson taught after the copy would be lost in the swap."""
    descriptor = os.open(STATE / "lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW)
    with os.fdopen(descriptor):
        os.fchmod(descriptor, 0o660)
        _wait_for_lock(descriptor)
        yield


def _wait_for_lock(descriptor: int) -> None:
    for _ in range(LOCK_WAIT_S):
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(1)
    raise FieldelmError(f"Another fieldelm command is using {STATE}. Stop it, and flash again.")


def prepare_spare_state(command: Path, payload: Path) -> None:
    """Copy the state. The new runtime's ``command`` migrates it, and adds a backup and a model."""
    discard_spare_state()
    run("copy the state", "cp", "--archive", STATE.resolve(), spare_state())
    _migrate(command)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as readable:
        for verb, name in (("restore", BACKUP_FOLDER), ("push", MODEL_NAME)):
            if (payload / name).exists():
                run(f"copy {name}", "cp", "--recursive", payload / name, readable)
                run(f"hand over {name}", "chown", "--recursive", ACCOUNT, readable)
                arguments = verb, Path(readable, name), "--state", spare_state()
                run(f"{verb} {name}", command, *arguments, as_service=True)
    # The unit opens it once the service is up. Until then, going back must lose no lesson.
    spare_state().chmod(spare_state().stat().st_mode & ~stat.S_IXGRP)


def _migrate(command: Path) -> None:
    try:
        before = _holdings(COMMAND)
    except FieldelmError:  # no earlier runtime, or a broken one that this install is to mend
        before = None
    after = _holdings(command)
    if before not in (None, after):
        raise FieldelmError(
            f"The new runtime does not read the store as the old one does ({after}, not "
            f"{before}), so the old one stays. Please report this."
        )


def _holdings(command: Path) -> str:
    """Opening a store migrates it."""
    arguments = "status", "--json", "--state", spare_state()
    status = json.loads(run("migrate the store", command, *arguments, as_service=True))
    return f"model {status['model']} with {status['lessons']} lessons"


def swap_states() -> None:
    """Exchange the two folders in one step, so that a power cut finds one or the other."""
    state = STATE.resolve()
    rename = ctypes.CDLL(None, use_errno=True).renameat2
    if rename(_AT_FDCWD, bytes(state), _AT_FDCWD, bytes(spare_state()), _RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(state))
    sync_folder(state.parent)
