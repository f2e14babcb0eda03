"""Fits a method, exports it, and counts the readout's statistics from the exported graph."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from edge.arrays import Bools, Floats, Floats32, Ints
from edge.model import cholesky
from edge.model.graph import Graph
from edge.model.readout import Statistics
from edge.progress import Progress
from export.fitting.corpus import spread
from export.graphs.features import features_to_onnx
from export.methods.base import Examples, Fitted, Method
from export.methods.folds import inner_folds
from firmware_bridge.errors import FieldelmError

CHUNK_VALUES = 2_000_000
MOST_CHUNK_ROWS = 512
SAMPLE_ROWS = 2400


@dataclass(frozen=True, eq=False)
class CalibrationSet:
    """A bounded share of the training windows, spread over each class, to calibrate on."""

    examples: Examples
    hidden: Floats32
    folds: Ints  # by group
    weights: Floats  # so that the sample counts as all the windows do
    counted: Bools  # in the readout, unlike the windows of lessons


@dataclass(frozen=True, eq=False)
class Fit:
    """A feature map, as a graph, and the readout that was fitted to it."""

    fitted: Fitted
    onnx: bytes  # ends in ``hidden``
    graph: Graph
    statistics: Statistics
    beta: Floats
    sample: CalibrationSet


def fit(
    method: Method, examples: Examples, seed: int, progress: Progress, lessons: Collection[int] = ()
) -> Fit:
    """Fit a method to examples, and count them into a readout.

    The groups in ``lessons`` shape the features, but are not counted. Classes that only they have
    come last, and get no column.
    """
    fitted = _fitted(method, examples, seed, progress)
    examples = fitted.examples or examples
    progress("Exporting to ONNX", 0, 1)
    onnx = features_to_onnx(fitted.features, examples.contract)
    graph, labels = Graph(onnx), examples.labels
    counted = ~np.isin(examples.groups, list(lessons))
    class_weights = _class_weights(labels[counted], len(examples.classes), fitted.balanced)
    kept = spread(labels, SAMPLE_ROWS // len(examples.classes))
    weights = class_weights[labels]
    statistics, hidden = _count(graph, fitted, examples, weights * counted, kept, progress)
    if copies := fitted.copies:
        own_weights = class_weights[copies.labels] * ~np.isin(copies.groups, list(lessons))
        statistics.add(finite(graph.hidden(copies.inputs)), copies.labels, own_weights)
    if lessons:
        statistics.b = statistics.b[:, : labels[counted].max(initial=-1) + 1]
    shares = np.bincount(labels, weights)[labels[kept]] / np.bincount(labels[kept])[labels[kept]]
    folds = inner_folds(labels, examples.groups)[kept]
    beta = cholesky.solve(factor(statistics), statistics.b)
    sample = CalibrationSet(examples.subset(kept), hidden, folds, shares, counted[kept])
    return Fit(fitted, onnx, graph, statistics, beta, sample)


def _fitted(method: Method, examples: Examples, seed: int, progress: Progress) -> Fitted:
    try:
        return method.fit(examples, seed, progress)
    except np.linalg.LinAlgError as error:
        raise FieldelmError(
            f"The method's equations have no solution on these recordings ({error}). Look for "
            "corrupt rows, or leave out odd channels with --channels."
        ) from error


def _class_weights(labels: Ints, classes: int, balanced: bool) -> Floats:
    sizes, weights = np.bincount(labels, minlength=classes), np.ones(classes)
    if balanced and len(labels):
        weights[sizes > 0] = len(labels) / np.count_nonzero(sizes) / sizes[sizes > 0]
    return weights


def _count(
    graph: Graph,
    fitted: Fitted,
    examples: Examples,
    weights: Floats,
    kept: Ints,
    progress: Progress,
) -> tuple[Statistics, Floats32]:
    """The statistics of all the windows, and the hidden rows of the ``kept`` ones."""
    units = graph.hidden(examples.subset(kept[:1]).inputs).shape[1]
    values = sum(windows[0].size for windows in examples.inputs.values())
    step = max(1, min(MOST_CHUNK_ROWS, CHUNK_VALUES // values))
    statistics = Statistics.empty(units, len(examples.classes), fitted.ridge, fitted.mixing)
    sampled = []
    for start in range(0, len(examples), step):
        progress("Fitting the readout", start, len(examples))
        rows = np.arange(start, min(start + step, len(examples)))
        hidden = finite(graph.hidden(examples.subset(rows).inputs))
        statistics.add(hidden, examples.labels[rows], weights[rows])
        sampled.append(hidden[np.isin(rows, kept)])
    return statistics, np.concatenate(sampled)


def finite(hidden: Floats32) -> Floats32:
    """Give the rows back, or refuse data that overflows the graph."""
    if not np.isfinite(hidden).all():
        raise FieldelmError(
            "The recordings hold values too large for the model's 32-bit arithmetic. "
            "Check their unit, and look for corrupt rows."
        )
    return hidden


def factor(statistics: Statistics) -> Floats:
    """The Cholesky factor R, where A = R'R."""
    try:
        return cholesky.factor_in_place(statistics.a.copy())
    except np.linalg.LinAlgError as error:
        raise FieldelmError("The readout has no solution. Use a larger ridge.") from error
