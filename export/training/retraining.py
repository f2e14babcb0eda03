"""Trains a successor to a device's model, and holds the two against each other on its lessons."""

import math
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from msgspec import Struct

from edge.api.model import Model
from edge.model.carrying import backups_in
from edge.model.file import ModelFile
from edge.progress import Progress
from edge.recordings import Recording
from export.datasets import Dataset
from export.fitting.corpus import some_of
from export.fitting.settings import Settings
from export.methods.registry import METHOD_NAMES
from export.scoring.evaluation import Evaluation, Exam, Scoring, evaluate
from export.scoring.folds import split
from export.scoring.stretches import stretches_of
from export.training.building import trained_file
from export.training.held_out import one_thread
from export.training.job import Job, prepare
from export.training.trainer import Training, train_job
from firmware_bridge.errors import UsageError

MOST_LOST = 0.1  # of any one measure, however much the others gain


class Measure(Struct):
    """The share of a label's lesson windows that each model got right in one respect."""

    label: str
    measure: str  # "recognised", "under the limit" or "over the limit"
    held_out: bool  # a new class's only lesson cannot be
    old: float
    new: float


class Comparison(Struct):
    """How a new model does beside the old."""

    measures: list[Measure]
    worse: list[str]  # each way in which the new model is worse


def inherited(old: ModelFile) -> Settings:
    """The settings that a model was trained with."""
    manifest, window = old.manifest, old.manifest.contract.window
    facts = manifest.training
    settings = Settings(
        method=manifest.method if manifest.method in METHOD_NAMES else "auto",
        options=facts.get("options", {}),
        window=facts.get("window"),
        hop=facts.get("hop"),
        channels=tuple(facts.get("channels", ())),
        seed=facts.get("seed", 0),
        background=manifest.events.background if manifest.events else (),
        backups=(old,),
    )
    if manifest.classes or window.kind != "fixed":
        return settings
    return replace(settings, window=window.seconds)  # its lessons were cut to suit it


def with_device_lessons(
    dataset: Dataset, own: Sequence[Recording], old: ModelFile, data: Sequence[Path]
) -> Dataset:
    """Add a device's lessons to some data, whose copies of them may be from an earlier pull.

    Such a copy counts only if its label was corrected by hand since that pull.
    """
    pulled_as = {k: x for f in backups_in(data) for k, x in f.records.labels(f.lessons).items()}
    lessons = {one.lesson_id: one for one in own}
    known = old.records.undone.union(lesson.id for lesson in old.lessons)
    for one in dataset.lessons:
        is_corrected = one.label != pulled_as.get(str(one.lesson_id), one.label)
        if one.lesson_id not in known or (is_corrected and one.lesson_id in lessons):
            lessons[one.lesson_id] = one
    return replace(dataset, lessons=list(lessons.values()))


@one_thread()
def retrain(
    file: ModelFile, dataset: Dataset, settings: Settings, progress: Progress
) -> tuple[Training, Comparison]:
    """Train on the data and the old model's lessons, and compare the result with the old model."""
    old = Model(file)
    if file.manifest.classes and not dataset.recordings:
        raise UsageError(
            f"Model {old.id} was trained on recordings, and the device has only its lessons. "
            "Give those recordings as DATA, or the new model would forget them."
        )
    job = prepare(dataset, settings, progress)
    training = train_job(job, progress, score=False)
    new, worse = training.model, []
    if lost := [label for label in old.classes if label not in new.classes]:
        worse.append(f"It lacks the class {some_of(lost)}.")
    unusable = new.learner.unusable.keys()
    if lost := sorted(key[:8] for key in unusable - old.learner.unusable.keys()):
        worse.append(f"It cannot learn lesson {some_of(lost)}.")
    known = (old.learner.labels.keys() - old.learner.unusable.keys()) - unusable
    lessons = [one for one in job.lessons if one.lesson_id in known]
    measures = _measures(old, new, job, lessons, progress) if lessons else []
    return training, Comparison(measures, [*worse, *_losses(measures)])


def _measures(
    old: Model, new: Model, job: Job, lessons: Sequence[Recording], progress: Progress
) -> list[Measure]:
    counts, trained = Counter(one.label for one in lessons), {*old.manifest.classes, *job.trained}
    alone = [one for one in lessons if counts[one.label] == 1 and one.label not in trained]
    others = [one for one in lessons if one not in alone]
    # A lesson that shaped the old model's features flatters it, even when it is held out.
    shaped = set(old.manifest.training.get("lessons", ()))
    fresh = {one.label for one in others if str(one.lesson_id)[:8] not in shaped}
    others = [x for x in others if x.label not in fresh or str(x.lesson_id)[:8] not in shaped]
    pairs = list(_held_out(old, job, others, progress)) if others else []
    if alone:
        pairs.append((_exam(old, alone), _exam(new, alone)))
    classes = sorted({*old.classes, *new.classes, *map(str, counts)})
    before, after = (
        evaluate(exams, model.manifest.contract, classes, Scoring(alarms=True))
        for model, exams in zip((old, new), zip(*pairs, strict=True), strict=True)
    )
    normal = new.manifest.anomaly.includes if new.manifest.anomaly else bool
    faults = [label for label in classes if not normal(label)]
    shares, seen = _shares(after, faults), {one.label for one in alone}
    return [
        Measure(label, name, label not in seen, share, shares.get((label, name), 0.0))
        for (label, name), share in sorted(_shares(before, faults).items())
    ]


def _held_out(
    old: Model, job: Job, lessons: Sequence[Recording], progress: Progress
) -> Iterator[tuple[Exam, Exam]]:
    """Both models without some of the lessons, which they are then scored on."""
    folds = split(stretches_of(lessons), (), math.inf)
    for done, number in enumerate(folds.numbers):
        progress("Comparing on held-out lessons", done, len(folds.numbers))
        held = [one.scenes[0].source for one in folds.fold(number).held]
        kept = [one for one in job.lessons if one not in held]
        ids = {one.lesson_id for one in kept}
        files = (
            old.file.with_lessons([lesson for lesson in old.file.lessons if lesson.id in ids]),
            trained_file(replace(job, lessons=kept)),
        )
        yield _exam(Model(files[0]), held), _exam(Model(files[1]), held)


def _exam(model: Model, lessons: Sequence[Recording]) -> Exam:
    return Exam(model.learner.snapshot(), stretches_of(lessons))


def _shares(found: Evaluation, faults: Collection[str]) -> dict[tuple[str, str], float]:
    answers, shares = found.answers, {}
    for label, recall in answers.recall.items():
        if answers.known.sum() > 1 and answers.known[answers.classes.index(label)]:
            shares[label, "recognised"] = recall
    for label, own in found.anomaly.by_label.items() if found.anomaly else ():
        if label in faults:
            shares[label, "over the limit"] = own.over_limit
        else:
            shares[label, "under the limit"] = 1 - own.over_limit
    return shares


def _losses(measures: Sequence[Measure]) -> Iterator[str]:
    if not measures:
        yield "Nothing could be compared, so it may be worse. Teach the device more first."
        return
    for x in measures:
        if x.old - x.new > MOST_LOST:
            yield f"{x.label!r} is {x.measure} in {x.new:.0%} of its windows, from {x.old:.0%}."
    if (loss := statistics.fmean(x.old - x.new for x in measures)) > 0:
        yield f"It is {100 * loss:.2g} points lower on average."
