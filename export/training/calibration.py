"""Sets the lessons' weight, the confidence and the unknown limits from the training windows.

The last two come from answers for groups that are left out in turn, as a stream's will be new.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, special

from edge.arrays import Floats, Floats32, Ints
from edge.learning import cholesky
from edge.learning.novelty import ONE_GROUP_LIMIT, Embedding, Novelty
from edge.learning.readout import Statistics
from edge.model.manifest import Calibration, Teaching
from export.methods.base import Examples
from export.training.corpus import evenly, spread
from export.training.fitting import Fit, factor

# How many times harder one window's length of a lesson pulls on its scores than the host's data
KNOWN_CLASS_PULL, NEW_CLASS_PULL = 2.0, 8.0
FULL_WEIGHT_WINDOWS = 10
LEVERAGE_ROWS = 200

SHARPNESS_RANGE = (0.1, 50.0)

DIMENSIONS, REFERENCES = 256, 1024
SHRINKAGE = 0.03  # of the mean variance, added to every direction before whitening
USUAL_QUANTILE = 0.25  # of a class's held-out distances; higher ones describe its odd groups
KNOWN_SHARE = 0.95  # of held-out windows lie within the limits
NARROWEST_LIMIT = 0.75  # groups that are nearly copies would otherwise leave no room at all


class HeldOut(NamedTuple):
    """What models that never saw a window's fold made of it."""

    labels: Ints
    scores: Floats
    from_own_class: Floats
    from_answer: Floats


def calibrate(fit: Fit) -> tuple[Teaching, Calibration, Novelty]:
    examples = fit.sample.examples
    sketch = _sketch(len(fit.beta))
    novelty = _novelty(fit.sample.hidden, examples.labels, sketch)
    held_out = HeldOut(*map(np.concatenate, zip(*_held_out(fit, sketch), strict=True)))
    limits = _limits(held_out, examples)
    calibration = Calibration(sharpness(held_out.scores, held_out.labels), tuple(limits.tolist()))
    return _teaching(fit), calibration, replace(novelty, limits=limits)


def sharpness(scores: Floats, labels: Ints) -> float:
    """The softmax whose top value best predicts whether the answer is right.

    The targets stop short of 0 and 1, as in Platt's scaling: few windows cannot prove certainty.
    """
    right = (len(labels) * (scores.argmax(axis=1) == labels) + 1) / (len(labels) + 2)

    def loss(sharpness: float) -> float:
        top = special.softmax(sharpness * scores, axis=1).max(axis=1).clip(max=1 - 1e-9)
        return float(-(right * np.log(top) + (1 - right) * np.log1p(-top)).sum())

    return float(f"{optimize.minimize_scalar(loss, bounds=SHARPNESS_RANGE).x:.3g}")


def _limits(held_out: HeldOut, examples: Examples) -> Floats:
    """Each class's usual distance, times the one factor that leaves most windows known."""
    classes = range(len(examples.classes))
    own = (held_out.from_own_class[held_out.labels == label] for label in classes)
    usual = np.array([np.quantile(each, USUAL_QUANTILE) if len(each) else 1 for each in own]) + 1e-6
    ratios = held_out.from_answer / usual[held_out.scores.argmax(axis=1)]
    varied = [len(set(examples.groups[examples.labels == label])) > 1 for label in classes]
    floors = np.where(varied, NARROWEST_LIMIT, ONE_GROUP_LIMIT)
    limits: Floats = np.maximum(usual * np.quantile(ratios, KNOWN_SHARE), floors)
    return limits.round(4)


def _teaching(fit: Fit) -> Teaching:
    """A new row of weight w moves its own scores by wl / (1 + wl), where l is its leverage."""
    sample = fit.sample
    rows = sample.hidden[evenly(np.arange(len(sample.hidden)), LEVERAGE_ROWS)]
    whitened = linalg.solve_triangular(factor(fit.statistics), rows.T, trans="T")
    seen = float(np.median(np.square(whitened).sum(axis=0)))  # an unseen row's is seen / (1 - seen)
    unit = np.clip((1 - seen) / (seen + 1e-12), 1, sample.weights.sum())
    known, new = (float(f"{pull * unit:.3g}") for pull in (KNOWN_CLASS_PULL, NEW_CLASS_PULL))
    return Teaching(sample.examples.contract.window.hop_s, known, new, FULL_WEIGHT_WINDOWS)


def _held_out(fit: Fit, sketch: Floats32) -> Iterator[HeldOut]:
    sample, fitted, labels = fit.sample, fit.fitted, fit.sample.examples.labels
    units, class_count = fit.beta.shape
    blind = fitted.blind(sample.examples.inputs) if fitted.blind else {}
    for fold in np.unique(sample.folds).tolist():
        hidden, held = blind.get(fold, sample.hidden), sample.folds == fold
        kept = held if held.all() else ~held
        statistics = Statistics.empty(units, class_count, fitted.ridge, fitted.mixing)
        statistics.add(hidden[kept], labels[kept], sample.weights[kept])
        scores = hidden[held] @ cholesky.solve(factor(statistics), statistics.b)
        novelty = _novelty(hidden[kept], labels[kept], sketch)
        classes = (labels[held], scores.argmax(axis=1))
        yield HeldOut(labels[held], scores, *(novelty.distances(hidden[held], c) for c in classes))


def _novelty(hidden: Floats32, labels: Ints, sketch: Floats32) -> Novelty:
    """Without limits."""
    classes, rows = np.unique(labels, return_inverse=True)
    within = hidden - np.array([hidden[labels == label].mean(axis=0) for label in classes])[rows]
    covariance = (within.T @ within).astype(np.float64) / len(hidden)
    variance = hidden.var(axis=0).mean() + 1e-6 * np.square(hidden).mean()
    covariance[np.diag_indices_from(covariance)] += SHRINKAGE * (variance or 1.0)
    projection = linalg.solve_triangular(linalg.cholesky(covariance), sketch).astype(np.float32)
    embedding = Embedding(projection, hidden.mean(axis=0) @ projection)
    kept = spread(labels, REFERENCES // len(classes))
    return Novelty(embedding, embedding.points(hidden[kept]), labels[kept], np.empty(0))


def _sketch(units: int) -> Floats32:
    """Random orthogonal directions, which keep distances at a quarter of the size and time."""
    noise = np.random.RandomState(0).standard_normal((units, min(units, DIMENSIONS)))
    return np.linalg.qr(noise)[0].astype(np.float32)
