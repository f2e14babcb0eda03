"""Puts a fit, its calibration and its lessons into a model file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from edge.model.file import ModelFile
from edge.model.manifest import Calibration, Contract, Manifest, Teaching
from export.graphs.parity import check_parity
from export.graphs.readout import with_readout
from export.methods.base import Examples
from export.training.corpus import evenly
from export.training.fitting import Fit
from export.training.job import Job

PARITY_WINDOWS = 32
KNOWN_ANSWERS = 4
KNOWN_VALUES = 50_000  # large windows get fewer known answers


def build_file(
    job: Job, examples: Examples, fit: Fit, contract: Contract, training: Mapping[str, Any]
) -> ModelFile:
    graph = with_readout(fit.onnx, fit.beta, examples.classes)
    probe = examples.subset(evenly(np.arange(len(examples)), PARITY_WINDOWS))
    check_parity(graph, probe.inputs, fit.fitted.features.transform(probe.inputs) @ fit.beta)
    values = sum(windows[0].size for windows in probe.inputs.values())
    count = max(1, min(KNOWN_ANSWERS, KNOWN_VALUES // values))
    known = probe.subset(evenly(np.arange(len(probe)), count)).inputs
    manifest = Manifest(
        method=job.settings.method,
        classes=examples.classes,
        contract=contract,
        hidden=len(fit.beta),
        mixing=fit.fitted.mixing,
        teaching=Teaching(contract.window.hop_s, 5.0, 10.0, 40),
        calibration=Calibration(),
        known_scores=tuple(map(tuple, (fit.graph.hidden(known) @ fit.beta).tolist())),
        training=dict(training),
    )
    return ModelFile.build(manifest, graph, fit.statistics, known, None, job.lessons)
