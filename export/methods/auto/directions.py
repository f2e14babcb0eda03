"""Chooses the few directions in feature space that the hidden layer sees.

Discriminants tell the training classes apart. Principal components know no labels, and are what
lets a new class be taught later.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from edge.arrays import Floats, Floats32
from export.methods.auto.scatter import Scatter

COMPONENTS = 96
DISCRIMINANT_SCALE = 0.3  # against the components
STEADINESS = 60.0  # how strongly the components avoid what a changed set-up moves


@dataclass(frozen=True, eq=False)
class Directions:
    """Matrices of (features, directions) that give centred features a mean squared length of 1."""

    full: Floats32
    blind: dict[int, Floats32]  # for each inner fold, found without its labels

    @classmethod
    def find(cls, scatter: Scatter, before: Floats, after: Floats) -> Self:
        """``before`` and ``after`` are the columns' variances, without and with weighing."""
        gram, moments, rows = scatter.gram, scatter.moments, scatter.rows
        components = _unit_energy(_components(scatter, np.sqrt(before * after)), rows)

        def joined(gram: Floats, moments: Floats) -> Floats32:
            discriminants = linalg.cho_solve(linalg.cho_factor(gram + np.diag(1 / after)), moments)
            both = np.hstack([components, DISCRIMINANT_SCALE * _unit_energy(discriminants, rows)])
            scaled: Floats = both / np.hypot(1, DISCRIMINANT_SCALE) / scatter.spread[:, None]
            return scaled.astype(np.float32)

        blind = {f.index: joined(gram - f.gram, moments - f.moments) for f in scatter.folds}
        return cls(joined(gram, moments), blind)


def _components(scatter: Scatter, variances: Floats) -> Floats:
    """The directions that vary most, for the coefficients that they need and their jitter."""
    cost = np.diag(variances.sum() / variances) + STEADINESS * scatter.jitter
    axes: Floats = linalg.eigh(scatter.plain_gram, cost, check_finite=False)[1]
    return axes[:, -COMPONENTS:]


def _unit_energy(directions: Floats, rows: Floats32) -> Floats:
    energy = np.square(rows @ directions.astype(np.float32)).sum(axis=1).mean()
    return directions / np.sqrt(energy) if energy > 1e-12 else directions
