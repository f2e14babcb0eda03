"""Chooses what is scored: groups held out in turn, a test split, or new data for a model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from threadpoolctl import threadpool_limits

from edge.api.model import Model
from edge.model.learner import Snapshot
from edge.progress import Progress, silent
from edge.recordings import Recording
from edge.tuning import AS_TRAINED, Tuning
from export.datasets import Dataset
from export.fitting.corpus import skipped_note, some_of
from export.scoring.alarms import normal_labels
from export.scoring.evaluation import (
    TEST_SPLIT,
    Evaluation,
    Exam,
    Scoring,
    TooLittleDataError,
    evaluate,
)
from export.scoring.folds import Split
from export.scoring.stretches import stretches_of
from export.training.building import quick_model
from export.training.job import Job


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep to one thread: the products are small, and idle threads spin against other programs."""
    with threadpool_limits(1):
        yield


def held_out(
    job: Job, progress: Progress = silent, *, replay: bool = False, tuning: Tuning = AS_TRAINED
) -> Evaluation:
    """Score a job on its test split, or else fold by fold, with each setting chosen inside them.

    Without ``replay``, only a model that windows alone would misjudge is played as a stream.
    """
    if job.test_split:
        progress("Scoring the test split", 0, 1)
        model = quick_model(replace(job, lessons=()), Scoring(stream=True, alarms=True))
        return _on_test_split(model, job.test_split, replay=replay, tuning=tuning)
    split, contract, classes = job.split(), job.corpus.contract, job.corpus.classes
    if len(split.pieces) <= len(classes):
        raise TooLittleDataError(
            "Each class has a single window, so none can be held out and scored. Record more."
        )
    stream = _is_played(contract.window.kind, job.rules is not None, job.watches, replay)
    scoring = Scoring(stream, job.watches or bool(job.settings.faults), tuning)
    found = evaluate(_exams(job, split, scoring, progress), contract, classes, scoring)
    notes, skipped = list(found.notes), job.corpus.too_short
    optimistic = sorted({*split.by_time, *_taught_in_one_day(job)})
    if optimistic:
        notes.append(
            f"The score is optimistic for {some_of(optimistic, 6)}: with no second group to hold "
            "out, a class is split by time. Record it on another day, or with another person."
        )
    return replace(found, split=split.rule, optimistic=optimistic, skipped=skipped, notes=notes)


@one_thread()
def evaluate_model(
    model: Model,
    dataset: Dataset,
    progress: Progress = silent,
    *,
    replay: bool = False,
    tuning: Tuning = AS_TRAINED,
) -> Evaluation:
    """Score a model as it stands, with its lessons."""
    snapshot = model.learner.snapshot()
    tuning.check(snapshot.classes)
    progress("Scoring", 0, 1)
    if test_split := [one for one in dataset.recordings if one.held_out]:
        return _on_test_split(snapshot, test_split, replay=replay, tuning=tuning)
    recordings, notes = dataset.recordings or dataset.lessons, []
    if (strange := _strange_labels(snapshot, recordings)) and not _watches(snapshot):
        notes.append(
            f"The model has no class {some_of(strange)}, so those windows count as wrong. "
            f"Its classes are {some_of(model.classes, 12)}."
        )
    if seen := _seen(model, recordings):
        notes.append(
            f"The model was trained on or taught {some_of(sorted({str(r.group) for r in seen}))}, "
            "so this score is optimistic. Score other groups, or leave out --model."
        )
    found = _score(snapshot, recordings, replay, tuning)
    optimistic = sorted({str(one.label) for one in seen})
    return replace(found, optimistic=optimistic, notes=[*notes, *found.notes])


def _exams(job: Job, split: Split, scoring: Scoring, progress: Progress) -> Iterator[Exam]:
    for done, number in enumerate(split.numbers):
        progress("Scoring held-out folds", done, len(split.numbers))
        fold = split.fold(number)
        yield Exam(quick_model(job.within(fold), scoring), fold.held, fold.kept)


def _on_test_split(
    model: Snapshot, recordings: Sequence[Recording], *, replay: bool, tuning: Tuning = AS_TRAINED
) -> Evaluation:
    """Score on what the data set aside, where a label such as 'anomaly' is not for learning."""
    whole = replace(_score(model, recordings, replay, tuning), split=TEST_SPLIT)
    if not (strange := _strange_labels(model, recordings)) or _watches(model):
        return whole
    if not (known := [one for one in recordings if one.label in model.classes]):
        raise TooLittleDataError(
            f"The test split has none of the model's classes, only {some_of(strange)}. "
            "Give its files their labels, or leave its folder out."
        )
    found = _score(model, known, replay, tuning)
    note = f"Scored only as faults, as the model has no such class: {some_of(strange)}."
    return replace(
        found,
        split=TEST_SPLIT,
        watched=whole.watched,
        normal=whole.normal,
        notes=[note, *found.notes],
    )


def _score(
    model: Snapshot, recordings: Sequence[Recording], replay: bool, tuning: Tuning
) -> Evaluation:
    manifest, watches = model.manifest, _watches(model)
    stream = _is_played(manifest.contract.window.kind, manifest.events is not None, watches, replay)
    alarms = watches or any(one.label not in normal_labels(model) for one in recordings)
    classes = [*model.classes, *_strange_labels(model, recordings)]
    exam = Exam(model, stretches_of(recordings))
    found = evaluate([exam], manifest.contract, classes, Scoring(stream, alarms, tuning))
    return replace(found, notes=[*found.notes, *skipped_note(found.skipped, manifest.contract)])


def _is_played(kind: str, has_rules: bool, watches: bool, replay: bool) -> bool:
    """Whether a model is scored as a stream of events."""
    if kind == "still":
        return False
    return has_rules or (not watches and (replay or kind == "take"))


def _taught_in_one_day(job: Job) -> list[str]:
    """Each lesson is held out as a group, but those of one day may be moments apart."""
    days = {(str(x.label), str(x.lesson_created)[:10]) for x in job.corpus.recordings}
    counts = Counter(label for label, _ in days)
    return [] if job.trained else [label for label in counts if counts[label] == 1]


def _watches(model: Snapshot) -> bool:
    return bool(model.manifest.anomaly and model.manifest.anomaly.watches)


def _strange_labels(model: Snapshot, recordings: Sequence[Recording]) -> list[str]:
    return sorted({str(one.label) for one in recordings} - set(model.classes))


def _seen(model: Model, recordings: Sequence[Recording]) -> list[Recording]:
    groups = model.manifest.training.get("groups")
    trained = set(map(str, groups)) if isinstance(groups, list) else set()
    taught = {lesson.id for lesson in model.lessons}
    return [one for one in recordings if one.group in trained or one.lesson_id in taught]
