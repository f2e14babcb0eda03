"""Sets the lessons' weight, the confidence and the unknown limits from the training windows.

The last two come from answers for groups that are left out in turn, as a stream's will be new.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from edge.arrays import Floats, Floats32, Ints
from edge.model import cholesky
from edge.model.manifest import Calibration, Teaching
from edge.model.novelty import ONE_GROUP_LIMIT, Embedding, Novelty
from edge.model.readout import Statistics
from export.fitting.corpus import evenly, spread
from export.fitting.fitting import CalibrationSet, Fit, factor
from export.methods.base import Examples

# How many times harder one window's length of a lesson pulls on its scores than the host's data
KNOWN_CLASS_PULL, NEW_CLASS_PULL = 3.0, 30.0
FULL_WEIGHT_WINDOWS = 10
LEVERAGE_ROWS = 200

SHARPNESS_RANGE = (0.1, 50.0)

DIMENSIONS, REFERENCES = 128, 512
SHRINKAGE = 0.03  # of the mean variance, added to every direction before whitening
USUAL_QUANTILE = 0.25  # higher ones describe a class's odd groups
KNOWN_SHARE = 0.95  # of held-out windows lie within the limits
UNRELATED = 1.4
# Groups that are nearly copies would otherwise leave no room at all.
LEAST_USUAL, NARROWEST_LIMIT = 0.6, 0.75


class Calibrated(NamedTuple):
    """What a model needs beside its readout, to learn lessons and to know its limits."""

    teaching: Teaching
    calibration: Calibration
    novelty: Novelty | None


UNCALIBRATED = Calibrated(Teaching(1.0, 1.0, 1.0, 1), Calibration(), None)


class HeldOut(NamedTuple):
    """What models that never saw a window's fold made of it."""

    labels: Ints
    scores: Floats
    distances: Floats  # in units of each class's usual distance


def calibrate(fit: Fit) -> Calibrated:
    """Choose a lesson's weight, the confidence's sharpness, and the limits of unknown."""
    examples, sketch = fit.sample.examples, _sketch(len(fit.beta))
    novelty = _novelty(fit.sample.hidden, examples.labels, sketch, np.ones(len(examples.classes)))
    usual = _usual_distances(novelty, fit.sample)
    held_out = HeldOut(*map(np.concatenate, zip(*_held_out(fit, sketch, usual), strict=True)))
    limits = np.maximum(usual * np.quantile(held_out.distances, KNOWN_SHARE), _floors(examples))
    limits = limits.round(4)[: fit.beta.shape[1]]
    kept = np.flatnonzero(fit.sample.counted)  # a device adds the references of its lessons
    kept = kept[_reference_rows(examples.labels[kept])] if len(kept) else kept
    points = novelty.embedding.points(fit.sample.hidden[kept])
    calibration = Calibration(sharpness(held_out.scores, held_out.labels), tuple(limits.tolist()))
    return Calibrated(
        _teaching(fit),
        calibration,
        Novelty(novelty.embedding, points, examples.labels[kept], limits),
    )


def sharpness(scores: Floats, labels: Ints) -> float:
    """The softmax whose top value best predicts whether the answer is right.

    The targets stop short of 0 and 1, as in Platt's scaling: few windows cannot prove certainty.
    """
    if scores.shape[1] == 1:  # nothing to measure until a lesson adds a class
        return Calibration().sharpness
    right = (len(labels) * (scores.argmax(axis=1) == labels) + 1) / (len(labels) + 2)

    def loss(sharpness: float) -> float:
        top = special.softmax(sharpness * scores, axis=1).max(axis=1).clip(max=1 - 1e-9)
        return float(-(right * np.log(top) + (1 - right) * np.log1p(-top)).sum())

    return float(f"{optimize.minimize_scalar(loss, bounds=SHARPNESS_RANGE).x:.3g}")


