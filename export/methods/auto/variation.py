"""What a tilted sensor, a moved subject or a warm day does to the features, and what to ignore."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from edge.arrays import Bools, Floats, Floats32, Ints
from export.methods.auto.blocks import Block
from export.methods.auto.frames import CONTRAST, POSITION, TEMPERATURE
from export.methods.auto.sensors import SensorFeatures
from export.methods.base import Examples
from export.methods.folds import inner_folds

PAIRS = 384
# Features are logarithms, correlations and standard scores, so less spread than this is noise.
LEAST_SPREAD = 0.02
BEARABLE_ERRORS = 0.15, 2.0  # the classes are blurred if errors rise by this share and this factor
BEARABLE_LOSS = 0.15  # of any one class's windows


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
    labels: Ints
    folds: Ints
    blocks: Sequence[Block]

    @classmethod
    def measure(
        cls, features: SensorFeatures, examples: Examples, random: np.random.RandomState
    ) -> Self:
        """Measure some of the examples both ways."""
        rows = np.resize(random.permutation(len(examples)), PAIRS)
        inputs = examples.subset(rows).inputs
        plain, varied = map(features.transform, (inputs, features.varied(inputs, random)))
        folds = inner_folds(examples.labels, examples.groups)
        return cls(plain, varied, examples.labels[rows], folds[rows], features.blocks)

    def blurs_classes(self) -> bool:
        """True if the classes are themselves slight tilts, or places close together."""
        if np.ptp(self.folds) == 0:
            return False
        plain, varied = (float(self._errors(rows).mean()) for rows in (self.plain, self.varied))
        places = np.array([block.name == POSITION for block in self.blocks])
        if places.any() and self._errors(self.plain[:, places]).mean() < 1.2 * plain < varied:
            return True  # the place alone tells nearly as much as everything does
        share, factor = BEARABLE_ERRORS
        return varied > max(plain + share, plain * factor)

    def needless_warmth(self, rooms: Collection[str]) -> Bools:
        """The columns that a warmer day changes, unless some class is told by them.

        In ``rooms``, the cameras that watch people, those also stand out less on such a day.
        """
        needless = np.zeros(len(self.blocks), dtype=bool)
        temperatures = np.array([x.name == TEMPERATURE for x in self.blocks])
        contrasts = np.array([x.name == CONTRAST and x.sensor in rooms for x in self.blocks])
        can_tell = np.ptp(self.folds) > 0 and np.ptp(self.labels) > 0
        for columns in (temperatures, contrasts):
            if can_tell and columns.any():
                lost = self._errors(self.plain[:, ~(needless | columns)]).astype(int)
                lost -= self._errors(self.plain[:, ~needless])
                if all(lost[self.labels == x].mean() <= BEARABLE_LOSS for x in set(self.labels)):
                    needless |= columns
        return needless

    def steady_scales(self) -> Scales:
        """A feature that the change moves far gets a wide spread, and so counts little."""
        moves = self.varied - self.plain
        spread = np.sqrt(self.plain.var(axis=0) + np.square(moves).mean(axis=0)) + LEAST_SPREAD
        scaled = (moves / spread).astype(np.float64)
        return Scales(self.plain.mean(axis=0), spread, scaled.T @ scaled / len(scaled))

    def sharp_scales(self) -> Scales:
        """The change is left out, and a feature that is constant within each class counts much."""
        spread = _class_means(self.plain, self.labels)[2].std(axis=0) + LEAST_SPREAD
        return Scales(self.plain.mean(axis=0), spread, np.zeros((len(spread),) * 2))

    def _errors(self, rows: Floats32) -> Bools:
        wrong = np.zeros(len(rows), dtype=bool)
        for held in (self.folds == fold for fold in np.unique(self.folds)):
            wrong[held] = _held_out_answers(rows, self.labels, held) != self.labels[held]
        return wrong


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
