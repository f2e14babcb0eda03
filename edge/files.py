"""Writing a file so that a power cut leaves the old one or the new one, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


def write_atomically(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Replace ``path`` with ``data``. ``mode`` holds from the first byte, less the umask."""
    with replacing(path, mode) as file:
        file.write(data)


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Give a file to write piece by piece, which replaces ``path`` if the block ends well."""
    draft = path.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error  # not the draft's name
    finally:
        if draft.exists():
            draft.unlink()
    sync_folder(path.parent)


def scratch_folder() -> str | None:
    """Give the folder for large temporary files, or None for the default. /tmp may be in memory."""
    return "/var/tmp" if os.access("/var/tmp", os.W_OK) else None


def sync_folder(folder: Path) -> None:
    """Make the folder's list of names durable. Windows cannot open a folder to do so."""
    if os.name != "posix":
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
