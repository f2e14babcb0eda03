"""Finds a stream's format by giving its bytes to every decoder until one understands them."""

from collections.abc import Iterable

from firmware_bridge.wire.base import Samples, WireFormat


class Detector:
    def __init__(self, wires: Iterable[WireFormat]) -> None:
        self.wire: WireFormat | None = None
        self._candidates = [(wire, wire.decoder()) for wire in distinct(wires)]

    @property
    def problems(self) -> dict[str, str]:
        return self._candidates[0][1].problems if self.wire else {}

    def feed(self, data: bytes) -> list[Samples]:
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
