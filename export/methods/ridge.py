"""Chooses the ridge term on held-out groups of the training data."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from edge.arrays import Bools, Floats, Floats32, Ints
from export.graphs.features import FeatureMap
from export.methods.base import Examples
from export.methods.folds import inner_folds

MOST_ROWS = 3000
# Times the rows' mean squared distance from their centre, so that they suit any scale of features.
RELATIVE_RIDGES = (1e-3, 1e-2, 0.1, 0.3, 1.0, 3.0, 10.0)


def ridge_for(features: FeatureMap, examples: Examples) -> float:
    return choose_ridge(features.transform(examples.inputs), examples.labels, examples.groups)


def choose_ridge(hidden: Floats32, labels: Ints, groups: Ints) -> float:
    """The ridge with the least squared error on groups that were left out in turn."""
    kept = slice(None, None, -(-len(hidden) // MOST_ROWS))
    rows, targets = hidden[kept].astype(np.float64), np.eye(labels.max() + 1)[labels[kept]]
    spread = rows.var(axis=0).sum() + 1e-6 * np.square(rows).sum(axis=1).mean()
    ridges = [float(spread or 1.0) * relative for relative in RELATIVE_RIDGES]
    if len(rows) < rows.shape[1]:  # ridge regression is blind to this rotation to fewer columns
        rows = linalg.qr(rows.T, mode="r")[0][: len(rows)].T
    folds = inner_folds(labels[kept], groups[kept])
    errors = sum(_errors(rows, targets, folds == fold, ridges) for fold in np.unique(folds))
    return ridges[int(np.argmin(errors))]


def _errors(rows: Floats, targets: Floats, held: Bools, ridges: Sequence[float]) -> Floats:
    gram, moments = rows[~held].T @ rows[~held], rows[~held].T @ targets[~held]
    identity = np.eye(len(gram))
    betas = (linalg.cho_solve(linalg.cho_factor(gram + r * identity), moments) for r in ridges)
    return np.array([np.square(rows[held] @ beta - targets[held]).sum() for beta in betas])
