"""A lesson: raw samples with a label, which any later model can relearn."""

import io
import unicodedata
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta, Struct

from edge.model.records import new_id, now
from edge.signals.signal import Signal, Signals
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import Layout

SAMPLES_VERSION = 1
MAX_LABEL_LENGTH = 100
# Of one lesson's samples, unpacked, and of all lessons: what a model file may carry
MAX_SAMPLE_BYTES, MAX_LESSONS, MAX_LESSON_BYTES = 64_000_000, 100_000, 128_000_000
# What a device takes in new lessons, which a Pi Zero 2 W survives
MAX_TAUGHT_BYTES, MAX_TAUGHT_LESSONS = 32_000_000, 5000
_PIECE = 1 << 20

LessonId = Annotated[str, Meta(pattern=r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\Z")]


class _Packed(Struct):
    layout: Layout
    times: memoryview  # little-endian float64
    values: memoryview
    room: bytes | None = None


class _Samples(Struct):
    version: int
    signals: dict[str, _Packed]


class Lesson(Struct, frozen=True):
    """Some samples and the label that they were given; ``Records`` say what came of it."""

    id: LessonId
    label: str
    created: Annotated[str, Meta(max_length=64)]  # by the device's clock, which may be wrong
    seconds: Annotated[float, Meta(ge=0, le=1e9)]
    samples: bytes  # see pack_signals

    @classmethod
    def of(
        cls,
        label: str,
        signals: Signals,
        lesson_id: str | None = None,
        created: str | None = None,
        packed: bytes | None = None,
    ) -> "Lesson":
        """Make a lesson. ``packed`` is the same signals, if they are packed already."""
        return cls(
            id=_checked_id(lesson_id) if lesson_id else new_id(),
            label=checked_label(label),
            created=created or now(),
            seconds=round(max(map(_recorded_seconds, signals.values())), 3),
            samples=packed or pack_signals(signals),
        )

    @property
    def signals(self) -> Signals:
        """Its samples, unpacked."""
        return unpack_signals(self.samples)


def checked_label(label: str) -> str:
    """Give a label in one spelling: macOS file names decompose accents, keyboards do not."""
    label = unicodedata.normalize("NFC", label).strip()
    if not label:
        raise FieldelmError("A label cannot be empty, or only spaces. Give it a name.")
    if len(label) > MAX_LABEL_LENGTH:
        raise FieldelmError(
            f"{label[:40]!r}... cannot be a label: it has {len(label):,} characters, and the limit "
            f"is {MAX_LABEL_LENGTH}. Shorten it."
        )
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in label):
        raise FieldelmError(f"{label[:40]!r} cannot be a label. Use only printable characters.")
    return label


def check_room(count: int, size: int, most: int = MAX_LESSONS) -> None:
    """Refuse more lessons than ``most``, or than a model file can carry."""
    if count > most or size > MAX_LESSON_BYTES:
        raise FieldelmError(
            f"There is no room for more lessons: the limit is {most:,} lessons or "
            f"{MAX_LESSON_BYTES // 10**6} MB. Undo some, after a pull if you want to keep them."
        )


def pack_signals(signals: Signals, limit: int = MAX_SAMPLE_BYTES) -> bytes:
    """Write signals as versioned MessagePack, deflated. Nothing is rounded."""
    if sum(s.values.nbytes + s.times.nbytes for s in signals.values()) > limit * 0.99:
        raise FieldelmError(
            f"That is over {limit // 10**6} MB of samples. Give it in shorter parts.", "too_long"
        )
    packed, deflater = io.BytesIO(), zlib.compressobj(1)
    packed.writelines(map(deflater.compress, _pieces(signals)))
    packed.write(deflater.flush())
    return packed.getvalue()


def _pieces(signals: Signals) -> Iterator[bytes]:
    """``_Samples`` as MessagePack. Encoded in one call, a long lesson would be in memory twice."""
    encode = msgspec.msgpack.encode
    yield b"\x82" + encode("version") + encode(SAMPLES_VERSION) + encode("signals")
    yield b"\xde" + len(signals).to_bytes(2)
    for name, signal in signals.items():
        arrays = {"times": signal.times, "values": signal.values}
        if signal.room is not None:
            arrays["room"] = signal.room
        yield encode(name) + b"\xde" + (1 + len(arrays)).to_bytes(2)
        yield encode("layout") + encode(signal.layout)
        for key, array in arrays.items():
            yield encode(key) + b"\xc6" + (8 * array.size).to_bytes(4)
            for piece in np.array_split(array, 1 + array.nbytes // _PIECE):
                yield piece.astype("<f8").tobytes()


def unpack_signals(data: bytes, limit: int = MAX_SAMPLE_BYTES) -> Signals:
    """Read what ``pack_signals`` wrote, and check it."""
    try:
        inflater, content, step = zlib.decompressobj(), bytearray(), _PIECE // 64
        for start in range(0, len(data), step):
            content += inflater.decompress(data[start : start + step])
            if len(content) > limit:
                raise ValueError(f"they are over {limit // 10**6} MB; give them in shorter parts")
        if not inflater.eof:
            raise ValueError("they are cut short")
        samples = msgspec.msgpack.decode(content, type=_Samples)
        if samples.version != SAMPLES_VERSION:
            raise ValueError(f"they are in format {samples.version}; upgrade fieldelm")
        return {name: _signal(packed) for name, packed in samples.signals.items()}
    except (ValueError, zlib.error, msgspec.DecodeError) as error:
        raise FieldelmError(f"The samples cannot be read: {error}.") from error


def is_whole(data: bytes) -> bool:
    """Whether packed samples match their own checksum."""
    inflater, step = zlib.decompressobj(), _PIECE // 64
    with suppress(zlib.error):
        for start in range(0, len(data), step):
            inflater.decompress(data[start : start + step])
    return inflater.eof


def _signal(packed: _Packed) -> Signal:
    # Copied, since numpy would copy an unaligned array whole for every search of it
    layout, times = packed.layout, np.frombuffer(packed.times, "<f8").copy()
    values = np.frombuffer(packed.values, "<f8").reshape(len(times), len(layout.channels))
    if not (values.size and np.isfinite(times).all() and (np.diff(times) > 0).all()):
        raise ValueError("their times do not rise")
    if layout.shape and layout.shape[0] * layout.shape[1] != len(layout.channels):
        raise ValueError("their frame shape is wrong")
    room = None if packed.room is None else np.frombuffer(packed.room, "<f8")
    if room is not None and not (len(room) == values.shape[1] and np.isfinite(room).all()):
        raise ValueError("their picture of the room is wrong")
    return Signal(layout, times, values, room)


def _recorded_seconds(signal: Signal) -> float:
    return len(signal) / signal.rate_hz if signal.rate_hz else 0.0


def _checked_id(text: str) -> str:
    try:
        return str(uuid.UUID(text))
    except ValueError as error:
        raise FieldelmError(
            f"{text!r} is no lesson id. Restore the recording's sidecar."
        ) from error
