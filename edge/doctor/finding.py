"""The result of one check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed"]
    message: str  # what was found and, unless all is well, the fix
    commands: tuple[str, ...] = ()  # shell lines that carry out the fix
