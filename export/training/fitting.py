"""Fits a method, exports it, and counts the readout's statistics from the exported graph."""

from dataclasses import dataclass

import numpy as np

from edge.arrays import Floats, Floats32, Ints
from edge.learning import cholesky
from edge.learning.readout import Statistics
from edge.model.graph import Graph
from edge.progress import Progress
from export.graphs.features import features_to_onnx
from export.methods.base import Examples, Fitted, Method
from export.methods.ridge import inner_folds
from export.training.corpus import spread
from firmware_bridge.errors import FieldelmError

CHUNK_VALUES = 2_000_000
MOST_CHUNK_ROWS = 512
SAMPLE_ROWS = 5000


@dataclass(frozen=True, eq=False)
class Sample:
    """A bounded share of the training windows, in order, to calibrate on."""

    hidden: Floats32
    labels: Ints
    folds: Ints  # by group
    held_out_scores: Floats  # each from a readout that did not see its fold


@dataclass(frozen=True, eq=False)
class Fit:
    fitted: Fitted
    onnx: bytes  # ends in ``hidden``
    graph: Graph
    statistics: Statistics
    beta: Floats
    sample: Sample
    class_weights: Floats  # how much each class counts in A and B


def fit(method: Method, examples: Examples, seed: int, progress: Progress) -> Fit:
    fitted = method.fit(examples, seed, progress)
    progress("Exporting to ONNX", 0, 1)
    onnx = features_to_onnx(fitted.features, examples.contract)
    graph = Graph(onnx)
    folds, weights = inner_folds(examples.labels, examples.groups), _weights(examples, fitted)
    kept = spread(examples.labels, SAMPLE_ROWS // len(examples.classes))
    parts, hidden = _count(graph, fitted, examples, weights, folds, kept, progress)
    statistics = Statistics.empty(*parts[0].b.shape, fitted.ridge, fitted.mixing)
    for part in parts:
        statistics.a += part.a
        statistics.b += part.b
    scores = np.zeros((len(kept), len(examples.classes)))
    for fold, part in enumerate(parts):
        held = folds[kept] == fold
        scores[held] = hidden[held] @ _solve(statistics.a - part.a, statistics.b - part.b)
    sample = Sample(hidden, examples.labels[kept], folds[kept], scores)
    beta = _solve(statistics.a.copy(), statistics.b)
    return Fit(fitted, onnx, graph, statistics, beta, sample, np.bincount(examples.labels, weights))


def _weights(examples: Examples, fitted: Fitted) -> Floats:
    if not fitted.balanced:
        return np.ones(len(examples))
    sizes = np.bincount(examples.labels)
    weights: Floats = len(examples) / np.count_nonzero(sizes) / sizes[examples.labels]
    return weights


def _count(
    graph: Graph,
    fitted: Fitted,
    examples: Examples,
    weights: Floats,
    folds: Ints,
    kept: Ints,
    progress: Progress,
) -> tuple[list[Statistics], Floats32]:
    """Each fold's statistics, without the ridge, and the hidden rows of the ``kept`` windows."""
    units = graph.hidden(examples.subset(kept[:1]).inputs).shape[1]
    values = sum(windows[0].size for windows in examples.inputs.values())
    step = max(1, min(MOST_CHUNK_ROWS, CHUNK_VALUES // values))
    parts, sampled, done = [], np.empty((len(kept), units), np.float32), 0
    for fold in range(folds.max() + 1):
        parts.append(Statistics.empty(units, len(examples.classes), 0.0, fitted.mixing))
        members = np.flatnonzero(folds == fold)
        for start in range(0, len(members), step):
            progress("Fitting the readout", done, len(examples))
            rows = members[start : start + step]
            hidden = finite(graph.hidden(examples.subset(rows).inputs))
            parts[fold].add(hidden, examples.labels[rows], weights[rows])
            wanted = np.isin(rows, kept)
            sampled[np.searchsorted(kept, rows[wanted])] = hidden[wanted]
            done += len(rows)
    return parts, sampled


def finite(hidden: Floats32) -> Floats32:
    if not np.isfinite(hidden).all():
        raise FieldelmError(
            "The recordings hold values too large for the model's 32-bit arithmetic. "
            "Check their unit, and look for corrupt rows."
        )
    return hidden


def _solve(a: Floats, b: Floats) -> Floats:
    """Overwrites ``a``."""
    try:
        return cholesky.solve(cholesky.factor_in_place(a), b)
    except np.linalg.LinAlgError as error:
        raise FieldelmError("The readout has no solution. Use a larger ridge.") from error
