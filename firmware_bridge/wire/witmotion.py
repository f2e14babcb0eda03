"""WitMotion IMUs: the 11-byte frames of the WT901 and WT61, and the 20-byte ones of the BLE models.

An 11-byte frame is ``55 TYPE``, four signed little-endian words, and the sum of those ten bytes.
A 20-byte frame is ``55 61`` and nine such words, with no checksum.
"""

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from firmware_bridge.layout import MOTION_CHANNELS, Floats, Layout
from firmware_bridge.wire.base import (
    Decoder,
    EncodedSensor,
    Encoder,
    Samples,
    WireFormat,
    check_capacity,
)
from firmware_bridge.wire.modules import Reading, RowCollector, words

_START, _ACCELERATION, _ROTATION, _ANGLES, _MAGNETIC = 0x55, 0x51, 0x52, 0x53, 0x54
_FRAME, _BLE_FRAME = 11, 20
_BLE_DATA, _BLE_REGISTER = b"\x55\x61", b"\x55\x71"
_FRAMES_TO_AGREE = 3

_ACCEL = Layout(MOTION_CHANNELS[:3], unit="g")
_IMU = Layout(MOTION_CHANNELS, unit="g", gyro_unit="deg/s")
_PER_COUNT = np.repeat([16 / 32768, 2000 / 32768], 3)

_UNLOCK, _SAVE = bytes.fromhex("FF AA 69 88 B5"), bytes.fromhex("FF AA 00 00 00")
_RATE, _BAUD, _BANDWIDTH = 0x03, 0x04, 0x1F  # registers
_BANDWIDTH_CODES = {94: 2, 44: 3, 21: 4, 10: 5}
_NARROWEST_BANDWIDTH = 6  # 5 Hz
_RATE_CODES = {0.2: 1, 0.5: 2, 1: 3, 2: 4, 5: 5, 10: 6, 20: 7, 50: 8, 100: 9, 125: 10, 200: 11}
_BAUD_CODES = {9600: 2, 115200: 6, 57600: 5, 230400: 7, 38400: 4, 19200: 3, 460800: 8, 921600: 9}
# A WT61 or JY61 takes three bytes, which set 100 or 20 Hz too. The zeros make them a whole command
# for a WT901, which is still locked and ignores it, and would otherwise swallow the next one.
_WT61_BAUDS = {115200: bytes.fromhex("FF AA 63 00 00"), 9600: bytes.fromhex("FF AA 64 00 00")}

Counts = tuple[int, ...]


class WitDecoder(Decoder):
    """Reads 11-byte frames. Acceleration starts a sample, and rotation, if sent, completes it."""

    def __init__(self) -> None:
        super().__init__()
        self._buffer = b""
        self._skipped = 0
        self._acceleration: Counts | None = None  # waiting for its rotation
        self._layout: Layout | None = None
        self._undecided: list[Counts] = []
        self._runs = RowCollector()

    def feed(self, data: bytes) -> list[Samples]:
        for kind, counts, skipped in self._frames(self._buffer + data):
            if self._layout is _ACCEL and kind == _ACCELERATION:
                self._runs.lose(round(skipped / _FRAME))
            if skipped >= 2 * _FRAME:  # the next rotation may be another sample's
                self._end_without_rotation()
            if kind == _ACCELERATION:
                self._add_acceleration(counts)
            elif kind == _ROTATION:
                self._add_rotation(counts)
        return self._runs.take()

    def _frames(self, buffer: bytes) -> Iterator[tuple[int, Counts, int]]:
        at = 0
        while len(frame := buffer[at : at + _FRAME]) == _FRAME:
            if frame[0] == _START and frame[1] >> 4 == 5 and sum(frame[:-1]) % 256 == frame[-1]:
                yield frame[1], struct.unpack_from("<3h", frame, 2), self._skipped
                at, self._skipped = at + _FRAME, 0
            else:  # nothing is escaped, so a frame may start at the very next byte
                start = buffer.find(_START, at + 1)
                start = len(buffer) if start < 0 else start
                at, self._skipped = start, self._skipped + start - at
        self._buffer = buffer[at:]

    def _add_acceleration(self, counts: Counts) -> None:
        self._end_without_rotation()
        self._acceleration = counts
        if self._layout is _ACCEL:
            self._add(counts, _ACCEL)

    def _add_rotation(self, counts: Counts) -> None:
        if self._acceleration:
            self._add(self._acceleration + counts, _IMU)
        elif self._layout is _IMU:
            self._runs.lose()
        self._acceleration = None

    def _end_without_rotation(self) -> None:
        counts, self._acceleration = self._acceleration, None
        if counts and self._layout is _IMU:
            self._runs.lose()
        elif counts and self._layout is None:
            self._undecided.append(counts)
            if len(self._undecided) == _FRAMES_TO_AGREE:
                for earlier in self._undecided:
                    self._add(earlier, _ACCEL)

    def _add(self, counts: Counts, layout: Layout) -> None:
        self._layout = layout
        self._runs.add(_PER_COUNT[: len(counts)] * counts, layout)


