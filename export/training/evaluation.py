"""The outcome of scoring, as the commands and the report show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from export.training.answers import Answers
from firmware_bridge.errors import FieldelmError

TEST_SPLIT, AS_GIVEN = "test split", "recordings"


class TooLittleDataError(FieldelmError):
    """Nothing can be held out and scored."""


@dataclass(frozen=True, eq=False)
class Evaluation:
    answers: Answers
    split: str  # a rule of ``folds``, TEST_SPLIT or AS_GIVEN
    folds: int = 1
    optimistic: Sequence[str] = ()  # classes that were scored on groups seen in training
    stream: dict[str, Any] | None = None
    notes: Sequence[str] = ()

    @property
    def basis(self) -> str:
        """What was scored, in words."""
        if self.split in (TEST_SPLIT, AS_GIVEN):
            return "the data's own test split" if self.split == TEST_SPLIT else "the given data"
        held = "stretches of time" if self.split == "time" else "groups"
        return f"held-out {held}, in {self.folds} folds"

    def summary(self) -> dict[str, Any]:
        answers = self.answers
        return {
            "accuracy": answers.accuracy,
            "balanced_accuracy": answers.balanced_accuracy,
            "recall": answers.recall,
            "windows": len(answers.spots),
            "classes": list(answers.classes),
            "confusion": answers.confusion.tolist(),
            "groups": {name: float(right.mean()) for name, right in answers.groups.items()},
            "split": self.split,
            "folds": self.folds,
            "optimistic": list(self.optimistic),
            "skipped": len(answers.corpus.too_short),
            "stream": self.stream,
        }
