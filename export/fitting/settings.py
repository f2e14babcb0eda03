"""What a user can choose about training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from edge.contract import MAX_WINDOW_S
from firmware_bridge.errors import UsageError

if TYPE_CHECKING:
    from edge.model.file import ModelFile

Window = float | Literal["take"]

SHORTEST_S = 0.001
MAX_SEED = 2**32 - 1


@dataclass(frozen=True)
class Settings:
    """The options of a training. What is left as None is chosen from the data."""

    method: str = "auto"
    options: Mapping[str, str] = field(default_factory=dict)
    window: Window | None = None
    hop: float | None = None
    channels: tuple[str, ...] = ()  # of channels, or of whole sensors; empty for all
    seed: int = 0
    background: tuple[str, ...] = ()  # the labels that give no events
    faults: tuple[str, ...] = ()  # the labels that are recognised, and still alarm
    normal: tuple[str, ...] = ()  # labels that are no faults, whatever else suggests it
    backups: "tuple[ModelFile, ...]" = ()  # the models that were pulled with the lessons
    replaced: "ModelFile | None" = None  # the model whose file is being overwritten

    def __post_init__(self) -> None:
        if self.window not in (None, "take"):
            _check_seconds("The window", self.window, ", or 'take'")
        if self.hop is not None:
            _check_seconds("The hop", self.hop)
        if not (isinstance(self.seed, int) and 0 <= self.seed <= MAX_SEED):
            raise UsageError(f"The seed cannot be {self.seed!r}. Give 0 to {MAX_SEED}.")


def _check_seconds(what: str, value: object, otherwise: str = "") -> None:
    if not (isinstance(value, int | float) and SHORTEST_S <= value <= MAX_WINDOW_S):
        raise UsageError(
            f"{what} cannot be {value!r}. "
            f"Give seconds, from {SHORTEST_S:g} to {MAX_WINDOW_S:g}{otherwise}."
        )
