"""A model in pieces that any broker takes, and a device's download of them.

The index is the SHA-256 of each piece, one after another. The signed release holds the index's own
hash, so every piece is checked before it is written, and a download resumes from any part of a
file that still matches.
"""

import hashlib
from pathlib import Path
from typing import Literal

from edge.device.folder import shared_file
from edge.fleet.release import Pieces, Release, digest
from firmware_bridge.errors import ModelRefusedError

PIECE_FORMAT = 1
PIECE_BYTES = 65_000  # a packet stays under 64 KiB, and the largest model's index under 128 kB
FILE_NAME = "download.part"
_HASH_BYTES = 32

Part = int | Literal["index"]


def cut(model: bytes, slot: int) -> tuple[Pieces, bytes, list[memoryview]]:
    """Cut a model. Gives what a release says of the pieces, their index, and the pieces."""
    view = memoryview(model)
    parts = [view[start : start + PIECE_BYTES] for start in range(0, len(model), PIECE_BYTES)]
    index = b"".join(hashlib.sha256(part).digest() for part in parts)
    return Pieces(PIECE_FORMAT, slot, len(parts), PIECE_BYTES, digest(index)), index, parts


class Download:
    """Gathers a release's model in a file of the state folder. Any step may raise OSError."""

    def __init__(self, folder: Path, release: Release) -> None:
        if not (release.pieces and release.pieces.version == PIECE_FORMAT):
            raise ModelRefusedError(
                "The release was pushed by another version of fieldelm. Use the same on the host "
                "and the device, and push again."
            )
        self.path, self.release, self.pieces = folder / FILE_NAME, release, release.pieces
        self.wanted: Part | None = "index"  # None once it is complete
        self._index = b""

    @property
    def percent(self) -> int:
        """How much has come, in steps of 10, so that the status seldom changes."""
        if isinstance(self.wanted, int):
            return 10 * self.wanted // self.pieces.count * 10
        return 100 if self.wanted is None else 0

    def take(self, payload: bytes) -> None:
        """Store the wanted part, and refuse it if it is not what the host signed."""
        if isinstance(number := self.wanted, int):
            _check(self._is_piece(number, payload), f"Piece {number} of the model")
            with self.path.open("ab") as file:
                file.write(payload)
            count = number + 1
        else:
            _check(digest(payload) == self.pieces.index_sha256, "The index of the pieces")
            self._index = payload
            count = self._count_on_disk()
        self.wanted = count if count < self.pieces.count else None

    def _count_on_disk(self) -> int:
        """The good pieces that an earlier try left. What follows them is cut off."""
        with shared_file(self.path.parent, FILE_NAME).open("r+b") as file:
            count = size = 0
            while self._is_piece(count, piece := file.read(self.pieces.piece_bytes)):
                count, size = count + 1, size + len(piece)
            file.truncate(size)
        return count

    def _is_piece(self, number: int, content: bytes) -> bool:
        expected = self._index[number * _HASH_BYTES : (number + 1) * _HASH_BYTES]
        return hashlib.sha256(content).digest() == expected


def _check(is_genuine: bool, what: str) -> None:
    if not is_genuine:
        raise ModelRefusedError(f"{what} on the broker is not the one that was signed. Push again.")
