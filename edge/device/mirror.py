"""Files that never change, each kept twice, with its checksum in its name."""

import itertools
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from edge.device.folder import write_shared

COPIES = ("copy1", "copy2")
MOST_PATCHES = 8  # places in which two damaged copies differ; every mix of them is tried
_NAME = re.compile(r"([a-z]+)-(\d+)-([0-9a-f]{8})")
_PIECE = 1 << 20


class Mirror:
    """Reading mends a damaged copy from the other, if the folder can be written."""

    def __init__(self, folder: Path) -> None:
        self._folders = [folder / name for name in COPIES]
        self.damaged: set[str] = set()  # the files of which a copy was found wrong or missing

    def names(self, kind: str) -> list[str]:
        """The files of one kind, such as ``index``, by their numbers."""
        found = filter(None, (_NAME.fullmatch(path.name) for path in self._all_paths()))
        return sorted({match[0] for match in found if match[1] == kind}, key=number_of)

    def write(self, kind: str, number: int, pieces: Sequence[bytes]) -> str:
        """Store a file, synced, and give its name. One that fails leaves no new copy."""
        checksum = 0
        for piece in pieces:
            checksum = zlib.crc32(piece, checksum)
        name = f"{kind}-{number:06}-{checksum:08x}"
        new = [path for path in self._paths(name) if not path.exists()]
        try:
            for path in self._paths(name):
                write_shared(path, pieces)
        except OSError:
            for path in new:
                with suppress(OSError):
                    path.unlink()
            raise
        return name

    def read(self, name: str) -> bytes | None:
        """A file's content, or None if it is beyond repair."""
        for path in self._paths(name):
            if zlib.crc32(content := _content(path)) == _checksum_of(name):
                return content
            self.damaged.add(name)
        return next(
            (x for x in _mixes(*self.remains(name)) if zlib.crc32(x) == _checksum_of(name)), None
        )

    def check(self, name: str) -> bool:
        """Read both copies, and mend them. False if the file is beyond repair."""
        bad = [path for path in self._paths(name) if _checksum(path) != _checksum_of(name)]
        if not bad:
            return True
        self.damaged.add(name)
        content = self.read(name)
        for path in bad if content else ():
            with suppress(OSError):
                write_shared(path, [content or b""])
        return content is not None

    def remains(self, name: str) -> list[bytes]:
        """Whatever each copy holds."""
        return [_content(path) for path in self._paths(name)]

    def keep_only(self, names: set[str]) -> None:
        """Delete every other file. Old indexes go last, as they mark a change as unfinished."""
        for path in sorted(self._all_paths(), key=lambda path: path.name.startswith("index")):
            if path.name not in names:
                with suppress(OSError):
                    path.unlink()

    def _paths(self, name: str) -> list[Path]:
        return [folder / name for folder in self._folders]

    def _all_paths(self) -> Iterator[Path]:
        for folder in self._folders:
            try:
                yield from folder.iterdir()
            except PermissionError:
                raise
            except OSError:
                continue


def number_of(name: str) -> int:
    """Give the number in a file's name."""
    return int(name.split("-")[1])


def _checksum_of(name: str) -> int:
    return int(name[-8:], 16)


def _pieces(path: Path) -> Iterator[bytes]:
    """A file's bytes. A part that the card cannot read is zeros, and a missing file is empty."""
    try:
        file = path.open("rb", buffering=0)
    except PermissionError:
        raise
    except OSError:
        return
    with file:
        size = os.fstat(file.fileno()).st_size
        for start in range(0, size, _PIECE):
            try:
                file.seek(start)
                yield file.read(min(_PIECE, size - start))
            except OSError:
                yield bytes(min(_PIECE, size - start))


def _content(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b"".join(_pieces(path))


def _checksum(path: Path) -> int:
    checksum = 0
    for piece in _pieces(path):
        checksum = zlib.crc32(piece, checksum)
    return checksum


def _mixes(first: bytes, second: bytes) -> Iterator[bytes]:
    """Every way to choose between two copies, at each place where they differ."""
    if len(first) != len(second) or first == second:
        return
    differing = np.flatnonzero(np.frombuffer(first, np.uint8) != np.frombuffer(second, np.uint8))
    starts = [0, *differing[1:][np.diff(differing) > 32].tolist(), len(first)]
    if len(starts) <= MOST_PATCHES + 1:
        choices = ((first[a:b], second[a:b]) for a, b in itertools.pairwise(starts))
        yield from map(b"".join, itertools.product(*choices))