def _usual_distances(novelty: Novelty, sample: CalibrationSet) -> Floats:
    """For each class, how near its references lie to those of its other groups."""
    kept = _reference_rows(sample.examples.labels)
    groups, folds, labels = sample.examples.groups[kept], sample.folds[kept], novelty.labels
    apart = (groups[:, None] != groups) | (folds[:, None] != folds)  # one group is split by time
    distances = novelty.distances(novelty.references)
    nearest = distances.min(axis=1, where=apart & (labels[:, None] == labels), initial=UNRELATED)
    usual = np.ones(len(novelty.limits))
    for label in np.unique(labels):
        usual[label] = max(LEAST_USUAL, np.quantile(nearest[labels == label], USUAL_QUANTILE))
    return usual


def _floors(examples: Examples) -> Floats:
    groups = (examples.groups[examples.labels == label] for label in range(len(examples.classes)))
    return np.array([NARROWEST_LIMIT if len(set(own)) > 1 else ONE_GROUP_LIMIT for own in groups])


def _teaching(fit: Fit) -> Teaching:
    """A new row of weight w moves its own scores by wl / (1 + wl), where l is its leverage."""
    sample, hop_s = fit.sample, fit.sample.examples.contract.window.hop_s
    if not sample.counted.any():  # lessons have nothing to pull against
        return Teaching(hop_s, 1.0, 1.0, FULL_WEIGHT_WINDOWS)
    rows = sample.hidden[evenly(np.flatnonzero(sample.counted), LEVERAGE_ROWS)]
    whitened = linalg.solve_triangular(factor(fit.statistics), rows.T, trans="T")
    seen = float(np.median(np.square(whitened).sum(axis=0)))  # an unseen row's is seen / (1 - seen)
    unit = np.clip((1 - seen) / (seen + 1e-12), 1, sample.weights.sum())
    known, new = (float(f"{pull * unit:.3g}") for pull in (KNOWN_CLASS_PULL, NEW_CLASS_PULL))
    return Teaching(hop_s, known, new, FULL_WEIGHT_WINDOWS)


def _held_out(fit: Fit, sketch: Floats32, usual: Floats) -> Iterator[HeldOut]:
    sample, fitted, labels = fit.sample, fit.fitted, fit.sample.examples.labels
    units, class_count = len(fit.beta), len(sample.examples.classes)
    blind = fitted.blind(sample.examples.inputs) if fitted.blind else {}
    for fold in np.unique(sample.folds).tolist():
        hidden, held = blind.get(fold, sample.hidden), sample.folds == fold
        kept = held if held.all() else ~held
        statistics = Statistics.empty(units, class_count, fitted.ridge, fitted.mixing)
        statistics.add(hidden[kept], labels[kept], sample.weights[kept])
        scores = hidden[held] @ cholesky.solve(factor(statistics), statistics.b)
        novelty = _novelty(hidden[kept], labels[kept], sketch, usual)
        yield HeldOut(labels[held], scores, novelty.of(hidden[held]))


def _novelty(hidden: Floats32, labels: Ints, sketch: Floats32, limits: Floats) -> Novelty:
    classes, rows = np.unique(labels, return_inverse=True)
    within = hidden - np.array([hidden[labels == label].mean(axis=0) for label in classes])[rows]
    covariance = (within.T @ within).astype(np.float64) / len(hidden)
    variance = hidden.var(axis=0).mean() + 1e-6 * np.square(hidden).mean()
    covariance[np.diag_indices_from(covariance)] += SHRINKAGE * (variance or 1.0)
    projection = linalg.solve_triangular(linalg.cholesky(covariance), sketch).astype(np.float32)
    embedding = Embedding(projection, hidden.mean(axis=0) @ projection)
    kept = _reference_rows(labels)
    return Novelty(embedding, embedding.points(hidden[kept]), labels[kept], limits)


def _reference_rows(labels: Ints) -> Ints:
    return spread(labels, REFERENCES // len(np.unique(labels)))


def _sketch(units: int) -> Floats32:
    """Random orthogonal directions, which keep distances at a quarter of the size and time."""
    noise = np.random.RandomState(0).standard_normal((units, min(units, DIMENSIONS)))
    return np.linalg.qr(noise)[0].astype(np.float32)
