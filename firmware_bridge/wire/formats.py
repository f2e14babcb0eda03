"""The wire formats, by name."""

from collections.abc import Iterable

from firmware_bridge.errors import UsageError
from firmware_bridge.wire import framed, gy_mcu90640, sketches, witmotion
from firmware_bridge.wire.base import Samples, WireFormat

FORMATS: dict[str, WireFormat] = {
    wire.name: wire
    for wire in (*sketches.FORMATS, *witmotion.FORMATS, gy_mcu90640.FORMAT, framed.FORMAT)
}


def find_format(name: str) -> WireFormat:
    """The format of this name. Raises UsageError."""
    if name.lower() not in FORMATS:
        raise UsageError(f"Unknown format {name!r}. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name.lower()]


class Detector:
    """Feeds every decoder, until one makes sense of the bytes."""

    def __init__(self, wires: Iterable[WireFormat]) -> None:
        self.wire: WireFormat | None = None
        self._candidates = [(wire, wire.decoder()) for wire in distinct(wires)]

    @property
    def problems(self) -> dict[str, str]:
        """Those of the decoder that was chosen."""
        return self._candidates[0][1].problems if self.wire else {}

    def feed(self, data: bytes) -> list[Samples]:
        """The samples that these bytes complete."""
        for wire, decoder in self._candidates:
            samples = decoder.feed(data)
            if samples or decoder.problems:
                self.wire, self._candidates = wire, [(wire, decoder)]
                return samples
        return []


def distinct(wires: Iterable[WireFormat]) -> list[WireFormat]:
    """The first of each group of formats that share a decoder."""
    first: dict[object, WireFormat] = {}
    for wire in wires:
        first.setdefault(wire.decoder, wire)
    return list(first.values())
