"""Trains a model on a whole data set, and says how well it should do on new data."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from edge.api.model import Model
from edge.model.file import ModelFile
from edge.progress import Progress, silent
from edge.tuning import AS_TRAINED, Tuning
from export.datasets import Dataset
from export.fitting.settings import Settings
from export.scoring.alarms import ENOUGH_NORMAL_S
from export.scoring.evaluation import Evaluation, TooLittleDataError
from export.training.building import trained_file
from export.training.held_out import held_out, one_thread
from export.training.job import Job, prepare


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


@one_thread()
def train_model(
    dataset: Dataset, settings: Settings, progress: Progress = silent, *, score: bool = True
) -> Training:
    """Train and score a model. The same data and settings give the same bytes."""
    return train_job(prepare(dataset, settings, progress), progress, score=score)


def train_job(job: Job, progress: Progress, *, score: bool) -> Training:
    """Train and score a model for a job that is prepared."""
    evaluation, notes = None, [*job.notes, *_little_normal(job)]
    if score:
        try:
            evaluation = held_out(job, progress)
            notes += evaluation.notes
        except TooLittleDataError as error:
            notes.append(f"The model has no score. {error}")
    model = Model(trained_file(job, progress, evaluation and _stored_scores(evaluation)))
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
    evaluation = held_out(job, progress, replay=replay, tuning=tuning)
    return evaluation, [*job.notes, *_little_normal(job), *evaluation.notes]


def _little_normal(job: Job) -> Iterator[str]:
    normal = [one for one in job.corpus.recordings if one.label not in job.settings.faults]
    seconds = sum(min(signal.seconds for signal in one.signals.values()) for one in normal)
    groups = len({one.group for one in normal})
    if job.watches and (seconds < ENOUGH_NORMAL_S or groups < 2):
        shown = f"{seconds:,.0f} s" if seconds >= 1 else f"{len(normal):,} recordings"
        why = ": it is all of one group" if groups < 2 else ""
        yield (
            f"The limit rests on {shown} of normal running, which proves little{why}. Record "
            "other days and loads too, or run 'fieldelm baseline' on the device."
        )


def _stored_scores(evaluation: Evaluation) -> dict[str, Any]:
    summary = evaluation.summary()
    kept = ("accuracy", "recall", "windows", "split", "optimistic", "stream", "anomaly")
    return {key: summary[key] for key in kept if summary[key] is not None}
