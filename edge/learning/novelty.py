"""How far a window is from what was learned under the label that it was given.

Hidden rows are whitened within classes, so that the usual variation counts for little, and are
then compared mostly by direction. Each class has its own limit, as some vary far more than others.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from edge.arrays import Floats, Floats32, Ints

SMOOTHED_WINDOWS = 5
REFERENCES_PER_LESSON = 32
LENGTH_WEIGHT = 0.25  # of a whitened row's log length, beside its direction
# Unrelated rows lie about 1.4 apart. One group cannot show how a class varies between days or
# people, so such a class, and every taught one, has at least this limit.
ONE_GROUP_LIMIT = 1.15
FARTHEST = 100.0  # also the distance from a class with no reference


@dataclass(frozen=True, eq=False)
class Embedding:
    projection: Floats32  # (hidden, k)
    centre: Floats32  # (k,)

    def points(self, hidden: Floats32) -> Floats32:
        """(n, k + 1): each row's direction, then its length."""
        whitened = (hidden @ self.projection - self.centre).astype(np.float64)
        lengths = np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-6
        return np.hstack([whitened / lengths, LENGTH_WEIGHT * np.log(lengths)]).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Novelty:
    embedding: Embedding
    references: Floats32  # the points of learned windows
    labels: Ints  # the class of each reference
    limits: Floats  # for each of the host's classes
    _gathered: dict[int, tuple[Floats32, Floats32]] = field(default_factory=dict, init=False)

    def of(self, hidden: Floats32, answers: Ints) -> Floats:
        """Each row's distance from the class in ``answers``, where over 1 is past the limit."""
        limits = np.append(self.limits, max(self.limits.max(), ONE_GROUP_LIMIT))
        own_limits: Floats = limits[np.minimum(answers, len(self.limits))]
        return self.distances(hidden, answers) / own_limits

    def distances(self, hidden: Floats32, classes: Ints) -> Floats:
        """To the nearest reference of each row's class."""
        points, squares = self.embedding.points(hidden), np.empty(len(hidden))
        for label in set(classes.tolist()):
            own, (references, lengths) = points[classes == label], self._of_class(label)
            between = _squares(own)[:, None] + lengths - 2 * own @ references.T
            squares[classes == label] = np.fmin.reduce(between, axis=1, initial=FARTHEST**2)
        return np.asarray(np.sqrt(squares.clip(min=0)))

    def _of_class(self, label: int) -> tuple[Floats32, Floats32]:
        """Its references and their squared lengths, which a stream needs for every window."""
        if label not in self._gathered:
            references = self.references[self.labels == label]
            self._gathered[label] = references, _squares(references)
        return self._gathered[label]

    def references_for(self, hidden: Floats32) -> Floats32:
        """A spread of one lesson's rows."""
        return self.embedding.points(hidden[:: -(-len(hidden) // REFERENCES_PER_LESSON)])

    def including(self, lessons: Sequence[tuple[int, Floats32]]) -> "Novelty":
        """Each lesson is a class and its references."""
        labels = [np.full(len(points), label) for label, points in lessons]
        return replace(
            self,
            references=np.concatenate([self.references, *(points for _, points in lessons)]),
            labels=np.concatenate([self.labels, *labels]),
        )


def _squares(points: Floats32) -> Floats32:
    squares: Floats32 = np.einsum("ij,ij->i", points, points)
    return squares
