"""What ``status`` says about a sensor. It imports no numpy, so that a reply is cheap to read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

State = Literal["searching", "listening", "streaming", "silent", "offline", "mismatch"]


@dataclass
class Health:
    """One sensor, as ``status`` shows it."""

    name: str
    state: State
    problem: str | None = None  # the cause and the fix
    port: str | None = None
    format: str | None = None
    baud: int | None = None
    rate_hz: float | None = None
    declared_rate_hz: float | None = None
    measured_rate_hz: float | None = None
    samples: int = 0
    lost: int = 0
    reconnects: int = 0
    channels: int | None = None
    unit: str | None = None
    gaps: int = 0
    faults: dict[str, str] = field(default_factory=dict)  # kind -> the cause and the fix
    faulty_windows: dict[str, int] = field(default_factory=dict)
    stderr: Sequence[str] = ()  # a program's latest lines
    notes: Sequence[str] = ()  # on numbers that its stream holds, and that are left out
