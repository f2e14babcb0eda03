"""Makes a fit into a model: one to stream through, or a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec import structs

from edge.model.anomaly import Normal
from edge.model.file import ModelFile
from edge.model.learner import Snapshot
from edge.model.manifest import Manifest
from export.fitting.calibration import calibrate
from export.fitting.corpus import evenly, spread
from export.fitting.fitting import Fit
from export.fitting.rates import with_min_rates
from export.graphs.parity import check_parity
from export.graphs.readout import with_readout
from export.training.job import Job

PARITY_WINDOWS = 32
KNOWN_ANSWERS = 4
PROBES_PER_CLASS, MOST_PROBES = 50, 400
KNOWN_VALUES = 50_000  # large windows get fewer known answers


def snapshot_of(job: Job, fit: Fit, normal: Normal | None = None) -> Snapshot:
    contract, classes = job.corpus.contract, job.corpus.classes
    teaching, calibration, novelty = calibrate(fit)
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


def build_file(job: Job, fit: Fit, model: Snapshot, facts: Mapping[str, Any]) -> ModelFile:
    graph = with_readout(fit.onnx, fit.beta, model.classes)
    probe = job.examples.subset(evenly(np.arange(len(job.examples)), PARITY_WINDOWS))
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
