"""The one loop that scores models on recordings that they were not trained on.

Cross-validation brings a model for each fold; a test split or ``evaluate --model`` brings one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add
from typing import Any, Literal, NamedTuple

from edge.contract import Contract
from edge.model.learner import Snapshot
from edge.recordings import Recording
from edge.tuning import AS_TRAINED, Tuning
from export.fitting.corpus import Corpus, none_long_enough
from export.scoring.alarms import AlarmTally
from export.scoring.answers import Answers
from export.scoring.replay import Replay
from export.scoring.stretches import Stretch
from firmware_bridge.errors import FieldelmError

TEST_SPLIT, AS_GIVEN = "test split", "recordings"


class TooLittleDataError(FieldelmError):
    """Nothing can be held out and scored."""


class Exam(NamedTuple):
    """A model, and the stretches that it is scored on."""

    model: Snapshot
    held: Sequence[Stretch]
    spare: Sequence[Stretch] = ()  # lends background to put between takes


@dataclass(frozen=True)
class Scoring:
    """What is scored beside the windows."""

    stream: bool = False
    alarms: bool = False
    tuning: Tuning = AS_TRAINED


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The outcome of scoring, as the commands and the report show it."""

    contract: Contract
    answers: Answers
    replay: Replay
    watch: AlarmTally
    skipped: Sequence[Recording]  # shorter than the window
    folds: int
    split: str = AS_GIVEN  # or TEST_SPLIT, or a rule of ``folds``
    optimistic: Sequence[str] = ()  # classes that were scored on groups seen in training
    notes: Sequence[str] = ()

    @cached_property
    def stream(self) -> dict[str, Any] | None:
        """The scores as a stream, if any was played."""
        return self.replay.summary()

    @cached_property
    def anomaly(self) -> dict[str, Any] | None:
        """The scores of the alarms, if they were scored."""
        return self.watch.summary()

    @property
    def headline(self) -> Literal["anomaly", "events", "stream", "windows"]:
        """The score that says most about how the model will do in use."""
        if not self.stream:
            return "anomaly" if self.anomaly else "windows"
        if self.replay.plays[0].manifest.events and self.stream["f1"] is not None:
            return "events"
        return "stream" if self.contract.window.kind == "take" else "windows"

    @property
    def basis(self) -> str:
        """What was scored, in words."""
        if self.split in (TEST_SPLIT, AS_GIVEN):
            return "the data's own test split" if self.split == TEST_SPLIT else "the given data"
        held = "stretches of time" if self.split == "time" else "groups"
        return f"held-out {held}, in {self.folds} folds"

    def summary(self) -> dict[str, Any]:
        """What ``--json`` prints."""
        answers = self.answers
        return {
            "accuracy": answers.accuracy,
            "balanced_accuracy": answers.balanced_accuracy,
            "recall": answers.recall,
            "windows": len(answers),
            "classes": list(answers.classes),
            "confusion": answers.confusion.tolist(),
            "groups": {name: float(right.mean()) for name, right in answers.groups.items()},
            "split": self.split,
            "folds": self.folds,
            "optimistic": list(self.optimistic),
            "skipped": len(self.skipped),
            "stream": self.stream,
            "anomaly": self.anomaly,
        }


def evaluate(
    exams: Iterable[Exam], contract: Contract, classes: Sequence[str], scoring: Scoring
) -> Evaluation:
    """Score each model on its own stretches. ``classes`` has every label of either."""
    replay, watch = Replay(scoring.tuning), AlarmTally(scoring.tuning)
    parts: list[Answers] = []
    skipped: list[Recording] = []
    for model, held, spare in exams:
        own = model.manifest.contract
        least_s = own.window.seconds if own.window.kind == "fixed" else 0.0
        corpus = Corpus.of([x for one in held for x in one.recordings(least_s)], own, classes)
        parts.append(Answers.of(model, corpus))
        skipped += corpus.too_short
        if scoring.stream:
            too_short = set(corpus.too_short)
            replay.play(model, [x for x in held if x.scenes[0].source not in too_short], spare)
        if scoring.alarms and model.normal:
            watch.play(model, held)
    if not any(parts):
        raise TooLittleDataError(none_long_enough(" to score", skipped, contract))
    return Evaluation(contract, reduce(add, parts), replay, watch, skipped, len(parts))
