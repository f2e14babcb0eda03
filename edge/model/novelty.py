"""How far a window is from everything that was learned.

Hidden rows are whitened within classes, so that the usual variation counts for little, and are
then compared mostly by direction. Each class has its own limit, as some vary far more than others.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edge.arrays import Floats, Floats32, Ints
from edge.model.references import bounded

SMOOTHED_WINDOWS = 5
LENGTH_WEIGHT = 0.25  # of a whitened row's log length, beside its direction
# Unrelated rows lie about 1.4 apart. One group cannot show how a class varies between days or
# people, so such a class, and every taught one, has at least this limit.
ONE_GROUP_LIMIT = 1.15
FARTHEST = 100.0


@dataclass(frozen=True, eq=False)
class Embedding:
    projection: Floats32  # (hidden, k)
    centre: Floats32  # (k,)

    def points(self, hidden: Floats32) -> Floats32:
        """(n, k + 1): each row's direction, then its length."""
        whitened = (hidden @ self.projection - self.centre).astype(np.float64)
        lengths = np.sqrt((whitened * whitened).sum(axis=1, keepdims=True)) + 1e-6
        parts = whitened / lengths, LENGTH_WEIGHT * np.log(lengths)
        return np.concatenate(parts, axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Novelty:
    embedding: Embedding
    references: Floats32  # the points of learned windows
    labels: Ints  # the class of each reference
    limits: Floats  # for each of the host's classes

    @classmethod
    def empty(cls, embedding: Embedding) -> "Novelty":
        """Know no window yet."""
        references = np.empty((0, len(embedding.centre) + 1), np.float32)
        return cls(embedding, references, np.empty(0, np.intp), np.empty(0))

    def of(self, hidden: Floats32) -> Floats:
        """Each row's least distance from a reference, where over 1 is past its class's limit."""
        ratios = self.distances(self.embedding.points(hidden)) / self._own_limits
        return np.asarray(np.fmin.reduce(ratios, axis=1, initial=FARTHEST))

    def distances(self, points: Floats32) -> Floats32:
        """(points, references)."""
        squares = _squares(points)[:, None] + self._lengths - 2 * points @ self.references.T
        return np.asarray(np.sqrt(np.maximum(squares, 0)))

    @cached_property
    def _lengths(self) -> Floats32:
        return _squares(self.references)

    @cached_property
    def _own_limits(self) -> Floats:
        taught = max(self.limits.max(), ONE_GROUP_LIMIT)
        return np.asarray(np.append(self.limits, taught).take(self.labels, mode="clip"))

    def including(self, points: bytes) -> "Novelty":
        """Add the lessons' points. Whatever their classes, they have the limit of a taught one."""
        taught = bounded(np.frombuffer(points, np.float32).reshape(-1, self.references.shape[1]))
        return replace(
            self,
            references=np.concatenate([self.references, taught]),
            labels=np.append(self.labels, np.full(len(taught), len(self.limits))),
        )


def _squares(points: Floats32) -> Floats32:
    squares: Floats32 = (points * points).sum(axis=1)
    return squares
