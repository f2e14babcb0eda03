"""What a flash did, or would do."""

from dataclasses import dataclass, field
from typing import Literal

NEEDS_64_BITS = (
    "fieldelm needs the 64-bit Raspberry Pi OS, as onnxruntime has no 32-bit build. "
    "Write 'Raspberry Pi OS Lite (64-bit)' to the card with Raspberry Pi Imager."
)


@dataclass(frozen=True)
class Report:
    kind: Literal["card", "image", "ssh"]
    python: list[str]  # the versions that wheels go along for
    size_bytes: int
    changes: list[str]
    notes: list[str] = field(default_factory=list)
