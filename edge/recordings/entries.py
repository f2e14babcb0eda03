"""The files under a path, with each zip opened as if it were a folder."""

import io
import math
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from firmware_bridge.errors import FieldelmError

MAX_FILES = 200_000
MAX_FILE_BYTES = 512_000_000
MAX_UNPACKED_BYTES = 2_000_000_000  # of all the zips under one path
MAX_ZIP_DEPTH = 2
# Deflate cannot pass about 1,000. Sensor data, even a still scene, stays far below this.
MAX_ZIP_RATIO = 400
_ANY_RATIO_BYTES = 32_000_000

_STRAY = re.compile(
    r"\..*|~\$.*|.*~|__macosx|__pycache__|thumbs\.db|desktop\.ini|\$recycle\.bin|lost\+found"
    r"|system volume information|icon\r",
    re.IGNORECASE,
)
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # the first that fits wins
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_DAMAGED_ZIP = "the zip is damaged or encrypted", "Download it again, or unpack it first."

Address = tuple[str, ...]  # folders, and maybe a file's name


@dataclass(frozen=True)
class FoundFile:
    """A file on a disk or in a zip."""

    folder: Address  # from the named folder down, or the folder of the named file
    name: str
    path: str  # as messages show it
    read: Callable[[], bytes]

    @property
    def stem(self) -> str:
        """The name without its ending, which has a letter: the 15 of 08.10.15 is none."""
        return re.sub(r"(?<=.)\.\d*[^\W\d]\w*$", "", self.name)

    @property
    def suffix(self) -> str:
        """The name's ending, in lower case and with its dot."""
        return self.name[len(self.stem) :].lower()

    def text(self) -> str:
        """The contents, decoded."""
        # No threshold, as a board's boot noise looks like no text. Latin-1 takes any byte of it.
        found = from_bytes(
            self.read(), threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
        )
        return str(min(found, key=lambda match: _ENCODINGS.index(match.encoding)))


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Put a file's name before whatever is wrong with it."""
    try:
        yield
    except FieldelmError as error:
        raise type(error)(f"{path}: {error}") from error
    except MemoryError as error:
        raise FieldelmError(f"{path}: it does not fit in memory. Split it.") from error


@contextmanager
def refusing(errors: tuple[type[Exception], ...], cause: str, fix: str) -> Iterator[None]:
    """Turn what a library raises on bad bytes into a message, with its own words in brackets."""
    errors += (RecursionError,)  # of a document that nests too deep
    try:
        yield
    except errors as error:
        raise FieldelmError(f"{cause} ({error}). {fix}") from error


def entries_under(path: Path) -> list[FoundFile]:
    """What is in a folder or a zip, in order, without the litter of operating systems."""
    unpacked = 0

    def opened(files: Iterable[FoundFile], depth: int) -> Iterator[FoundFile]:
        nonlocal unpacked
        for entry in files:
            if entry.suffix == ".zip":
                with reading(entry.path):
                    archive, unpacked = _open_zip(entry, depth, unpacked)
                yield from opened(_members(archive, entry), depth + 1)
            else:
                yield entry

    files = _walk(path, (_name_of(path),), set()) if path.is_dir() else [_on_disk(path, ())]
    if len(entries := list(islice(opened(files, 0), MAX_FILES + 1))) > MAX_FILES:
        raise FieldelmError(f"{path} holds over {MAX_FILES:,} files. Name the data's own folder.")
    return sorted(entries, key=lambda entry: (entry.folder, entry.name))


def entries_beside(path: Path) -> list[FoundFile]:
    """A file, then those that may belong with it: its pair, its sidecar and lists of labels."""
    start, folder = f"{path.name.partition('.')[0]}.", (_name_of(path.parent),)
    near = (other for other in sorted(path.parent.iterdir()) if other.name != path.name)
    others = (other for other in near if other.name.startswith(start) or other.suffix == ".labels")
    return [_on_disk(file, folder) for file in (path, *filter(Path.is_file, others))]


def _name_of(folder: Path) -> str:
    return _composed(Path(os.path.abspath(folder)).name)  # noqa: PTH100 (links keep their names)


def _composed(name: str | bytes) -> str:
    """macOS stores an accent as a character of its own."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="replace"))


def _on_disk(path: Path, folder: Address) -> FoundFile:
    def read() -> bytes:
        with path.open("rb") as file:
            _check_size(os.fstat(file.fileno()).st_size)
            data = file.read() if path.is_file() else file.read(MAX_FILE_BYTES + 1)
        _check_size(len(data))
        return data

    return FoundFile(folder, _composed(path.name), str(path), read)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise FieldelmError(f"it is over the limit of {MAX_FILE_BYTES // 10**6} MB. Split it.")


def _walk(path: Path, folder: Address, above: set[Path]) -> Iterator[FoundFile]:
    if (real := path.resolve()) in above:  # a link back up the tree
        return
    for child in path.iterdir():
        if _STRAY.fullmatch(child.name):
            continue
        if child.is_dir():
            yield from _walk(child, (*folder, _composed(child.name)), above | {real})
        elif child.is_file() or child.is_symlink():
            yield _on_disk(child, folder)


def _open_zip(entry: FoundFile, depth: int, before: int) -> tuple[zipfile.ZipFile, int]:
    """A zip, and how many bytes it and the zips ``before`` it would unpack to."""
    if depth == MAX_ZIP_DEPTH:
        raise FieldelmError(f"zips nest more than {MAX_ZIP_DEPTH} deep. Unpack them first.")
    data = entry.read()
    with refusing(_ZIP_ERRORS, *_DAMAGED_ZIP):
        archive = zipfile.ZipFile(io.BytesIO(data))
    size = sum(member.file_size for member in archive.infolist())
    if size > min(max(_ANY_RATIO_BYTES, MAX_ZIP_RATIO * len(data)), MAX_UNPACKED_BYTES - before):
        raise FieldelmError(
            f"it unpacks to {size // 10**6:,} MB. The limits are {MAX_ZIP_RATIO} times a zip's "
            f"size and {MAX_UNPACKED_BYTES // 10**9} GB in all. Unpack it if you trust it."
        )
    return archive, before + size


def _members(archive: zipfile.ZipFile, entry: FoundFile) -> Iterator[FoundFile]:
    for member in archive.infolist():
        # Finder and Info-ZIP write UTF-8 names without the flag that says so.
        raw = member.filename.encode("utf-8" if member.flag_bits & 0x800 else "cp437", "replace")
        parts = [part for part in re.split(r"[/\\]", _composed(raw)) if part != "."]
        if parts and all(parts) and not any(map(_STRAY.fullmatch, parts)):
            folder, path = (*entry.folder, entry.stem, *parts[:-1]), "/".join([entry.path, *parts])
            yield FoundFile(folder, parts[-1], path, partial(_unzip, archive, member))


def _unzip(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    _check_size(member.file_size)
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise FieldelmError("it is packed by a method other than deflate. Unpack it first.")
    with refusing(_ZIP_ERRORS, *_DAMAGED_ZIP), archive.open(member) as file:
        return file.read(member.file_size)  # and no more, whatever the stream holds
