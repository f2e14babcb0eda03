"""Durable changes to the system that are taken back, last first, if the install fails."""

import shutil
from contextlib import ExitStack
from pathlib import Path

from edge.files import sync_folder, write_atomically


def write_file(undo: ExitStack, path: Path, data: bytes, group: str | None = None) -> None:
    """With a ``group``, nobody outside it can read the file."""
    before = path.read_bytes() if path.exists() else None
    _put_file(path, data, group)
    undo.callback(_put_file, path, before, group)


def point_link(undo: ExitStack, link: Path, target: Path) -> None:
    before = link.readlink() if link.is_symlink() else None
    _put_link(link, target)
    undo.callback(_put_link, link, before)


def _put_file(path: Path, data: bytes | None, group: str | None) -> None:
    if data is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if group:  # through the folder, so that the file has its group from the first byte
        shutil.chown(path.parent, group=group)
        path.parent.chmod(0o2755)
    write_atomically(path, data, mode=0o640 if group else 0o644)


def _put_link(link: Path, target: Path | None) -> None:
    if target is None:
        link.unlink()
        return
    link.parent.mkdir(exist_ok=True)
    draft = link.with_name(f".{link.name}.new")
    draft.unlink(missing_ok=True)
    draft.symlink_to(target)
    draft.replace(link)
    sync_folder(link.parent)
