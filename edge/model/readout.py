"""Weighted ridge regression on 0/1 targets, in batch and online, in float64.

With A = H'WH + I/C and B = H'WT, beta = A^-1 B. ``Readout.update`` keeps that true for every row
it has been given, whatever the chunks and their order (OS-ELM; Liang et al., 2006). There is no
forgetting factor: it overflows on an idle sensor.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from edge.arrays import Floats
from edge.model import cholesky
from edge.model.manifest import ViewMixing
from firmware_bridge.errors import FieldelmError

UPDATE_ROWS = 32
DEFERRED_ROWS = 128
STATISTICS_ROWS = 1024


class Statistics:
    """A and B. Only the upper triangle of A means anything."""

    def __init__(self, a: Floats, b: Floats, mixing: ViewMixing | None = None) -> None:
        self.a, self.b, self.mixing = a, b, mixing

    @classmethod
    def empty(
        cls, hidden: int, classes: int, ridge: float, mixing: ViewMixing | None = None
    ) -> "Statistics":
        """Make the statistics of no rows at all."""
        a = np.zeros((hidden, hidden))
        np.fill_diagonal(a, ridge)
        return cls(a, np.zeros((hidden, classes)), mixing)

    @classmethod
    def unpack(cls, triangle: Floats, b: Floats, mixing: ViewMixing | None = None) -> "Statistics":
        """Make statistics from what ``triangle`` gave, and B."""
        size = len(b)
        a, start = np.zeros((size, size)), 0
        for row in range(size):
            a[row, row:] = triangle[start : start + size - row]
            start += size - row
        return cls(a, b.copy(), mixing)

    def triangle(self) -> Floats:
        """A's upper triangle, row by row."""
        return np.concatenate([self.a[row, row:] for row in range(len(self.a))])

    def add_class(self) -> None:
        """Add a column to B."""
        self.b = np.pad(self.b, [(0, 0), (0, 1)])

    def add(
        self, hidden: ArrayLike, labels: ArrayLike, weights: ArrayLike = 1.0, sign: int = 1
    ) -> None:
        """Count rows (n, hidden), whose labels are columns of B. A ``sign`` of -1 subtracts."""
        chunks = _chunks(hidden, labels, weights, self.b.shape[1], self.mixing, STATISTICS_ROWS)
        for rows, targets in chunks:
            self.b += rows.T @ (sign * targets)
            for start in range(0, len(self.a), cholesky.BLOCK):
                stop = start + cholesky.BLOCK
                self.a[start:stop, start:] += (sign * rows[:, start:stop]).T @ rows[:, start:]


class Readout:
    """Beta, and what it takes to update it.

    P = A^-1 comes from a Cholesky factor and changes only by symmetric products, which keeps it
    exact over any number of updates. It is held as P0 - G'G: an update appends rows to G, and
    the costly write to P0 happens once in ``DEFERRED_ROWS``.
    """

    def __init__(self, statistics: Statistics) -> None:
        """Takes over the statistics' memory, so they cannot be used afterwards."""
        self._mixing = statistics.mixing
        self._matrix = cholesky.factor_in_place(statistics.a)  # becomes P0 at the first update
        self._deferred: Floats | None = None
        self._deferred_count = 0
        self.beta = cholesky.solve(self._matrix, statistics.b)  # replaced, never written to

    def add_class(self) -> None:
        """Add a column to beta."""
        self.beta = np.pad(self.beta, [(0, 0), (0, 1)])

    def update(self, hidden: ArrayLike, labels: ArrayLike, weights: ArrayLike = 1.0) -> None:
        """Learn rows (n, hidden), whose labels are columns of beta."""
        chunks = _chunks(hidden, labels, weights, self.beta.shape[1], self._mixing, UPDATE_ROWS)
        for rows, targets in chunks:
            self._update(rows, targets)

    def _update(self, rows: Floats, targets: Floats) -> None:
        deferred = self._room_for(len(rows))
        pending = deferred[: self._deferred_count]
        spread = rows @ self._matrix - rows.dot(pending.T).dot(pending)  # H P
        whiten = _whitener(spread.dot(rows.T))
        gain = np.dot(whiten, spread, out=deferred[len(pending) : len(pending) + len(rows)])
        self.beta = self.beta + gain.T.dot(whiten.dot(targets - rows.dot(self.beta)))
        self._deferred_count += len(rows)

    def _room_for(self, rows: int) -> Floats:
        if self._deferred is None:
            cholesky.invert_in_place(self._matrix)
            self._deferred = np.empty((DEFERRED_ROWS, len(self._matrix)))
        if self._deferred_count + rows > DEFERRED_ROWS:
            self._fold(self._deferred[: self._deferred_count])
        return self._deferred

    def _fold(self, pending: Floats) -> None:
        for start in range(0, len(self._matrix), cholesky.BLOCK):
            stop = start + cholesky.BLOCK
            block = np.ascontiguousarray(pending[:, start:stop])
            self._matrix[start:stop, start:stop] -= block.T @ block
            self._matrix[start:stop, stop:] -= block.T @ pending[:, stop:]
            self._matrix[stop:, start:stop] = self._matrix[start:stop, stop:].T
        self._deferred_count = 0


def _whitener(overlap: Floats) -> Floats:
    """W, where W'W is the inverse of I + H P H'."""
    if len(overlap) == 1:
        return (1 + overlap) ** -0.5
    return np.linalg.inv(np.linalg.cholesky(overlap + np.eye(len(overlap)))).astype(np.float64)


def _chunks(
    hidden: ArrayLike,
    labels: ArrayLike,
    weights: ArrayLike,
    classes: int,
    mixing: ViewMixing | None,
    size: int,
) -> Iterator[tuple[Floats, Floats]]:
    """Least-squares rows and their targets, each scaled by the root of its weight."""
    hidden, labels = np.asarray(hidden), np.asarray(labels)
    weights = np.zeros(len(hidden)) + np.asarray(weights)
    if not (np.isfinite(hidden).all() and ((weights >= 0) & (weights < np.inf)).all()):
        raise FieldelmError("Cannot learn from NaN, infinity or a negative weight.")
    for start in range(0, len(hidden), size):
        root = np.sqrt(weights[start : start + size, None])
        rows = hidden[start : start + size] * root
        targets = (labels[start : start + size, None] == np.arange(classes)) * root
        if mixing is None:
            yield rows, targets
            continue
        for scales, target_scale in zip(mixing.row_scales, mixing.target_scales, strict=True):
            yield rows * np.repeat(scales, mixing.sizes), targets * target_scale
