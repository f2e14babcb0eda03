"""Sums up the training features, and weighs their blocks by how they do on held-out groups."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Self

import numpy as np
from scipy import linalg, optimize, special

from edge.arrays import Bools, Floats, Floats32, Ints
from edge.progress import Progress
from export.methods.auto.blocks import Block
from export.methods.auto.sensors import SensorFeatures
from export.methods.auto.variation import Scales
from export.methods.base import Examples
from export.methods.folds import inner_folds

CHUNK = 512
VARIED_SHARE = 0.5
KEPT_ROWS = 1500
WILDEST = 100.0  # spreads; one corrupt window must not swamp the sums


@dataclass(eq=False)
class FoldSums:
    """Sums over the standardised rows Z of some groups, and their centred targets T."""

    index: int
    gram: Floats  # Z'Z, as if a share of the rows came from a changed set-up
    moments: Floats  # Z'T
    rows: Floats32  # a bounded sample of Z, to score candidates on
    labels: Ints


@dataclass(frozen=True, eq=False)
class Scatter:
    """What the projection needs to know of the training features."""

    centre: Floats32
    spread: Floats32
    jitter: Floats
    count: int
    folds: list[FoldSums]

    @classmethod
    def gather(
        cls,
        features: SensorFeatures,
        scales: Scales,
        examples: Examples,
        random: np.random.RandomState,
        progress: Progress,
    ) -> Self:
        """Measure the examples, a chunk at a time."""
        scatter = cls(*scales, len(examples), [])
        fold_of, done = inner_folds(examples.labels, examples.groups), 0
        shares = np.bincount(examples.labels, minlength=len(examples.classes)) / len(examples)
        targets = (np.eye(len(shares)) - shares).astype(np.float32)
        for index in np.unique(fold_of).tolist():
            members = random.permutation(np.flatnonzero(fold_of == index))
            room = math.ceil(len(members) * KEPT_ROWS / len(examples))
            gram = VARIED_SHARE * len(members) * scatter.jitter
            moments, kept = np.zeros((len(gram), len(targets))), []
            for first in range(0, len(members), CHUNK):
                progress("Measuring features", done, len(examples))
                chunk = examples.subset(members[first : first + CHUNK])
                rows = (features.transform(chunk.inputs) - scatter.centre) / scatter.spread
                rows = rows.clip(-WILDEST, WILDEST)
                exact = rows.astype(np.float64)  # 32-bit sums of like columns can lose definiteness
                gram += exact.T @ exact
                moments += exact.T @ targets[chunk.labels]
                kept.append(rows[: max(0, room - first)].copy())
                done += len(chunk)
            labels = examples.labels[members[:room]]
            scatter.folds.append(FoldSums(index, gram, moments, np.concatenate(kept), labels))
        return scatter

    @property
    def gram(self) -> Floats:
        """Z'Z over all the folds."""
        return reduce(np.add, [fold.gram for fold in self.folds])

    @property
    def plain_gram(self) -> Floats:
        """Z'Z of the rows as they were recorded."""
        return self.gram - VARIED_SHARE * self.count * self.jitter

    @property
    def moments(self) -> Floats:
        """Z'T over all the folds."""
        return reduce(np.add, [fold.moments for fold in self.folds])

    @property
    def rows(self) -> Floats32:
        """The sampled rows of all the folds."""
        return np.concatenate([fold.rows for fold in self.folds])


RIDGE = 0.05  # for rows of unit energy
STEPS = 4
CAUTION = 3.0  # the precision of the prior on each block's log weight
INDEPENDENT_WINDOWS = 300  # neighbouring windows repeat each other, so more prove no more
WIDEST = 8.0  # a log weight; a line search may try a wild one
SHARPNESS = 8.0
IDLE_SHARE = 0.05  # of its usual weight, which leaves a sensor some say for later lessons
# A doubtful block is left out unless it cuts the loss to this share, or the loss is slight anyway.
EARNED, SLIGHT_LOSS, LEFT_OUT_SHARE = 0.95, 2.0, 1e-4
FORGIVEN = 0.02  # caps the loss of one window, which may be mislabelled


