"""Our own protocol: several sensors on one port, with checksums, counts and the board's clock."""

from collections.abc import Sequence

import msgspec
import numpy as np

from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import Floats
from firmware_bridge.wire.base import EncodedSensor, Encoder, WireFormat
from firmware_bridge.wire.framed_decoder import FramedDecoder
from firmware_bridge.wire.framed_messages import MAX_SENSORS, Description
from firmware_bridge.wire.framed_packets import (
    CLOCK_WRAP,
    SEQUENCE_WRAP,
    VERSION,
    Kind,
    Packet,
    pack,
)

DESCRIBE_EVERY_S = 0.5


class FramedEncoder(Encoder):
    """Speaks for up to eight sensors, in floats."""

    def __init__(self, streams: Sequence[EncodedSensor]) -> None:
        super().__init__(streams)
        if len(streams) > MAX_SENSORS:
            raise FieldelmError(
                f"The framed format carries up to {MAX_SENSORS} sensors, not {len(streams)}."
            )
        self._descriptions = [_describe(stream) for stream in streams]
        self._sent = [0] * len(streams)
        self._time_s = 0.0
        self._described_s = -np.inf

    def greeting(self) -> bytes:
        self._described_s = self._time_s
        described = enumerate(self._descriptions)
        return b"".join(self._packet(Kind.DESCRIPTION, index, body) for index, body in described)

    def encode(self, stream: int, time_s: float, row: Floats) -> bytes:
        self._time_s = time_s
        described = b"" if 0 <= time_s - self._described_s < DESCRIBE_EVERY_S else self.greeting()
        with np.errstate(over="ignore"):  # read back as "no number"
            sample = self._packet(Kind.SAMPLE, stream, row.astype("<f4").tobytes())
        self._sent[stream] += 1
        return described + sample

    def _packet(self, kind: Kind, stream: int, body: bytes) -> bytes:
        sequence = self._sent[stream] % SEQUENCE_WRAP
        clock_us = round(self._time_s * 1e6) % CLOCK_WRAP
        return pack(Packet(VERSION, kind, stream, sequence, clock_us, body))


def _describe(stream: EncodedSensor) -> bytes:
    layout = stream.layout
    members = {
        "name": stream.name,
        "encoding": "float32",
        "rate_hz": float(stream.rate_hz),
        "channels": () if layout.shape else layout.channels,
        "shape": layout.shape,
        "unit": layout.unit,
        "gyro_unit": layout.gyro_unit,
    }
    try:
        return msgspec.json.encode(msgspec.convert(members, Description))
    except msgspec.ValidationError as error:
        raise FieldelmError(
            f"The framed format cannot carry the sensor {stream.name!r}: {error}. "
            "Choose another --format."
        ) from error


FORMAT = WireFormat(
    "framed", FramedDecoder, FramedEncoder, bauds=(115200, 921600, 460800), shares_port=True
)
