"""Where the state lives, and who may work on it."""

import os
import stat
from pathlib import Path

import filelock
import platformdirs

from firmware_bridge.errors import FieldelmError

SYSTEM_STATE = Path("/var/lib/fieldelm")


class StateBusyError(FieldelmError):
    """Another process holds the state folder."""


def default_state() -> Path:
    if given := os.environ.get("FIELDELM_STATE"):
        return Path(given)
    return SYSTEM_STATE if SYSTEM_STATE.is_dir() else platformdirs.user_data_path("fieldelm")


def shared_mode(folder: Path) -> int:
    """A folder that its group can write shares its files with that group; no other does."""
    return 0o660 if folder.stat().st_mode & stat.S_IWGRP else 0o600


def shared_file(folder: Path, name: str) -> Path:
    """A file in the state folder, created if need be, whatever the umask."""
    path = folder / name
    try:
        path.touch(0o600, exist_ok=False)
    except FileExistsError:
        return path
    path.chmod(shared_mode(folder))
    return path


def take_lock(folder: Path, timeout_s: float) -> filelock.BaseFileLock:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / "lock", mode=shared_mode(folder), thread_local=False)
        lock.acquire(timeout=timeout_s)
    except filelock.Timeout as error:
        raise StateBusyError(
            f"Another fieldelm is using {folder}. Stop it, or give this one its own --state."
        ) from error
    except PermissionError as error:
        raise no_permission(folder) from error
    return lock


def no_permission(folder: Path) -> FieldelmError:
    return FieldelmError(
        f"You may not use the state folder {folder}. Join the group that owns it "
        "(sudo usermod -aG fieldelm $USER) and log in again, or choose another --state."
    )
