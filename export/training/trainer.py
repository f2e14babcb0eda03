"""Trains a model on a whole data set."""

from dataclasses import dataclass
from typing import Any

from edge.model.file import ModelFile
from edge.progress import Progress, silent
from export.datasets import Dataset
from export.training.building import build_file
from export.training.fitting import fit
from export.training.job import Job, prepare
from export.training.rates import with_min_rates
from export.training.settings import Settings


@dataclass(frozen=True, eq=False)
class Training:
    file: ModelFile
    notes: list[str]


def train_model(
    dataset: Dataset, settings: Settings, progress: Progress = silent, *, score: bool = True
) -> Training:
    """The same data and settings give the same bytes."""
    job = prepare(dataset, settings)
    corpus = job.corpus
    examples = corpus.examples(corpus.spots(corpus.training_hop_s()), progress)
    result = fit(job.method, examples, settings.seed, progress)
    facts = _facts(job) | {"windows": len(examples), "details": result.fitted.details}
    file = build_file(job, examples, result, with_min_rates(corpus, result), facts)
    return Training(file, list(job.notes))


def _facts(job: Job) -> dict[str, Any]:
    return {"seed": job.settings.seed, "recordings": len(job.corpus.recordings)}