class WitEncoder(Encoder):
    """Speaks as a WT901 does when it leaves the factory."""

    def __init__(self, streams: Sequence[EncodedSensor]) -> None:
        super().__init__(streams)
        self._reading = Reading(streams[0], _IMU if "gx" in streams[0].layout.channels else _ACCEL)

    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        values = self._reading(row)
        counts = words(values / _PER_COUNT[: len(values)])
        if len(values) == 3:
            return _frame(_ACCELERATION, counts)
        motion = _frame(_ACCELERATION, counts[:6]) + _frame(_ROTATION, counts[6:])
        return motion + _frame(_ANGLES, b"") + _frame(_MAGNETIC, b"")


def _frame(kind: int, payload: bytes) -> bytes:
    body = bytes([_START, kind]) + payload.ljust(8, b"\0")
    return body + bytes([sum(body) % 256])


class BleDecoder(Decoder):
    """Reads 20-byte frames. With no checksum, one counts only once the next header is seen."""

    def __init__(self) -> None:
        super().__init__()
        self._buffer = b""
        self._skipped = 0
        self._in_step = False
        self._runs = RowCollector()

    def feed(self, data: bytes) -> list[Samples]:
        buffer, at = self._buffer + data, 0
        while at + (ahead := self._bytes_to_check()) + 2 <= len(buffer):
            starts = range(at, at + ahead + 1, _BLE_FRAME)
            self._in_step = all(buffer.startswith((_BLE_DATA, _BLE_REGISTER), s) for s in starts)
            if self._in_step:
                self._add(buffer[at : at + _BLE_FRAME])
                at += _BLE_FRAME
            else:
                start = buffer.find(_START, at + 1)
                start = len(buffer) if start < 0 else start
                at, self._skipped = start, self._skipped + start - at
        self._buffer = buffer[at:]
        return self._runs.take()

    def _bytes_to_check(self) -> int:
        return _BLE_FRAME * (1 if self._in_step else _FRAMES_TO_AGREE)

    def _add(self, frame: bytes) -> None:
        self._runs.lose(round(self._skipped / _BLE_FRAME))
        self._skipped = 0
        if frame.startswith(_BLE_DATA):
            self._runs.add(_PER_COUNT * struct.unpack_from("<6h", frame, 2), _IMU)


class BleEncoder(Encoder):
    """Speaks 20-byte frames, each with the next header, so that the last is confirmed too."""

    def __init__(self, streams: Sequence[EncodedSensor]) -> None:
        super().__init__(streams)
        self._reading = Reading(streams[0], _IMU)

    def greeting(self) -> bytes:
        return _BLE_DATA

    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        return words(self._reading(row) / _PER_COUNT) + bytes(6) + _BLE_DATA


def _saved(settings: dict[int, int]) -> list[bytes]:
    """Write registers. Some modules act on them only once saved, or even after a power cycle."""
    writes = [bytes([0xFF, 0xAA, register, value, 0]) for register, value in settings.items()]
    return [_UNLOCK, *writes, _SAVE]


def _rate_commands(rate_hz: float | None) -> list[bytes]:
    """Set the rate, and the widest filter under half of it, above which tones would alias."""
    if rate_hz is None or rate_hz not in _RATE_CODES:
        return []
    fitting = (code for hz, code in _BANDWIDTH_CODES.items() if hz <= rate_hz / 2)
    bandwidth = next(fitting, _NARROWEST_BANDWIDTH)
    return _saved({_RATE: _RATE_CODES[rate_hz], _BANDWIDTH: bandwidth})


def _baud_commands(baud: int) -> list[bytes]:
    commands = _saved({_BAUD: _BAUD_CODES[baud]}) if baud in _BAUD_CODES else []
    return [_WT61_BAUDS[baud], *commands] if baud in _WT61_BAUDS else commands


def _start_commands(baud: int, rate_hz: float | None) -> list[bytes]:
    check_capacity(4 * _FRAME, rate_hz, baud, tuple(_BAUD_CODES))  # four frames, from the factory
    return _rate_commands(rate_hz)


FORMATS = [
    WireFormat(
        "witmotion",
        WitDecoder,
        WitEncoder,
        tuple(_BAUD_CODES),
        start_commands=_start_commands,
        baud_commands=_baud_commands,
    ),
    WireFormat(
        "witmotion-ble", BleDecoder, BleEncoder, start_commands=lambda _, hz: _rate_commands(hz)
    ),
]
