"""The wire formats, by name."""

from firmware_bridge.errors import UsageError
from firmware_bridge.wire import framed, gy_mcu90640, sketches, witmotion
from firmware_bridge.wire.base import WireFormat

FORMATS: dict[str, WireFormat] = {
    wire.name: wire
    for wire in (*sketches.FORMATS, *witmotion.FORMATS, gy_mcu90640.FORMAT, framed.FORMAT)
}


def find_format(name: str) -> WireFormat:
    if name.lower() not in FORMATS:
        raise UsageError(f"Unknown format {name!r}. Use one of: {', '.join(FORMATS)}.")
    return FORMATS[name.lower()]
