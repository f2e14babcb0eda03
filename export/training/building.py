"""Makes a fit into a model: one to stream through, or a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import structs

from edge.model.anomaly import Normal
from edge.model.file import ModelFile
from edge.model.learner import Snapshot
from edge.model.manifest import Manifest
from edge.progress import Progress, silent
from export.fitting.calibration import UNCALIBRATED, Calibrated, calibrate
from export.fitting.corpus import evenly, spread
from export.fitting.fitting import Fit, fit
from export.fitting.rates import with_min_rates
from export.graphs.parity import check_parity
from export.graphs.readout import with_readout
from export.scoring.evaluation import Scoring
from export.training.job import Job

PARITY_WINDOWS = 32
KNOWN_ANSWERS = 4
PROBES_PER_CLASS, MOST_PROBES = 50, 400
KNOWN_VALUES = 50_000  # large windows get fewer known answers


def whole_model(job: Job, progress: Progress = silent) -> tuple[Fit, Snapshot]:
    """Fit all that a device needs of a model."""
    result = fit(
        job.method, job.corpus.examples(job.windows, progress), job.settings.seed, progress
    )
    progress("Calibrating", 0, 1)
    return result, _snapshot(job, result, calibrate(result), job.normal())


def quick_model(job: Job, scoring: Scoring) -> Snapshot:
    """Fit only as much of a model as this scoring looks at."""
    result = fit(job.method, job.examples, job.settings.seed, silent)
    calibrated = calibrate(result) if scoring.stream or scoring.alarms else UNCALIBRATED
    normal = job.normal() if scoring.alarms else None
    return _snapshot(job, result, calibrated, normal)


def build_file(job: Job, fit: Fit, model: Snapshot, facts: Mapping[str, Any]) -> ModelFile:
    """Export a model, check its answers, and pack it with its lessons."""
    graph = with_readout(fit.onnx, fit.beta, model.classes)
    rows = evenly(np.arange(len(job.windows)), PARITY_WINDOWS)
    probe = job.corpus.examples([job.windows[row] for row in rows])
    check_parity(graph, probe.inputs, fit.fitted.features.transform(probe.inputs) @ fit.beta)
    values = sum(windows[0].size for windows in probe.inputs.values())
    count = max(1, min(KNOWN_ANSWERS, KNOWN_VALUES // values))
    known = probe.subset(evenly(np.arange(len(probe)), count)).inputs
    manifest = structs.replace(
        model.manifest,
        contract=with_min_rates(job.corpus, model),
        known_scores=tuple(map(tuple, (fit.graph.hidden(known) @ fit.beta).tolist())),
        training=dict(facts),
    )
    labels = fit.sample.examples.labels
    rows = spread(labels, min(PROBES_PER_CLASS, MOST_PROBES // len(model.classes)))
    parts = model.novelty, job.lessons, model.normal, (fit.sample.hidden[rows], labels[rows])
    return ModelFile.build(manifest, graph, fit.statistics, known, *parts)


def _snapshot(job: Job, fit: Fit, calibrated: Calibrated, normal: Normal | None) -> Snapshot:
    contract, classes = job.corpus.contract, job.corpus.classes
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