def column_variances(blocks: Sequence[Block], scatter: Scatter) -> tuple[Floats, Floats]:
    """The prior variance of each column's coefficient, before and after weighing."""
    distinct = list(dict.fromkeys(blocks))
    block_of = np.array([distinct.index(block) for block in blocks])
    priors = np.array([block.prior for block in distinct])
    before = (priors / priors.sum() / np.bincount(block_of) / RIDGE)[block_of]
    if not scatter.moments.any():  # one class, so there is nothing to tell apart
        return before, before
    start = np.zeros(len(distinct) + 2)

    def loss_with(variances: Floats) -> float:
        return HeldOutLoss(scatter, block_of, variances)(start)[0]

    sensors = np.array([block.sensor for block in blocks])
    if len(names := np.unique(sensors)) > 1:
        muted = (_muted(before, sensors == name, IDLE_SHARE) for name in names)
        before = min([before, *muted], key=loss_with)
    if any(doubtful := [block.is_doubtful for block in blocks]):
        without = _muted(before, np.array(doubtful), LEFT_OUT_SHARE)
        if loss_with(before) > EARNED * loss_with(without) + SLIGHT_LOSS:
            before = without
    loss = HeldOutLoss(scatter, block_of, before)
    options = {"maxfun": STEPS, "maxiter": STEPS}
    found = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
    return before, loss.variances(found.x)


def _muted(variances: Floats, columns: Bools, share: float) -> Floats:
    """The variances, with those of some columns turned down to a share, and the same sum."""
    muted: Floats = variances * np.where(columns, share, 1)
    return muted * float(variances.sum() / muted.sum())


class HeldOutLoss:
    """Cross-entropy on each fold in turn, plus a normal prior, and its gradient.

    The point holds logarithms: a weight for each block, one for all, and the softmax's sharpness.
    """

    def __init__(self, scatter: Scatter, block_of: Ints, before: Floats) -> None:
        self.folds, self.block_of, self.before = scatter.folds, block_of, before
        self.gram, self.moments = scatter.gram, scatter.moments
        self.share = min(1.0, INDEPENDENT_WINDOWS / sum(len(fold.rows) for fold in self.folds))

    def variances(self, point: Floats) -> Floats:
        """Give each column's prior variance at a point."""
        logs = point[self.block_of] + point[-2]
        variances: Floats = self.before * np.exp(logs.clip(-WIDEST, WIDEST))
        return variances

    def __call__(self, point: Floats) -> tuple[float, Floats]:
        losses, gradients = zip(*(self._on(fold, point) for fold in self.folds), strict=True)
        pull = point * np.append(np.full(len(point) - 2, CAUTION), [1, 1])
        return self.share * sum(losses) + point @ pull / 2, self.share * sum(gradients) + pull

    def _on(self, fold: FoldSums, point: Floats) -> tuple[float, Floats]:
        penalties, sharpness = 1 / self.variances(point), SHARPNESS * np.exp(point[-1] / 4)
        factor = linalg.cho_factor(self.gram - fold.gram + np.diag(penalties), check_finite=False)
        beta = linalg.cho_solve(factor, self.moments - fold.moments, check_finite=False)
        logits = sharpness * (fold.rows @ beta.astype(np.float32))
        loss, slopes = _cross_entropy(logits, fold.labels)
        pull = sharpness * (fold.rows.T @ slopes.astype(np.float32))
        by_column = (linalg.cho_solve(factor, pull, check_finite=False) * beta).sum(1) * penalties
        by_block = np.bincount(self.block_of, by_column)
        return loss, np.append(by_block, [by_block.sum(), (slopes * logits).sum() / 4])


def _cross_entropy(logits: Floats, labels: Ints) -> tuple[float, Floats]:
    """The loss, and its slope against each logit."""
    chances, truth = special.softmax(logits, axis=1), np.eye(logits.shape[1])[labels]
    right = (chances * truth).sum(axis=1, keepdims=True)
    loss = np.log((1 + FORGIVEN) / (right + FORGIVEN)).sum()
    return loss, (chances - truth) * right / (right + FORGIVEN)
