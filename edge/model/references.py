"""The few windows that stand for many: how they are chosen, and how others are compared."""

import numpy as np

from edge.arrays import Bools, Floats, Floats32

MOST_TAUGHT = 512  # of all lessons together, so that a window's cost has a bound
GOLDEN = 0.618034
NEAREST = 3
OTHER_STATE = 2.0  # times as far as the nearest


def covering(rows: Floats32 | Floats, most: int) -> list[int]:
    """Up to ``most`` of the rows, in an order in which any first few cover the rest.

    Rows take turns: one from an even spread, so that a common state is kept densely, and then the
    one farthest from those chosen, so that a rare state is kept.
    """
    halves, farness = np.einsum("ij,ij->i", rows, rows) / 2, np.full(len(rows), np.inf)
    chosen = []
    for turn in range(min(most, len(rows))):
        row = int((0.5 + turn * GOLDEN) % 1 * len(rows))
        if turn % 2 or farness[row] == -np.inf:
            row = int(farness.argmax())
        np.minimum(farness, halves + halves[row] - rows @ rows[row], out=farness)
        farness[row] = -np.inf
        chosen.append(row)
    return chosen


class NearestReferences:
    """Compares levels with their nearest references."""

    def __init__(self, references: Floats32 | Floats) -> None:
        self._rows = references.astype(np.float64)  # far states would drown near ones in 32 bits
        self._half_squares = np.square(self._rows).sum(axis=1) / 2

    def changes(self, levels: Floats32 | Floats, barred: Bools | None = None) -> Floats:
        """Each row less the mean of its nearest references, of which ``barred`` ones come last.

        One that is far beyond the nearest belongs to another state, and is left out.
        """
        farness = self._half_squares - levels.dot(self._rows.T)
        if barred is not None:
            farness += barred * 2 * np.ptp(farness, axis=1, keepdims=True)
        each = levels[:, None] - self._rows[farness.argpartition(NEAREST - 1, axis=1)[:, :NEAREST]]
        squares = np.vecdot(each, each)
        is_near = squares <= OTHER_STATE**2 * squares.min(axis=1, keepdims=True)
        changes: Floats = (is_near[:, None] @ each)[:, 0] / is_near.sum(axis=1, keepdims=True)
        return changes


def size_of(changes: Floats) -> Floats:
    """The 4-norm of each row, in which one large change is not lost among many small ones."""
    squares = changes * changes
    sizes: Floats = np.vecdot(squares, squares) ** 0.25
    return sizes
