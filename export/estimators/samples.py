"""Labelled, weighted rows, as the classifiers learn from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_array

from edge.arrays import Floats, Ints
from export.estimators.layer import Array
from firmware_bridge.errors import FieldelmError


@dataclass(frozen=True, eq=False)
class LabelledRows:
    rows: Array
    labels: Ints  # columns of beta
    weights: Floats
    classes: int

    @property
    def targets(self) -> Floats:
        return np.eye(self.classes)[self.labels]

    def distinct(self) -> "LabelledRows":
        """Each row that has any weight, once, in a fixed order.

        A fit on these depends neither on the rows' order, nor on whether a row is given twice
        or with a weight of 2.
        """
        if not self.weights.any():
            raise FieldelmError("Every sample_weight is zero. Give some rows a weight.")
        labels = self.labels.astype(self.rows.dtype)
        table = np.ascontiguousarray(np.column_stack([self.rows.reshape(len(labels), -1), labels]))
        keys = table.view(f"V{table[0].nbytes}").ravel()
        _, firsts, copies = np.unique(keys, return_index=True, return_inverse=True)
        totals = np.bincount(copies, self.weights).astype(np.float64)
        kept = firsts[totals > 0]
        return LabelledRows(self.rows[kept], self.labels[kept], totals[totals > 0], self.classes)


def checked_weights(sample_weight: ArrayLike | None, count: int) -> Floats:
    if sample_weight is None:
        return np.ones(count)
    given = np.full(count, sample_weight) if np.isscalar(sample_weight) else sample_weight
    weights: Floats = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (count,) or (weights < 0).any():
        raise FieldelmError(f"sample_weight must be {count} numbers, none of them negative.")
    return weights
