"""The GY-MCU90640 thermal module.

A frame is ``5A 5A 02 06``, 768 pixels and the module's own temperature in signed little-endian
hundredths of a degree, and the sum of all the words before it, the header's included.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from firmware_bridge.layout import Floats
from firmware_bridge.text.names import frame_layout
from firmware_bridge.wire.base import (
    Decoder,
    EncodedSensor,
    Encoder,
    Samples,
    WireFormat,
    check_capacity,
)
from firmware_bridge.wire.modules import Reading, RowCollector, words

_HEADER = bytes.fromhex("5A 5A 02 06")
_FRAME = 1544
_LAYOUT = replace(frame_layout(24, 32), unit="degC")
_RATE_CODES = {0.5: 0, 1: 1, 2: 2, 4: 3, 8: 4}
_BAUD_CODES = {115200: 2, 460800: 3, 9600: 1}


class GyDecoder(Decoder):
    """Reads the module's frames, and counts the damaged ones as lost."""

    def __init__(self) -> None:
        super().__init__()
        self._buffer = b""
        self._skipped = 0
        self._runs = RowCollector()

    def feed(self, data: bytes) -> list[Samples]:
        buffer, at = self._buffer + data, 0
        while len(frame := buffer[at : at + _FRAME]) == _FRAME:
            if frame.startswith(_HEADER) and _checksum(frame[:-2]) == frame[-2:]:
                self._add(frame)
                at += _FRAME
            else:
                start = buffer.find(_HEADER, at + 1)
                start = len(buffer) - len(_HEADER) + 1 if start < 0 else start
                at, self._skipped = start, self._skipped + start - at
        self._buffer = buffer[at:]
        return self._runs.take()

    def _add(self, frame: bytes) -> None:
        self._runs.lose(round(self._skipped / _FRAME))
        self._skipped = 0
        self._runs.add(np.frombuffer(frame, "<i2", 768, len(_HEADER)) / 100, _LAYOUT)


class GyEncoder(Encoder):
    """Speaks as the module does."""

    def __init__(self, streams: Sequence[EncodedSensor]) -> None:
        super().__init__(streams)
        self._reading = Reading(streams[0], _LAYOUT)

    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        own_temperature = 30.0
        body = _HEADER + words(np.append(self._reading(row), own_temperature) * 100)
        return body + _checksum(body)


def _checksum(body: bytes) -> bytes:
    return (int(np.frombuffer(body, "<u2").sum()) % 65536).to_bytes(2, "little")


def _command(code: int, argument: int | None) -> list[bytes]:
    """Nothing is saved to the module's flash."""
    if argument is None:
        return []
    return [bytes([0xA5, code, argument, (0xA5 + code + argument) % 256])]


def _start_commands(baud: int, rate_hz: float | None) -> list[bytes]:
    check_capacity(_FRAME, rate_hz, baud, tuple(_BAUD_CODES))
    return _command(0x25, _RATE_CODES.get(rate_hz or 0)) + _command(0x35, 2)


FORMAT = WireFormat(
    "gy-mcu90640",
    GyDecoder,
    GyEncoder,
    tuple(_BAUD_CODES),
    start_commands=_start_commands,
    baud_commands=lambda baud: _command(0x15, _BAUD_CODES.get(baud)),
)
