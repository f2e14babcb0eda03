"""The JSON file beside a take, which holds what its CSV files and their names cannot."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from edge.recordings.entries import refusing
from edge.recordings.recording import Recording
from firmware_bridge.errors import FieldelmError
from firmware_bridge.layout import UNSPECIFIED, Layout, pixel_names

FORMAT = "fieldelm-recording"
VERSION = 1

Side = Annotated[int, Meta(ge=1, le=1024)]


class SavedSensor(Struct, frozen=True, omit_defaults=True):
    """What a sidecar says of one sensor."""

    name: str
    channels: tuple[str, ...] = ()  # left out for pixels named p0, p1, ...
    shape: tuple[Side, Side] | None = None
    unit: str = UNSPECIFIED
    gyro_unit: str = UNSPECIFIED
    rate_hz: float | None = None  # for people and other programs; the times decide
    room: tuple[float, ...] = ()  # see ``Signal.room``

    def __post_init__(self) -> None:
        if self.room and len(self.room) != len(self.layout.channels):
            raise ValueError("its room needs a value for each pixel")

    @property
    def layout(self) -> Layout:
        """The meaning of the CSV's columns after the time."""
        channels = self.channels or _pixels_of(self.shape)
        return Layout(channels, self.shape, self.unit, self.gyro_unit)

    @property
    def header(self) -> list[str]:
        """The CSV's first row, with nothing that a spreadsheet would run or split."""
        return ["time", *(re.sub(r"\W", "_", name) for name in self.layout.channels)]


class _Stamp(Struct, frozen=True):
    format: str
    version: int


class Sidecar(_Stamp, frozen=True, omit_defaults=True):
    """The sensors, label and origin of one take."""

    sensors: Annotated[tuple[SavedSensor, ...], Meta(min_length=1)]
    label: str | None = None
    group: str | None = None
    held_out: bool = False
    lesson_id: str | None = None
    lesson_created: str | None = None

    def encode(self) -> bytes:
        """The file's contents."""
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def describe(recording: Recording) -> Sidecar:
    """The sidecar of a recording."""
    sensors = []
    for name, signal in recording.signals.items():
        layout = signal.layout
        channels = () if layout.channels == _pixels_of(layout.shape) else layout.channels
        units = layout.unit, layout.gyro_unit
        room = () if signal.room is None else tuple(signal.room.tolist())
        sensors.append(SavedSensor(name, channels, layout.shape, *units, signal.rate_hz, room))
    labels = recording.label, recording.group, recording.held_out
    lesson = recording.lesson_id, recording.lesson_created
    return Sidecar(FORMAT, VERSION, tuple(sensors), *labels, *lesson)


def parse_sidecar(text: str) -> Sidecar:
    """The sidecar in a JSON text, unless it is damaged or too new."""
    fix = "Restore it, or delete it and give --unit."
    with refusing((msgspec.DecodeError,), "it is damaged", fix):
        if (version := msgspec.json.decode(text, type=_Stamp).version) > VERSION:
            raise FieldelmError(
                f"it has format version {version}, and this fieldelm reads up to {VERSION}. "
                "Upgrade fieldelm."
            )
        return msgspec.json.decode(text, type=Sidecar)


def _pixels_of(shape: tuple[int, int] | None) -> tuple[str, ...]:
    return pixel_names(shape[0] * shape[1]) if shape else ()
