"""Makes a fit into a model: one to stream through, or a file."""

from typing import Any

import numpy as np
from msgspec import structs

from edge.api.model import Model
from edge.arrays import Floats32, Ints
from edge.model.anomaly import Normal
from edge.model.carrying import carrying
from edge.model.file import ModelFile
from edge.model.learner import Snapshot
from edge.model.lesson import Lesson
from edge.model.manifest import Manifest
from edge.progress import Progress, silent
from export.fitting import fitting
from export.fitting.calibration import UNCALIBRATED, Calibrated, calibrate
from export.fitting.corpus import evenly, spread
from export.fitting.fitting import Fit
from export.fitting.rates import with_min_rates
from export.graphs.parity import check_parity
from export.graphs.readout import with_readout
from export.scoring.evaluation import Scoring
from export.training.job import Job

PARITY_WINDOWS = 32
KNOWN_ANSWERS = 4
MOST_NAMED = 2000  # groups, and lessons
PROBES_PER_CLASS, MOST_PROBES = 50, 400
KNOWN_VALUES = 50_000  # large windows get fewer known answers


def trained_file(job: Job, progress: Progress = silent, held_out: object = None) -> ModelFile:
    """Fit a whole model, check its answers, and pack it with its lessons."""
    fit = _fit(job, progress)
    progress("Calibrating", 0, 1)
    model = _snapshot(job, fit, calibrate(fit), job.normal())
    corpus, refs = job.windows
    probe = corpus.examples([refs[row] for row in evenly(np.arange(len(refs)), PARITY_WINDOWS)])
    values = sum(windows[0].size for windows in probe.inputs.values())
    count = max(1, min(KNOWN_ANSWERS, KNOWN_VALUES // values))
    known = probe.subset(evenly(np.arange(len(probe)), count)).inputs
    facts = _facts(job) | {"ridge": fit.fitted.ridge, "details": fit.fitted.details}
    manifest = structs.replace(
        model.manifest,
        contract=with_min_rates(job.corpus, model),
        known_scores=tuple(map(tuple, (fit.graph.hidden(known) @ fit.beta).tolist())),
        training=facts | {"held_out": held_out} if held_out else facts,
    )
    graph, probes = fit.onnx, None
    if model.classes:
        graph, probes = with_readout(graph, fit.beta, model.classes), _probes(fit)
        check_parity(graph, probe.inputs, fit.fitted.features.transform(probe.inputs) @ fit.beta)
    file = ModelFile.build(
        manifest, graph, fit.statistics, known, model.novelty, (), model.normal, probes
    )
    lessons = [
        Lesson.of(str(x.label), x.signals, x.lesson_id, x.lesson_created or "unknown")
        for x in job.lessons
    ]
    return carrying(file, lessons, job.settings.backups)


def quick_model(job: Job, scoring: Scoring) -> Snapshot:
    """Fit only as much of a model as this scoring looks at."""
    if not job.trained:
        return Model(trained_file(job)).learner.snapshot()
    fit = _fit(job, silent)
    calibrated = calibrate(fit) if scoring.stream or scoring.alarms else UNCALIBRATED
    return _snapshot(job, fit, calibrated, job.normal() if scoring.alarms else None)


def _fit(job: Job, progress: Progress) -> Fit:
    corpus, refs = job.windows
    lessons = corpus.groups[[one.lesson_id is not None for one in corpus.recordings]].tolist()
    return fitting.fit(
        job.method, corpus.examples(refs, progress), job.settings.seed, progress, lessons
    )


def _facts(job: Job) -> dict[str, Any]:
    """How the model was trained, for ``inspect``, for ``evaluate`` and for its successor."""
    settings, recordings = job.settings, job.corpus.recordings
    facts = {
        "seed": settings.seed,
        "options": dict(sorted(settings.options.items())),
        "recordings": len(recordings),
        "windows": len(job.windows[1]),
        "groups": sorted({str(one.group) for one in recordings})[:MOST_NAMED],
    }
    given = {
        "window": float(settings.window) if isinstance(settings.window, int) else settings.window,
        "hop": settings.hop and float(settings.hop),
        "channels": list(settings.channels),
        "declared_normal": list(settings.normal),
        "lessons": sorted(str(one.lesson_id)[:8] for one in job.lessons)[:MOST_NAMED],
    }
    return facts | {key: value for key, value in given.items() if value}


def _probes(fit: Fit) -> tuple[Floats32, Ints]:
    counted = fit.sample.counted
    hidden, labels = fit.sample.hidden[counted], fit.sample.examples.labels[counted]
    rows = spread(labels, min(PROBES_PER_CLASS, MOST_PROBES // fit.beta.shape[1]))
    return hidden[rows], labels[rows]


def _snapshot(job: Job, fit: Fit, calibrated: Calibrated, normal: Normal | None) -> Snapshot:
    contract, classes = job.corpus.contract, job.trained
    teaching, calibration, novelty = calibrated
    manifest = Manifest(
        method=job.settings.method,
        classes=classes,
        contract=contract,
        hidden=len(fit.beta),
        mixing=fit.fitted.mixing,
        teaching=teaching,
        calibration=calibration,
        anomaly=normal.spec if normal else None,
        events=job.rules,
    )
    return Snapshot(manifest, fit.graph, classes, fit.beta, novelty, normal)
