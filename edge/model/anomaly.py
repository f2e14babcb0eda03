"""How far a window is from normal: 1 at the limit, and more without bound.

A small graph measures each window's levels, such as the power in each band, in steps that
training chose. The score is the distance from the mean of the nearest references, which are the
levels of normal windows. Lessons add references and change nothing else, so an undo is exact.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from edge.arrays import Bools, Floats, Floats32, Windows
from edge.model.graph import Graph
from edge.model.manifest import Anomaly
from edge.model.references import bounded

LEVELS = "levels"
NEAREST = 3
OTHER_STATE = 2.0  # times as far as the nearest
HIGHEST_SCORE = 1e6


@dataclass(frozen=True, eq=False)
class Normal:
    """What a model holds to be normal."""

    spec: Anomaly
    onnx: bytes  # from the sensors' windows to ``levels``
    graph: Graph
    references: Floats32  # (at least NEAREST, levels)

    def levels(self, inputs: Windows) -> Floats32:
        """Measure windows, as (n, levels)."""
        return self.graph.run(LEVELS, inputs)

    def scores(self, levels: Floats32) -> Floats:
        """The anomaly score of each row of levels."""
        scores: Floats = np.fmin(size_of(self._search.changes(levels)), HIGHEST_SCORE)
        return scores

    def describe(self, levels: Floats32) -> str:
        """Say what differs most from normal in one window's levels."""
        changes = np.nan_to_num(self._search.changes(levels[None])[0])
        index = int(np.abs(changes).argmax())
        level = self.spec.levels[index]
        amount = abs(changes[index]) * level.step
        number = f"{amount:,.0f}" if amount >= 3 else f"{amount:.2g}"
        direction = "up" if changes[index] > 0 else "down"
        comma = "," if "," in level.name else ""
        return f"{level.name}{comma} {direction} {number} {level.unit}".rstrip()

    def including(self, levels: bytes) -> "Normal":
        """Add the references of the lessons that were normal."""
        taught = bounded(np.frombuffer(levels, np.float32).reshape(-1, self.references.shape[1]))
        return replace(self, references=np.concatenate([self.references, taught]))

    @cached_property
    def _search(self) -> "NearestReferences":
        return NearestReferences(self.references)


class NearestReferences:
    """Compares levels with their nearest references."""

    def __init__(self, references: Floats32 | Floats) -> None:
        self._rows = references.astype(np.float64)  # far states would drown near ones in 32 bits
        self._half_squares = np.square(self._rows).sum(axis=1) / 2

    def changes(self, levels: Floats32 | Floats, barred: Bools | None = None) -> Floats:
        """Each row less the mean of its nearest references, of which ``barred`` ones come last.

        One that is far beyond the nearest belongs to another state, and is left out.
        """
        farness = self._half_squares - levels @ self._rows.T
        if barred is not None:
            farness += barred * 2 * np.ptp(farness, axis=1, keepdims=True)
        each = levels[:, None] - self._rows[farness.argpartition(NEAREST - 1, axis=1)[:, :NEAREST]]
        squares = np.einsum("ijk,ijk->ij", each, each)
        is_near = squares <= OTHER_STATE**2 * squares.min(axis=1, keepdims=True)
        changes: Floats = np.einsum("ijk,ij->ik", each, is_near / is_near.sum(1, keepdims=True))
        return changes


def size_of(changes: Floats) -> Floats:
    """The 4-norm of each row, in which one large change is not lost among many small ones."""
    squares = changes * changes
    sizes: Floats = np.einsum("ij,ij->i", squares, squares) ** 0.25
    return sizes
