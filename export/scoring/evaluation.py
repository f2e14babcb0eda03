"""The outcome of scoring, as the commands and the report show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from export.scoring.alarms import AlarmTally
from export.scoring.answers import Answers
from export.scoring.replay import Replay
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
    replay: Replay | None = None
    watch: AlarmTally | None = None
    notes: Sequence[str] = ()

    @cached_property
    def stream(self) -> dict[str, Any] | None:
        return self.replay.summary() if self.replay else None

    @cached_property
    def anomaly(self) -> dict[str, Any] | None:
        return self.watch.summary() if self.watch else None

    @property
    def headline(self) -> Literal["anomaly", "events", "stream", "windows"]:
        """The score that says most about how the model will do in use."""
        if self.anomaly and not self.stream:
            return "anomaly"
        if not (self.stream and self.replay):
            return "windows"
        if self.replay.plays[0].manifest.events and self.stream["f1"] is not None:
            return "events"
        return "stream" if self.answers.corpus.contract.window.kind == "take" else "windows"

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
            "anomaly": self.anomaly,
        }
