"""What a flash did, or would do."""

from dataclasses import dataclass

NEEDS_64_BITS = (
    "fieldelm needs the 64-bit Raspberry Pi OS, as onnxruntime has no 32-bit build. "
    "Write 'Raspberry Pi OS Lite (64-bit)' to the card with Raspberry Pi Imager."
)


@dataclass(frozen=True)
class Report:
    kind: str  # card, image or ssh
    python: list[str]  # the versions that wheels go along for
    size_bytes: int
    changes: list[str]
    notes: list[str]
