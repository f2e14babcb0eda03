"""Trains a model on a whole data set, and says how well it should do on new data."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from edge.api.model import Model
from edge.model.file import ModelFile
from edge.model.learner import Snapshot
from edge.progress import Progress, silent
from edge.tuning import AS_TRAINED, Tuning
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.scoring.alarms import ENOUGH_NORMAL_S
from export.scoring.evaluation import Evaluation, TooLittleDataError
from export.training.building import build_file, whole_model
from export.training.held_out import cross_validate, score_test_split
from export.training.job import Job, prepare

MOST_GROUPS_NAMED = 2000


@dataclass(frozen=True, eq=False)
class Training:
    """A trained model, its held-out score, and what the user should know."""

    model: Model
    evaluation: Evaluation | None
    notes: list[str]

    @property
    def file(self) -> ModelFile:
        """The model as it is stored."""
        return self.model.file


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep to one thread: the products are small, and idle threads spin against other programs."""
    with threadpool_limits(1):
        yield


@one_thread()
def train_model(
    dataset: Dataset, settings: Settings, progress: Progress = silent, *, score: bool = True
) -> Training:
    """Train and score a model. The same data and settings give the same bytes."""
    job = prepare(dataset, settings, progress)
    result, snapshot = whole_model(job, progress)
    evaluation, notes = None, [*job.notes, *_little_normal(job)]
    if score:
        try:
            evaluation = _held_out(job, snapshot, progress)
            notes += evaluation.notes
        except TooLittleDataError as error:
            notes.append(f"The model has no score. {error}")
    facts = _facts(job, evaluation) | {"ridge": result.fitted.ridge}
    model = Model(build_file(job, result, snapshot, facts | {"details": result.fitted.details}))
    for lesson, reason in model.learner.unusable.items():
        notes.append(f"Lesson {lesson[:8]} is kept, but this model cannot learn it. {reason}")
    return Training(model, evaluation, notes)


@one_thread()
def evaluate_settings(
    dataset: Dataset,
    settings: Settings,
    progress: Progress = silent,
    *,
    replay: bool = False,
    tuning: Tuning = AS_TRAINED,
) -> tuple[Evaluation, list[str]]:
    """The score that ``train_model`` would report, and the notes that go with it."""
    job = prepare(dataset, settings, progress)
    tuning.check(job.corpus.classes)
    if job.test_split:
        model = whole_model(job, progress)[1]
        evaluation = score_test_split(model, job.test_split, replay=replay, tuning=tuning)
    else:
        evaluation = cross_validate(job, progress, replay=replay, tuning=tuning)
    return evaluation, [*job.notes, *_little_normal(job), *evaluation.notes]


def _little_normal(job: Job) -> Iterator[str]:
    normal = [one for one in job.corpus.recordings if one.label not in job.settings.faults]
    seconds = sum(min(signal.seconds for signal in one.signals.values()) for one in normal)
    if job.watches and (seconds < ENOUGH_NORMAL_S or len({one.group for one in normal}) < 2):
        shown = f"{seconds:,.0f} s" if seconds >= 1 else f"{len(normal):,} recordings"
        yield (
            f"The limit rests on {shown} of normal running, which proves little. Record other "
            "days and loads too, or run 'fieldelm baseline' on the device."
        )


def _held_out(job: Job, model: Snapshot, progress: Progress) -> Evaluation:
    if job.test_split:
        return score_test_split(model, job.test_split, replay=False)
    return cross_validate(job, progress)


def _facts(job: Job, evaluation: Evaluation | None) -> dict[str, Any]:
    recordings = job.corpus.recordings
    facts: dict[str, Any] = {
        "seed": job.settings.seed,
        "options": dict(sorted(job.settings.options.items())),
        "recordings": len(recordings),
        "windows": len(job.windows),
        "groups": sorted({str(one.group) for one in recordings})[:MOST_GROUPS_NAMED],
    }
    if job.settings.normal:
        facts["declared_normal"] = list(job.settings.normal)
    if evaluation:
        summary = evaluation.summary()
        kept = ("accuracy", "recall", "windows", "split", "optimistic")
        facts["held_out"] = {key: summary[key] for key in kept}
        facts["held_out"] |= {key: summary[key] for key in ("stream", "anomaly") if summary[key]}
    return facts
