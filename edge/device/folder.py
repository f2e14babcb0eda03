"""Where the state lives, and who may work on it."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import filelock
import platformdirs

from edge.files import replacing, sync_folder
from firmware_bridge.errors import FieldelmError

SYSTEM_STATE = Path("/var/lib/fieldelm")


class StateBusyError(FieldelmError):
    """Another process holds the state folder."""


class StoreError(FieldelmError):
    """The state cannot be read or written."""


def default_state() -> Path:
    """Give the state folder that is used if none is named."""
    if given := os.environ.get("FIELDELM_STATE"):
        return Path(given)
    return SYSTEM_STATE if SYSTEM_STATE.is_dir() else platformdirs.user_data_path("fieldelm")


def shared_mode(folder: Path) -> int:
    """Give a new file's mode: only a folder that its group can write shares its files."""
    return 0o660 if folder.stat().st_mode & stat.S_IWGRP else 0o600


def share(path: Path, folder: Path) -> None:
    """Give a new file or folder the rights of the folder it is in, whatever the umask."""
    mode, owner = shared_mode(folder), folder.stat()
    entering = (mode & 0o440) >> 2 | owner.st_mode & stat.S_ISGID
    if os.name == "posix" and os.geteuid() == 0:  # or one sudo would lock the owner out
        with suppress(PermissionError):
            os.chown(path, owner.st_uid, owner.st_gid)
    path.chmod(mode | entering if path.is_dir() else mode)


def shared_file(folder: Path, name: str) -> Path:
    """A file in the state folder, created if need be."""
    with suppress(FileExistsError):
        (folder / name).touch(0o600, exist_ok=False)
        share(folder / name, folder)
    return folder / name


def write_shared(path: Path, pieces: Iterable[bytes]) -> None:
    """Replace a file in the state folder, or in a folder inside it, synced."""
    if not path.parent.exists():
        path.parent.mkdir(0o700)
        share(path.parent, path.parent.parent)
        sync_folder(path.parent.parent)
    with replacing(path, 0o600) as file:
        share(Path(file.name), path.parent)
        file.writelines(pieces)


def is_read_only(folder: Path) -> bool:
    """Whether a folder is on a card that has turned read-only, where it needs no lock."""
    return os.access(folder, os.R_OK | os.X_OK) and not os.access(folder, os.W_OK)


@contextmanager
def locked(folder: Path, timeout_s: float) -> Iterator[None]:
    """Keep other processes out of the folder, which is created if need be."""
    with nullcontext() if is_read_only(folder) else _lock(folder, timeout_s):
        yield


def _lock(folder: Path, timeout_s: float) -> AbstractContextManager[object]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(folder / "lock", mode=shared_mode(folder), thread_local=False)
        return lock.acquire(timeout=timeout_s)
    except filelock.Timeout as error:
        raise StateBusyError(
            f"Another fieldelm is using {folder}. Stop it, or give this one its own --state."
        ) from error
    except PermissionError as error:
        raise no_permission(folder) from error


def read_only_error(folder: Path) -> StoreError:
    """Make the error for a change to a folder that cannot be written."""
    return StoreError(
        f"{folder} is read-only, so nothing can be changed. A failing card turns read-only: pull "
        "the lessons, and replace the card. If it is writable again, restart the service.",
        "unwritable",
    )


def no_permission(folder: Path) -> FieldelmError:
    """Make the error for a folder that this user may not enter."""
    return FieldelmError(
        f"You may not use the state folder {folder}. Join the group that owns it "
        "(sudo usermod -aG fieldelm $USER) and log in again, or choose another --state."
    )
