"""What a tilted sensor, a moved subject or a warm day does to the features, and what to ignore."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from edge.arrays import Bools, Floats, Floats32, Ints
from export.methods.auto.blocks import Block
from export.methods.auto.frames import POSITION
from export.methods.auto.sensors import SensorFeatures
from export.methods.base import Examples
from export.methods.folds import inner_folds

PAIRS = 384
# Features are logarithms, correlations and standard scores, so less spread than this is noise.
LEAST_SPREAD = 0.02
BEARABLE_ERRORS = 0.15, 2.0  # the classes are blurred if errors rise by this share and this factor


class Scales(NamedTuple):
    """How to standardise the features."""

    centre: Floats32
    spread: Floats32
    jitter: Floats  # the mean outer product of what the change adds to a standardised row


@dataclass(frozen=True, eq=False)
class Variation:
    """The features of some windows as they are, and as a changed set-up might give them."""

    plain: Floats32
    varied: Floats32
    examples: Examples
    folds: Ints
    blocks: Sequence[Block]

    @classmethod
    def measure(
        cls, features: SensorFeatures, examples: Examples, random: np.random.RandomState
    ) -> Self:
        """Measure some of the examples both ways."""
        rows = np.resize(random.permutation(len(examples)), PAIRS)
        chosen = examples.subset(rows)
        inputs = chosen.inputs
        plain, varied = map(features.transform, (inputs, features.varied(inputs, random)))
        folds = inner_folds(examples.labels, examples.groups)
        return cls(plain, varied, chosen, folds[rows], features.blocks)

    def blurs_classes(self) -> bool:
        """True if the classes are themselves slight tilts, or places close together."""
        if np.ptp(self.folds) == 0:
            return False
        plain, varied = (float(self._errors(rows).mean()) for rows in (self.plain, self.varied))
        places = self.columns(POSITION)
        if places.any() and self._errors(self.plain[:, places]).mean() < 1.2 * plain < varied:
            return True  # the place alone tells nearly as much as everything does
        share, factor = BEARABLE_ERRORS
        return varied > max(plain + share, plain * factor)

    def loss_without(self, columns: Bools, rows: Floats32, excused: int = -1) -> float:
        """The most of one class that is surely lost if ``rows``, less these columns, are used.

        A window that is taken for the class ``excused`` does not count as lost.
        """
        labels = self.examples.labels
        if np.ptp(self.folds) == 0 or np.ptp(labels) == 0:
            return 1.0  # nothing shows that they can be spared
        answers = (self._answers(rows[:, ~columns]), self._answers(self.plain))
        after, before = ((own != labels) & (own != excused) for own in answers)
        lost = after.astype(int) - before
        each = (lost[labels == label] for label in np.unique(labels))
        return float(max(own.mean() - 2 * own.std() / np.sqrt(len(own)) for own in each))

    def columns(self, name: str) -> Bools:
        """The columns of the blocks of this name."""
        return np.array([block.name == name for block in self.blocks])

    def steady_scales(self) -> Scales:
        """A feature that the change moves far gets a wide spread, and so counts little."""
        moves = self.varied - self.plain
        spread = np.sqrt(self.plain.var(axis=0) + np.square(moves).mean(axis=0)) + LEAST_SPREAD
        scaled = (moves / spread).astype(np.float64)
        return Scales(self.plain.mean(axis=0), spread, scaled.T @ scaled / len(scaled))

    def sharp_scales(self) -> Scales:
        """The change is left out, and a feature that is constant within each class counts much."""
        spread = _class_means(self.plain, self.examples.labels)[2].std(axis=0) + LEAST_SPREAD
        return Scales(self.plain.mean(axis=0), spread, np.zeros((len(spread),) * 2))

    def _errors(self, rows: Floats32) -> Bools:
        return np.asarray(self._answers(rows) != self.examples.labels)

    def _answers(self, rows: Floats32) -> Ints:
        answers = np.zeros_like(labels := self.examples.labels)
        for held in (self.folds == fold for fold in np.unique(self.folds)):
            answers[held] = _held_out_answers(rows, labels, held)
        return answers


def _class_means(rows: Floats32, labels: Ints) -> tuple[Ints, Floats32, Floats32]:
    """The classes that occur, their means, and each row less its own."""
    classes, indices = np.unique(labels, return_inverse=True)
    means = np.array([rows[labels == label].mean(axis=0) for label in classes])
    return classes, means, rows - means[indices]


def _held_out_answers(rows: Floats32, labels: Ints, held: Bools) -> Ints:
    """Of linear discriminant analysis, on the rows that it did not see."""
    classes, means, within = _class_means(rows[~held], labels[~held])
    covariance = within.T @ within / len(within) + np.diag(within.var(axis=0) + LEAST_SPREAD**2)
    weights = linalg.cho_solve(linalg.cho_factor(covariance.astype(np.float64)), means.T)
    scores = rows[held] @ weights - (means.T * weights).sum(axis=0) / 2
    return np.asarray(classes[scores.argmax(axis=1)])
