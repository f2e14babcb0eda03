"""How far a window is from everything that was learned.

Hidden rows are whitened within classes, so that the usual variation counts for little, and are
then compared mostly by direction. Each class has its own limit, as some vary far more than others.
A model with no trained classes has nothing to whiten by, and takes its limits from its lessons.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edge.arrays import Floats, Floats32, Ints
from edge.model.references import MOST_TAUGHT, covering

SMOOTHED_WINDOWS = 5
LENGTH_WEIGHT = 0.25  # of a whitened row's log length, beside its direction
# Unrelated rows lie about 1.4 apart. One group cannot show how a class varies between days or
# people, so such a class, and every taught one, has at least this limit.
ONE_GROUP_LIMIT = 1.15
FARTHEST = 100.0
# With no trained classes, a class's limit joins a share of its own width and a least limit.
WIDTH_SHARE, SPARSE_SHARE, LEAST_LIMIT = 0.62, 0.75, 0.22


@dataclass(frozen=True, eq=False)
class Embedding:
    """Turns hidden rows into the points that are compared."""

    projection: Floats32  # (hidden, k)
    centre: Floats32  # (k,)

    def points(self, hidden: Floats32) -> Floats32:
        """Give each row's direction and then its length, as (n, k + 1)."""
        whitened = (hidden.dot(self.projection) - self.centre).astype(np.float64)
        lengths = np.sqrt(np.vecdot(whitened, whitened))[:, None] + 1e-6
        parts = whitened / lengths, LENGTH_WEIGHT * np.log(lengths)
        return np.concatenate(parts, axis=1, dtype=np.float32)


@dataclass(frozen=True, eq=False)
class Novelty:
    """The points of the windows that were learned, and how far from them is still known."""

    embedding: Embedding
    references: Floats32  # the points of learned windows
    labels: Ints  # the class of each reference
    limits: Floats  # for each class

    @classmethod
    def empty(cls, embedding: Embedding) -> "Novelty":
        """Know no window yet."""
        references = np.empty((0, len(embedding.centre) + 1), np.float32)
        return cls(embedding, references, np.empty(0, np.intp), np.empty(0))

    def of(self, hidden: Floats32) -> Floats:
        """Each row's least distance from a reference, where over 1 is past its class's limit."""
        squares = self._squared_distances(self.embedding.points(hidden)) * self._inverse_limits
        least = np.fmin.reduce(squares, axis=1, initial=FARTHEST**2)
        return np.asarray(np.sqrt(np.maximum(least, 0), dtype=np.float64))

    def distances(self, points: Floats32) -> Floats32:
        """Give the distance from each point to each reference."""
        return np.asarray(np.sqrt(np.maximum(self._squared_distances(points), 0)))

    def _squared_distances(self, points: Floats32) -> Floats32:
        squares: Floats32 = (-2 * points).dot(self.references.T) + self._lengths
        return squares + _squares(points)[:, None]

    @cached_property
    def _inverse_limits(self) -> Floats32:
        return (self.limits[self.labels] ** -2.0).astype(np.float32)

    @cached_property
    def _lengths(self) -> Floats32:
        return _squares(self.references)

    def including(self, lessons: Sequence[tuple[str, bytes]]) -> "Novelty":
        """Add the label and the points of each lesson."""
        width = self.references.shape[1]
        points = np.frombuffer(b"".join(own for _, own in lessons), np.float32).reshape(-1, width)
        names, classes = np.unique([label for label, _ in lessons], return_inverse=True)
        labels = np.repeat(classes, [len(own) // (4 * width) for _, own in lessons])
        if len(points) > MOST_TAUGHT:
            kept = covering(points, MOST_TAUGHT)
            points, labels = points[kept], labels[kept]
        if len(self.limits):
            limits = [max(self.limits.max(), ONE_GROUP_LIMIT)] * len(names)
        else:
            limits = [_limit_of(points[labels == label]) for label in range(len(names))]
        return replace(
            self,
            references=np.concatenate([self.references, points]),
            labels=np.append(self.labels, labels + len(self.limits)),
            limits=np.append(self.limits, limits),
        )


def _limit_of(points: Floats32) -> float:
    """A class's width is the median distance between its points. Few leave wide gaps."""
    if not len(points):
        return LEAST_LIMIT
    squares = _squares(points)[:, None] + _squares(points) - 2 * points @ points.T
    width = np.sqrt(np.median(squares.clip(min=0)))
    return float(np.hypot((WIDTH_SHARE + SPARSE_SHARE / len(points) ** 0.5) * width, LEAST_LIMIT))


def _squares(points: Floats32) -> Floats32:
    squares: Floats32 = np.vecdot(points, points)
    return squares
