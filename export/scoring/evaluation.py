"""The one loop that scores models on recordings that they were not trained on.

Cross-validation brings a model for each fold; a test split or ``evaluate --model`` brings one.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import structs

from edge.contract import Contract, ContractError
from edge.model.learner import Snapshot
from edge.recordings import Recording
from edge.signals.windows import Cutter
from edge.tuning import AS_TRAINED, Tuning
from export.fitting.corpus import Corpus, none_long_enough, some_of
from export.scoring.alarms import AlarmScores, Watched, alarm_scores, normal_labels, watch
from export.scoring.answers import Answers
from export.scoring.replay import Play, StreamScores, play, stream_scores
from export.scoring.stretches import Stretch, as_streams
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
    plays: Sequence[Play]
    watched: Sequence[Watched]
    normal: Sequence[str]  # the labels that should raise no alarm
    skipped: Sequence[Recording]  # shorter than the window
    folds: int
    tuning: Tuning
    split: str = AS_GIVEN  # or TEST_SPLIT, or a rule of ``folds``
    optimistic: Sequence[str] = ()  # classes that were scored on groups seen in training
    notes: Sequence[str] = ()

    @cached_property
    def stream(self) -> StreamScores | None:
        """The scores as a stream, if any was played."""
        return stream_scores(self.plays)

    @cached_property
    def anomaly(self) -> AlarmScores | None:
        """The scores of the alarms, if they were scored."""
        return alarm_scores(self.watched, self.normal)

    @property
    def headline(self) -> Literal["anomaly", "events", "stream", "windows"]:
        """The score that says most about how the model will do in use."""
        if not self.stream:
            return "anomaly" if self.anomaly else "windows"
        if self.plays[0].manifest.events and self.stream.f1 is not None:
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
            "stream": msgspec.to_builtins(self.stream),
            "anomaly": msgspec.to_builtins(self.anomaly),
        }


def evaluate(
    exams: Iterable[Exam], contract: Contract, classes: Sequence[str], scoring: Scoring
) -> Evaluation:
    """Score each model on its own stretches. ``classes`` has every label of either.

    Raises TooLittleDataError rather than give a classifier a score that leaves out a class.
    """
    parts: list[Answers] = []
    skipped: list[Recording] = []
    plays: list[Play] = []
    watched: list[Watched] = []
    normal: dict[str, None] = {}
    notes: list[str] = []
    for strict, held, spare in exams:
        notes += _too_slow(held, strict.manifest.contract)
        lenient = at_any_rate(strict.manifest.contract)
        model = replace(strict, manifest=structs.replace(strict.manifest, contract=lenient))
        corpus = Corpus.of(_scenes(model, held, spare), lenient, classes)
        parts.append(Answers.of(model, corpus))
        skipped += corpus.too_short
        if scoring.stream:
            plays += play(model, held, spare, scoring.tuning)
        if scoring.alarms and model.normal and not model.normal.can_score:
            names = some_of([one.name for one in held])
            notes.append(
                f"With too little normal running for a limit, no alarm is scored in {names}."
            )
        elif scoring.alarms and model.normal:
            watched += watch(model, held, scoring.tuning)
            normal |= dict.fromkeys(x for x in normal_labels(model) if x in classes)
    if not any(parts):
        raise TooLittleDataError(none_long_enough(" to score", skipped, contract))
    answers = reduce(add, parts)
    for label in np.array(classes)[answers.known].tolist():
        if label not in answers.recall and (short := [x for x in skipped if x.label == label]):
            raise TooLittleDataError(none_long_enough(f" of {label!r}", short, contract))
    found = answers, plays, watched, list(normal), skipped
    return Evaluation(contract, *found, len(parts), scoring.tuning, notes=notes)


def at_any_rate(contract: Contract) -> Contract:
    """The contract without its lowest rates, so that one slow stretch stops no evaluation."""
    sensors = tuple(structs.replace(spec, min_rate_hz=None) for spec in contract.sensors)
    return structs.replace(contract, sensors=sensors)


def _scenes(model: Snapshot, held: Sequence[Stretch], spare: Sequence[Stretch]) -> list[Recording]:
    """Each scene by itself. One that is shorter than the window gets what lies around it."""
    contract, rules = model.manifest.contract, model.manifest.events
    least_s = contract.window.seconds if contract.window.kind == "fixed" else 0.0
    background = rules.background if rules else ()
    recordings, takes = [], []
    for one in held:
        is_take = len(one.scenes) == 1 and one.scenes[0].label not in background
        if rules and is_take and one.seconds < least_s:
            takes.append(one)  # as in training, it lies between others
        else:
            recordings += one.recordings(least_s)
    for stream in as_streams(takes, contract, background, [*held, *spare]):
        recordings += [one for one in stream.recordings(least_s) if one.label not in background]
    return recordings


def _too_slow(stretches: Sequence[Stretch], contract: Contract) -> list[str]:
    """A note on the stretches that a device would refuse. If that is most, they are refused."""
    errors = {}
    for one in stretches:
        try:
            Cutter.of(one.signals, contract)
        except ContractError as error:
            errors[one] = f"{one.name}: {error}"
    if 2 * len(errors) > len(stretches):
        raise ContractError(next(iter(errors.values())))
    if not errors:
        return []
    names = some_of([one.name for one in errors])
    return [f"A device would find these too slow, and they were scored interpolated: {names}."]
