"""``evaluate --method all``: every method on the same folds."""

import math
import statistics
import time
from dataclasses import replace
from typing import Any

from edge.api.model import Model
from edge.model.archive import pack_model
from edge.progress import Progress
from edge.recordings import Recording
from export.datasets import Dataset
from export.fitting.corpus import Corpus
from export.fitting.settings import Settings
from export.graphs.parity import ParityError
from export.methods.base import UnsuitableMethodError
from export.methods.limits import Footprint
from export.methods.registry import METHOD_NAMES, get_method
from export.training.held_out import one_thread
from export.training.trainer import evaluate_settings, train_model
from firmware_bridge.errors import UsageError

TIMED_WINDOWS = 50


@one_thread()
def compare_methods(
    dataset: Dataset, settings: Settings, progress: Progress
) -> tuple[list[dict[str, Any]], list[str]]:
    """A row for each method, and the notes. One that does not fit the data says why."""
    if settings.options:
        raise UsageError("An --option belongs to one method. Name it with --method.")
    rows, notes = [], []
    for done, name in enumerate(METHOD_NAMES):
        progress(f"Trying {name}", done, len(METHOD_NAMES))
        try:
            row, own_notes = _measure(replace(dataset, lessons=[]), replace(settings, method=name))
        except (UnsuitableMethodError, ParityError) as error:
            row, own_notes = {"skipped": str(error)}, []
        rows.append({"method": name, **row})
        notes += own_notes
    return rows, list(dict.fromkeys(notes))


def _measure(dataset: Dataset, settings: Settings) -> tuple[dict[str, Any], list[str]]:
    get_method(settings.method, {})  # its imports are not training time
    started = time.perf_counter()
    training = train_model(dataset, settings, score=False)
    seconds = time.perf_counter() - started
    evaluation, notes = evaluate_settings(dataset, settings)
    answers, file = evaluation.answers, training.file
    footprint = Footprint(file.manifest.hidden, weights=len(file.graph) // 4, per_window=0)
    return {
        "accuracy": answers.accuracy,
        "balanced_accuracy": answers.balanced_accuracy,
        "windows": len(answers),
        "training_s": round(seconds, 3),
        "latency_ms": round(_latency_s(training.model, answers.recordings[0]) * 1000, 4),
        "file_bytes": len(pack_model(file)),
        "device_mb": math.ceil(footprint.device_mb),
    }, notes


def _latency_s(model: Model, recording: Recording) -> float:
    """The median time of ``predict`` on one raw window."""
    corpus = Corpus.of([recording], model.manifest.contract, model.classes)
    windows = corpus.raw().examples(corpus.windows()[:1]).inputs
    times = []
    for _ in range(TIMED_WINDOWS):
        started = time.perf_counter()
        model.predict(windows)
        times.append(time.perf_counter() - started)
    return statistics.median(times)
