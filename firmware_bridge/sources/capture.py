"""Raw bytes as they arrived, for a bug report.

A capture is JSON lines: ``{"fieldelm_capture":1}``, then one ``Chunk`` for each read.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from firmware_bridge.errors import FieldelmError

LARGEST_CAPTURE = 256 * 1024 * 1024  # bytes; writing stops here, to spare the SD card
_MARK = b'{"fieldelm_capture":'
_HEADER = _MARK + b"1}\n"


class Chunk(msgspec.Struct):
    """What one read of a source gave."""

    time: float  # seconds from the first chunk
    source: str  # the sensor's name if the user gave one, else the port's
    baud: int
    data: bytes  # base64 in the file


class CaptureWriter:
    """Writes a capture to a new file."""

    def __init__(self, path: Path) -> None:
        if path.exists():
            raise FieldelmError(f"{path} already exists. Capture to a new file.")
        self._file = path.open("xb", buffering=0)
        self._room = LARGEST_CAPTURE - self._file.write(_HEADER)
        self._start: float | None = None

    def write(self, now: float, source: str, baud: int, data: bytes) -> None:
        """Add one read, while there is room."""
        self._start = now if self._start is None else self._start
        if self._room > 0:
            chunk = Chunk(round(now - self._start, 4), source, baud, data)
            room, self._room = self._room, 0
            with suppress(OSError):  # a full disk ends the capture, not the stream
                self._room = room - self._file.write(msgspec.json.encode(chunk) + b"\n")

    def close(self) -> None:
        """Close the file."""
        self._file.close()


def is_capture(path: Path) -> bool:
    """Whether this file is a capture, of any version."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MARK)) == _MARK


def read_capture(path: Path) -> Iterator[Chunk]:
    """The chunks of a capture, in order."""
    with path.open("rb") as file:
        if file.readline().strip() != _HEADER.strip():
            raise FieldelmError(f"{path} was captured by a newer fieldelm. Upgrade to replay it.")
        for number, line in enumerate(file, start=2):
            try:
                yield msgspec.json.decode(line, type=Chunk)
            except ValueError as error:
                if line.strip() and line.endswith(b"\n"):  # else blank, or cut off while writing
                    raise FieldelmError(
                        f"Line {number} of {path} is damaged ({error}). Delete that line."
                    ) from error
