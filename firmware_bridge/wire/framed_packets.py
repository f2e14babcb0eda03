"""The packets of the framed protocol: a header, a body and a CRC-32, between SLIP delimiters.

The delimiter occurs nowhere else, so damage ends at the next one, and no length has to be trusted.
"""

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

VERSION = 1
SEQUENCE_WRAP = 1 << 16
CLOCK_WRAP = 1 << 32
MAX_BODY_BYTES = 1 << 17

_END, _ESCAPE = b"\xc0", b"\xdb"
_ESCAPED_END, _ESCAPED_ESCAPE = b"\xdb\xdc", b"\xdb\xdd"
_HEADER = struct.Struct("<BBBHI")
_CHECKSUM = struct.Struct("<I")
MAX_ESCAPED_BYTES = 2 * (_HEADER.size + MAX_BODY_BYTES + _CHECKSUM.size)


class Kind(IntEnum):
    """What a packet's body holds."""

    DESCRIPTION = 1
    SAMPLE = 2
    CONDITION = 3
    BURST = 4  # several samples, which the sensor took by its own clock


class Packet(NamedTuple):
    """One packet, without its checksum and escapes."""

    version: int
    kind: int
    sensor: int
    sequence: int
    clock_us: int
    body: bytes


def pack(packet: Packet) -> bytes:
    """The bytes of a packet on the wire."""
    content = _HEADER.pack(*packet[:-1]) + packet.body
    content += _CHECKSUM.pack(zlib.crc32(content))
    return _END + content.replace(_ESCAPE, _ESCAPED_ESCAPE).replace(_END, _ESCAPED_END) + _END


class PacketSplitter:
    """Finds the intact packets in a stream of bytes."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[Packet]:
        """The intact packets that these bytes complete."""
        *pieces, rest = data.split(_END)
        if pieces:
            pieces[0] = bytes(self._unfinished) + pieces[0]
            self._unfinished.clear()
        # One byte past the limit is kept, so that an overlong piece is still known as one.
        self._unfinished += rest[: MAX_ESCAPED_BYTES + 1 - len(self._unfinished)]
        return [packet for piece in pieces if piece and (packet := _unpack(piece))]


def _unpack(piece: bytes) -> Packet | None:
    content = piece.replace(_ESCAPED_END, _END).replace(_ESCAPED_ESCAPE, _ESCAPE)
    if len(piece) > MAX_ESCAPED_BYTES or len(content) < _HEADER.size + _CHECKSUM.size:
        return None
    content, checksum = content[: -_CHECKSUM.size], content[-_CHECKSUM.size :]
    if _CHECKSUM.pack(zlib.crc32(content)) != checksum:
        return None
    return Packet._make((*_HEADER.unpack_from(content), content[_HEADER.size :]))
